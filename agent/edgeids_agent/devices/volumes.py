"""Adds a batch's conversations to their services' totals, and picks out large uploads and lost services."""

import math
from typing import NamedTuple

import numpy as np

from edgeids_agent.devices.columns import Groups, running_sums
from edgeids_agent.devices.conversations import Conversations
from edgeids_agent.devices.device import ANY_ADDRESS, HOUR, DeviceTable, ServiceTable, Standing
from edgeids_streams.records.flows import TCP, Flows, State
from edgeids_streams.records.hash_table import mix

MIN_UPLOAD_BYTES = 5e6  # In an hour.
MIN_HABIT_UPLOAD_BYTES = 20e6  # A camera that saw nothing while it learnt will still send clips to its cloud.
UPLOAD_FACTOR = 20  # Times its busiest hour while it learnt.
FAILURES_TO_LOSE = 3
WIDENED_FAILURES_TO_LOSE = 12  # "Any address" stands for many servers, of which one may be down.
MAX_ONGOING = 4096


class Upload(NamedTuple):
    conversation: int
    bytes_this_hour: float


class Volumes(NamedTuple):
    uploads: list[Upload]
    losses: list[int]  # Conversations with which a service that used to answer has failed several times in a row.


class OngoingFlows:
    """A long flow is reported again and again with its totals. This turns them into what is new."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.uint64)
        self._totals = np.empty((0, 2))

    def new_bytes(self, flows: Flows, talk: Conversations, keys: np.ndarray) -> np.ndarray:
        """Bytes sent and received, in two columns."""
        totals = np.stack([talk.bytes_sent, talk.bytes_received], axis=1)
        is_unfinished = (flows.state == State.OPEN.value) | (flows.state == State.PARTIAL.value)
        may_go_on = flows.continued | np.where(flows.proto == TCP, is_unfinished, flows.duration >= 1)
        rows = np.flatnonzero(may_go_on[talk.flow])
        if not len(rows):
            return totals
        earlier = len(self._keys)
        all_keys = np.concatenate([self._keys, mix(keys[rows], flows.sport[talk.flow[rows]].astype(np.uint64))])
        all_totals = np.concatenate([self._totals, totals[rows]])
        continued = flows.continued[talk.flow[rows]]
        is_latest = np.ones(len(all_keys), bool)
        if continued.any():
            order = all_keys.argsort(kind="stable")
            repeats = np.flatnonzero(all_keys[order[1:]] == all_keys[order[:-1]])
            is_latest[order[repeats]] = False
            # Where the last report is forgotten, take what lies more than an hour back to have been counted.
            counted_share = 1 - HOUR / np.maximum(flows.duration[talk.flow[rows]], HOUR)
            counted = np.concatenate([self._totals, totals[rows] * counted_share[:, None]])
            counted[order[repeats + 1]] = all_totals[order[repeats]]
            totals[rows[continued]] = np.maximum(all_totals - counted, 0)[earlier:][continued]
        self._keys = all_keys[is_latest][-MAX_ONGOING:]
        self._totals = all_totals[is_latest][-MAX_ONGOING:]
        return totals


def add_volumes(
    table: ServiceTable,
    devices: DeviceTable,
    used: Groups,
    talk: Conversations,
    continued: np.ndarray,
    new_bytes: np.ndarray,
    times: np.ndarray,
) -> Volumes:
    """`used` groups the conversations by service. The last three columns have a row for each conversation."""
    rows = used.rows
    services = used.distinct
    starts = talk.start[rows]
    ends = talk.end[rows]
    answered = talk.answered[rows]
    continued = continued[rows]
    new_bytes = new_bytes.take(rows, axis=0)

    table.flows[services] += np.add.reduceat(~continued, used.firsts, dtype=float)
    totals = np.add.reduceat(new_bytes, used.firsts)
    table.bytes_sent[services] += totals[:, 0]
    table.bytes_received[services] += totals[:, 1]
    table.first_seen[services] = np.minimum(table.first_seen[services], np.minimum.reduceat(starts, used.firsts))
    table.last_seen[services] = np.maximum(table.last_seen[services], np.maximum.reduceat(ends, used.firsts))
    first_answered = np.minimum.reduceat(np.where(answered, starts, math.inf), used.firsts)
    table.first_answered[services] = np.minimum(table.first_answered[services], first_answered)

    # A flow that is reported once, after days, did not send all of its bytes in its last hour.
    hourly_share = np.where(continued, 1, HOUR / np.maximum(ends - starts, HOUR))
    is_settled = starts >= devices.settles_at[table.device[used.numbers]]
    # A connection that was opened while learning can last for ever, so what it sends counts by its time.
    is_settled |= continued & (ends >= devices.settles_at[table.device[used.numbers]])
    uploads = _uploads(table, used, new_bytes[:, 0] * hourly_share * ~talk.inbound[rows], times[rows], is_settled)
    return Volumes(uploads, _losses(table, used, answered, starts))


def _uploads(
    table: ServiceTable, used: Groups, sent: np.ndarray, times: np.ndarray, is_settled: np.ndarray
) -> list[Upload]:
    services = used.distinct
    hours = (times // HOUR).astype(np.int32)
    new_hour = hours != used.previous(hours, table.hour)
    sent[used.firsts] += np.where(new_hour[used.firsts], 0, table.sent_this_hour[services])
    this_hour = running_sums(sent, new_hour | used.is_first)
    table.hour[services] = hours[used.lasts]
    table.sent_this_hour[services] = this_hour[used.lasts]
    learnt_peak = np.maximum.reduceat(np.where(is_settled, 0, this_hour), used.firsts)
    table.peak_sent_in_an_hour[services] = np.maximum(table.peak_sent_in_an_hour[services], learnt_peak)

    large = np.flatnonzero(is_settled & (this_hour > MIN_UPLOAD_BYTES))
    rows = used.numbers[large]
    least = np.where(table.standing[rows] == Standing.HABIT, MIN_HABIT_UPLOAD_BYTES, MIN_UPLOAD_BYTES)
    large = large[this_hour[large] > np.maximum(UPLOAD_FACTOR * table.peak_sent_in_an_hour[rows], least)]
    if not len(large):
        return []
    large = large[np.lexsort((-this_hour[large], used.numbers[large]))]
    largest = large[np.unique(used.numbers[large], return_index=True)[1]]
    np.maximum.at(table.large_upload, used.numbers[largest], this_hour[largest])
    return [Upload(int(used.rows[place]), float(this_hour[place])) for place in largest.tolist()]


def _losses(table: ServiceTable, used: Groups, answered: np.ndarray, starts: np.ndarray) -> list[int]:
    failures = (~answered).astype(np.float64)
    failures[used.firsts] += np.where(answered[used.firsts], 0, table.failures_in_a_row[used.distinct])
    in_a_row = running_sums(failures, answered | used.is_first)
    table.failures_in_a_row[used.distinct] = in_a_row[used.lasts]
    is_widened = table.destination_hash[used.numbers] == hash(ANY_ADDRESS)
    places = np.flatnonzero(in_a_row == np.where(is_widened, WIDENED_FAILURES_TO_LOSE, FAILURES_TO_LOSE))
    services = used.numbers[places]
    is_old_habit = (table.standing[services] == Standing.HABIT) & (
        starts[places] - table.first_answered[services] > HOUR
    )
    return list(used.rows[places[is_old_habit]].tolist())
