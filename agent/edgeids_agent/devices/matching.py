"""Matches a batch's conversations to services. Python runs only for those not seen before, and only for so many."""

import numpy as np

from edgeids_agent.devices.columns import NO_ROW
from edgeids_agent.devices.conversations import Conversation, Conversations
from edgeids_agent.devices.device import HOUR
from edgeids_agent.devices.directory import Directory
from edgeids_agent.devices.profiles import Profiles
from edgeids_streams.records import addresses
from edgeids_streams.records.hash_table import mix

# New conversations that one device may add in one batch, for each period that the batch spans.
MAX_ANSWERED = 128
MAX_UNANSWERED = 16
MAX_GENERAL_PURPOSE = 8
PERIOD = 6 * HOUR

_SERVICE_BITS = np.uint64((1 << 26) - 1)  # For the two sides, the protocol and the port.


def _keys(device: np.ndarray, other: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """The upper bits hash the two hosts alone, so that all of a pair's conversations lie together in the index."""
    pair = mix(np.uint64(0), device.astype(np.uint64), other[:, 0], other[:, 1])
    return pair & ~_SERVICE_BITS | rest


def _ranks(groups: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Each row's place within its group, with the lowest priority first."""
    order = np.lexsort((priorities, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


class Matcher:
    def __init__(self, directory: Directory, profiles: Profiles) -> None:
        self._directory = directory
        self._profiles = profiles

    def match(self, talk: Conversations, device: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each conversation's hash, and its service's row or NO_ROW."""
        # A server's clients are told apart only as local or outside.
        other = talk.other * ~talk.inbound[:, None]
        sides = talk.inbound.astype(np.uint64) << np.uint64(1) | talk.other_is_local
        keys = _keys(
            device, other, sides << np.uint64(24) | talk.protocol.astype(np.uint64) << np.uint64(16) | talk.port
        )
        rows = self._profiles.index.find(keys)
        unknown = np.flatnonzero((rows == NO_ROW) & (device != NO_ROW))
        if len(unknown):
            self._add(talk, device, keys, self._chosen(talk, device, keys, unknown))
            rows[unknown] = self._profiles.index.find(keys[unknown])
        return keys, rows

    def forget(self, pairs: set[tuple[int, bytes]]) -> None:
        """These devices' conversations with these addresses must be matched again."""
        if pairs:
            devices, others = zip(*pairs, strict=True)
            lowest = _keys(
                np.array(devices), np.frombuffer(b"".join(others), addresses.ADDRESS), np.zeros(1, np.uint64)
            )
            self._profiles.index.remove_ranges(lowest, lowest | _SERVICE_BITS)

    def _chosen(self, talk: Conversations, device: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The first row of each new conversation, in order of time, as far as each device's allowance goes."""
        rows = rows[talk.start[rows].argsort(kind="stable")]
        rows = rows[np.sort(np.unique(keys[rows], return_index=True)[1])]
        answered = talk.answered[rows]
        group = ((talk.start[rows] // PERIOD).astype(np.int64) << 17) | device[rows] << 1 | answered
        # Ports take turns, so that a bot's sweep does not crowd out its call home.
        turn = _ranks(group << 16 | talk.port[rows], np.arange(len(rows)))
        rank = _ranks(group, turn)
        allowance = np.where(answered, MAX_ANSWERED, MAX_UNANSWERED)
        allowance[self._directory.table.general_purpose[device[rows]]] = MAX_GENERAL_PURPOSE
        return np.asarray(rows[rank < allowance])

    def _add(self, talk: Conversations, device: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
        conversations = map(
            Conversation,
            talk.inbound[rows].tolist(),
            talk.protocol[rows].tolist(),
            talk.port[rows].tolist(),
            addresses.packed(talk.other[rows]),
            talk.other_is_local[rows].tolist(),
            talk.start[rows].tolist(),
            talk.answered[rows].tolist(),
            talk.to_group[rows].tolist(),
        )
        for key, row, conversation in zip(keys[rows].tolist(), device[rows].tolist(), conversations, strict=True):
            service_row = self._profiles.find_or_add(self._directory.by_row[row], conversation)
            self._profiles.index[key] = service_row
