"""A reply is never a new connection. This puts the side that began each flow first, for every kind of input.

A reply whose request is not in the record becomes a flow from the client, with no packets from it. The exception is a
reflection attack, in which many hosts reply to one that never asked: those flows stay aimed at the victim.
"""

from dataclasses import dataclass

import numpy as np

from edgeids_streams.assembly.initiator import is_icmp_reply, source_began
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import SYN, Records
from edgeids_streams.records.flows import ICMP, TCP, UDP
from edgeids_streams.records.hash_table import BatchUpdate, HashTable, address_key, mix
from edgeids_streams.records.number_set import NumberSet
from edgeids_streams.records.ports import FIRST_HIGH_PORT

ANSWER_SECONDS = 6  # How long after a broadcast or multicast its answers may come. SSDP allows 5 s.
MAX_QUESTIONS = 4096
REFLECTION_SOURCES = 20  # So many hosts, replying unasked to one with no pause of...
REFLECTION_PAUSE = 5.0  # ...this many seconds, are an attack on it.
MIN_AMPLIFIED_BYTES = 400
UDP_HEADERS = 28
MAX_BARE_TCP_BYTES = 80  # Headers and options, with no data.

# Each server's port, and its clients'.
_DHCP_PORTS = {67: 68, 547: 546}
# The UDP services that attackers reflect off: chargen, DNS, portmap, NTP, SNMP, CLDAP, SSDP, WS-Discovery, memcached.
_AMPLIFIER_PORTS = NumberSet([19, 53, 111, 123, 161, 389, 1900, 3702, 11211])
_ICMP_ERRORS = NumberSet([3, 4, 5, 11, 12])
_ICMPV6_ERRORS_AND_ADVERTISEMENTS = NumberSet([1, 2, 3, 4, 134, 136])
_SECONDS_BITS = np.uint64(32)


@dataclass
class Oriented:
    records: Records
    notice: np.ndarray  # Replies that keep their direction: ICMP errors, and those sent to a group.
    reflected: np.ndarray


class Direction:
    def __init__(self) -> None:
        self._questions = _GroupQuestions()
        self._victims = HashTable(10)
        self._reflectors = HashTable(14)
        self._has_icmp_types = False

    def orient(self, records: Records, one_direction: bool) -> Oriented:
        """`one_direction` says that the exporter is known to miss one side, so that lone replies are usual."""
        # Some exporters have already put a lone reply's client first.
        known_reply = (records.src_packets == 0) & (records.dst_packets > 0)
        records = records.swapped(known_reply)
        to_group = addresses.is_group(records.dst)
        lone = records.dst_packets == 0
        tcp = records.proto == TCP
        udp = records.proto == UDP
        backwards = source_began(records) < 0
        # A record with both sides of a handshake already shows who began.
        backwards &= lone | ~(tcp & (records.flags > 0) & (records.flags & SYN != 0))
        backwards &= records.src_packets > 0
        notice = np.zeros(len(records), bool)
        solicited = np.zeros(len(records), bool)

        if (lone_udp := lone & udp).any():
            has_payload = records.src_bytes > UDP_HEADERS * records.src_packets  # A scanner's probes are empty.
            amplified = lone_udp & _AMPLIFIER_PORTS.holds(records.sport) & (records.sport != records.dport)
            backwards = np.where(lone_udp, (backwards | amplified) & has_payload, backwards)
            dhcp_reply = lone_udp & _is_dhcp_reply(records)
            notice |= dhcp_reply & to_group
            self._questions.add(records, lone_udp & to_group)
            solicited = dhcp_reply | self._questions.answered_by(records, lone_udp & ~to_group)
            backwards |= solicited
        if (icmp := records.is_icmp).any():
            # An exporter that gives no types writes 0, which is also an echo reply's.
            self._has_icmp_types = self._has_icmp_types or bool(records.sport[icmp].any())
            backwards |= lone & is_icmp_reply(records) & self._has_icmp_types
            notice |= lone & icmp & _is_icmp_notice(records)
        backwards = (backwards | known_reply) & ~to_group

        bare_tcp = tcp & (records.src_bytes <= MAX_BARE_TCP_BYTES * records.src_packets)
        unasked = backwards & lone & ~solicited & (bare_tcp | udp | icmp)
        is_large = records.src_bytes >= MIN_AMPLIFIED_BYTES * records.src_packets
        if one_direction:
            unasked &= tcp | is_large
        reflected = np.zeros(len(records), bool)
        if unasked.any():
            replies = records[unasked]
            # No client asks from a reserved port for a large answer, so one such reply is enough.
            misdirected = (replies.proto == UDP) & (replies.dport < FIRST_HIGH_PORT)
            misdirected &= _AMPLIFIER_PORTS.holds(replies.sport)
            reflected[unasked] = self._is_one_of_many(replies) | is_large[unasked] & misdirected
        return Oriented(records.swapped(backwards & ~reflected), notice, reflected)

    def _is_one_of_many(self, replies: Records) -> np.ndarray:
        """Whether each unasked reply goes to a host to which enough others have just replied."""
        victim = address_key("", replies.dst)
        start = replies.start
        pairs = BatchUpdate(self._reflectors, mix(victim, address_key("", replies.src)))
        new_source = pairs.unsort(_after_pause(pairs, pairs.sort(start)))
        victims = BatchUpdate(self._victims, victim)
        restart = _after_pause(victims, victims.sort(start))
        sources = victims.totals("sources", victims.sort(new_source)[None].astype(np.int64), restart)[0]
        # The count must also come quickly: a few regular stragglers would reach it in the end.
        began = victims.held("began", victims.sort(start), restart)
        quick = sources >= np.abs(victims.sort(start) - began)
        return victims.unsort((sources >= REFLECTION_SOURCES) & quick)


