"""Pairs DNS questions with their answers."""

from collections import OrderedDict

import numpy as np

from edgeids_streams.packets.headers import Packets
from edgeids_streams.packets.names.dns_messages import DnsMessages
from edgeids_streams.records import addresses
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_streams.records.names import Lookup

ANSWER_TIMEOUT = 5.0
MAX_WAITING = 4096


class LookupTracker:
    """A look-up has the time of its question, and is complete at its answer or after ANSWER_TIMEOUT."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[tuple[int, str], Lookup] = OrderedDict()  # By transaction and name.
        self._complete: list[Lookup] = []
        self._next_expiry = 0.0

    def add(self, packets: Packets, messages: DnsMessages) -> None:
        rows = messages.row
        src = packets.src.take(rows, axis=0)
        dst = packets.dst.take(rows, axis=0)
        clients = np.where(messages.is_response[:, None], dst, src)
        resolvers = np.where(messages.is_response[:, None], src, dst)
        ports = np.where(messages.is_response, packets.dport.take(rows), packets.sport.take(rows))
        transactions = mix(address_key("", clients), *resolvers.T, ports, messages.transaction_id)
        columns = zip(
            packets.time.take(rows).tolist(),
            zip(transactions.tolist(), messages.name, strict=True),
            addresses.packed(clients),
            addresses.packed(resolvers),
            messages.query_type,
            messages.response_code,
            messages.answers,
            strict=True,
        )
        waiting = self._waiting
        for time, key, client, resolver, query_type, response_code, answers in columns:
            if time > self._next_expiry or len(waiting) > MAX_WAITING:
                self._expire(time)
            if response_code is None:
                lookup = Lookup(time=time, client=client, resolver=resolver, name=key[1], query_type=query_type)
                waiting.setdefault(key, lookup)  # A retry is the same look-up.
                continue
            asked = waiting.pop(key, None)
            # An answer whose question was not seen may be reflected at a victim. It can only give addresses a name.
            if asked or answers:
                lookup = asked or Lookup(
                    time=time, client=client, resolver=resolver, name=key[1], query_type=query_type
                )
                lookup.response_code = response_code
                lookup.answers = answers
                self._complete.append(lookup)

    def take(self, now: float) -> list[Lookup]:
        """The look-ups that are complete by that time."""
        self._expire(now)
        complete = self._complete
        self._complete = []
        return complete

    def _expire(self, now: float) -> None:
        self._next_expiry = now + ANSWER_TIMEOUT
        while self._waiting:
            oldest = next(iter(self._waiting.values()))
            if abs(now - oldest.time) <= ANSWER_TIMEOUT and len(self._waiting) <= MAX_WAITING:
                self._next_expiry = oldest.time + ANSWER_TIMEOUT
                break
            self._complete.append(self._waiting.popitem(last=False)[1])