def _after_pause(update: BatchUpdate, start: np.ndarray) -> np.ndarray:
    return (np.abs(start - update.previous("start", start)) > REFLECTION_PAUSE) | update.fresh


def _is_dhcp_reply(records: Records) -> np.ndarray:
    matches = [(records.sport == server) & (records.dport == client) for server, client in _DHCP_PORTS.items()]
    return np.logical_or.reduce(matches)


def _is_icmp_notice(records: Records) -> np.ndarray:
    in_v4 = records.proto == ICMP
    return in_v4 & _ICMP_ERRORS.holds(records.sport) | ~in_v4 & _ICMPV6_ERRORS_AND_ADVERTISEMENTS.holds(records.sport)


class _GroupQuestions:
    """The latest UDP flows to a broadcast or multicast address. Any host may answer one, from any port."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.uint64)
        self._ends = np.empty(0)

    def add(self, records: Records, questions: np.ndarray) -> None:
        rows = np.flatnonzero(questions)
        if len(rows):
            keys = _socket_and_second(records.src.take(rows, axis=0), records.sport[rows], records.start[rows])
            self._keys = np.concatenate([self._keys[-MAX_QUESTIONS:], keys])
            self._ends = np.concatenate([self._ends[-MAX_QUESTIONS:], records.end[rows]])

    def answered_by(self, records: Records, candidates: np.ndarray) -> np.ndarray:
        found = np.zeros(len(records), bool)
        rows = np.flatnonzero(candidates)
        if not len(rows) or not len(self._keys):
            return found
        start = records.start[rows]
        # One second more allows for exporters that round their times.
        keys = _socket_and_second(records.dst.take(rows, axis=0), records.dport[rows], start + 1)
        order = self._keys.argsort()
        latest = order[np.maximum(self._keys[order].searchsorted(keys, side="right") - 1, 0)]
        same_socket = self._keys[latest] >> _SECONDS_BITS == keys >> _SECONDS_BITS
        found[rows] = same_socket & (self._keys[latest] <= keys) & (start <= self._ends[latest] + ANSWER_SECONDS)
        return found


def _socket_and_second(address: np.ndarray, port: np.ndarray, time: np.ndarray) -> np.ndarray:
    """A key that sorts by a hash of the address and port, and then by time."""
    socket = mix(address_key("", address), port.astype(np.uint64))
    return socket >> _SECONDS_BITS << _SECONDS_BITS | time.clip(0).astype(np.uint64)
