"""Builds flow records from the elements of one exporter, in whichever dialect it writes."""

from typing import NamedTuple

import numpy as np

from edgeids_streams.assembly.dialects import AddressTranslation, OutCounters
from edgeids_streams.netflow import iana
from edgeids_streams.netflow.counters import CountedRecords
from edgeids_streams.netflow.elements import END, START, Elements
from edgeids_streams.records.exported import LATEST_TIME, MAX_DURATION, NO_FLAGS
from edgeids_streams.records.flows import UNLABELLED

_DELTAS = (iana.OCTETS, iana.PACKETS, iana.INITIATOR_OCTETS, iana.INITIATOR_PACKETS)
_TOTALS = (iana.TOTAL_OCTETS, iana.TOTAL_PACKETS)
_OUT_COUNTERS = (iana.OUT_OCTETS, iana.OUT_PACKETS)
_FORWARD_PACKETS = (iana.PACKETS, iana.INITIATOR_PACKETS, iana.TOTAL_PACKETS)
_FORWARD_OCTETS = (iana.OCTETS, iana.INITIATOR_OCTETS, iana.TOTAL_OCTETS)
_REVERSE_PACKETS = (iana.REVERSE + iana.PACKETS, iana.RESPONDER_PACKETS, iana.REVERSE + iana.TOTAL_PACKETS)
_REVERSE_OCTETS = (iana.REVERSE + iana.OCTETS, iana.RESPONDER_OCTETS, iana.REVERSE + iana.TOTAL_OCTETS)


class Headers(NamedTuple):
    """For each record, what its datagram's header says. `uptime` is in milliseconds, or negative if unknown."""

    exported: np.ndarray
    uptime: np.ndarray
    sampling: np.ndarray


def why_no_flows(elements: Elements) -> str | None:
    """What the records of this template are, if they cannot be flows."""
    if elements.address(iana.SRC_IPV4, iana.SRC_IPV6) is None or elements.address(iana.DST_IPV4, iana.DST_IPV6) is None:
        if elements.has(*iana.PACKET_SECTIONS):
            return "sampled packet headers, which are not read; have it export flows"
        return "records with no IP addresses, which are no flows"
    if not elements.has(*_DELTAS, *_TOTALS, *_OUT_COUNTERS, *iana.FIREWALL_EVENT):
        return "records with no packet or byte counters, such as NAT events; have it export flows with counters"
    return None


class RecordBuilder:
    def __init__(self) -> None:
        self._out_counters = OutCounters()
        self._translation = AddressTranslation()

    def learn_outside_addresses(self, elements: Elements) -> None:
        """Comes before `build`, since a reply may be exported before its request."""
        src = elements.address(iana.SRC_IPV4, iana.SRC_IPV6)
        post_nat_src = elements.address(iana.POST_NAT_SRC_IPV4, iana.POST_NAT_SRC_IPV6)
        if src is not None and post_nat_src is not None:
            self._translation.learn(src, post_nat_src)

    def build(self, elements: Elements, headers: Headers) -> CountedRecords:
        """Takes elements of which `why_no_flows` says nothing. A record that is no flow gets no counts."""
        src = elements.address(iana.SRC_IPV4, iana.SRC_IPV6)
        dst = elements.address(iana.DST_IPV4, iana.DST_IPV6)
        assert src is not None and dst is not None
        start, duration = _times(elements, headers)
        event = elements.number(*iana.FIREWALL_EVENT)
        is_payload = elements.has(iana.INITIATOR_OCTETS) and not elements.has(iana.OCTETS)
        has_totals_only = elements.has(*_TOTALS) and not elements.has(*_DELTAS)
        records = CountedRecords(
            start=start,
            duration=duration,
            src=src,
            dst=dst,
            sport=elements.port(iana.SRC_PORT, *iana.UDP_AND_TCP_SRC_PORT),
            dport=elements.port(iana.DST_PORT, *iana.UDP_AND_TCP_DST_PORT),
            proto=elements.number(iana.PROTOCOL, highest=255).astype(np.uint8),
            src_packets=elements.number(*_FORWARD_PACKETS),
            dst_packets=elements.number(*_REVERSE_PACKETS),
            src_bytes=elements.number(*_FORWARD_OCTETS),
            dst_bytes=elements.number(*_REVERSE_OCTETS),
            state=np.zeros(elements.count, np.uint8),
            continued=np.zeros(elements.count, bool),
            label=np.full(elements.count, UNLABELLED, np.int8),
            flags=np.maximum(_flags(elements, iana.TCP_FLAGS), 0),
            dst_flags=_flags(elements, iana.REVERSE + iana.TCP_FLAGS),
            sampling=headers.sampling,
            # An ASA's teardown repeats what its updates have reported.
            is_total=(event == iana.FLOW_DELETED) & is_payload | has_totals_only,
            is_payload=np.full(elements.count, is_payload),
            is_attempt=(event == iana.FLOW_DENIED) | (event == iana.FLOW_DELETED) & is_payload,
        )
        if elements.has(*_OUT_COUNTERS) and not elements.has(*_REVERSE_OCTETS):
            self._read_out_counters(elements, records)
        if (created := event == iana.FLOW_CREATED).any():  # Whether it will be answered is not known yet.
            for counts in (records.src_packets, records.dst_packets, records.src_bytes, records.dst_bytes):
                counts[created] = 0
        _place_icmp_types(elements, records)
        if (post_nat_dst := elements.address(iana.POST_NAT_DST_IPV4, iana.POST_NAT_DST_IPV6)) is not None:
            self._translation.apply(records, post_nat_dst, elements.port(iana.POST_NAT_DST_PORT))
        return records

    def _read_out_counters(self, elements: Elements, records: CountedRecords) -> None:
        packets = elements.number(iana.OUT_PACKETS)
        octets = elements.number(iana.OUT_OCTETS)
        if elements.has(*_DELTAS, *_TOTALS):
            records.dst_packets = packets
            records.dst_bytes = octets
            self._out_counters.drop_copies(records)
        else:  # A router that counts on egress.
            records.src_packets = packets
            records.src_bytes = octets


def _times(elements: Elements, headers: Headers) -> tuple[np.ndarray, np.ndarray]:
    start = elements.time(START, headers.exported, headers.uptime)
    end = elements.time(END, headers.exported, headers.uptime)
    if end is None and elements.has(iana.OBSERVATION_MILLISECONDS):
        end = elements.number(iana.OBSERVATION_MILLISECONDS) / 1000
    if start is None:
        start = headers.exported if end is None else end
    duration = elements.number(iana.DURATION_MILLISECONDS) / 1000 if end is None else end - start
    start = np.where((start >= 0) & (start < LATEST_TIME), start, headers.exported)
    return start, np.round(duration.clip(0, MAX_DURATION), 6)


def _flags(elements: Elements, element: int) -> np.ndarray:
    value = elements.number(element, highest=0xFFFF, default=NO_FLAGS).astype(np.int32)
    return np.where(value < 0, value, value & 0xFF).astype(np.int16)


def _place_icmp_types(elements: Elements, records: CountedRecords) -> None:
    icmp = records.is_icmp
    if not icmp.any():
        return

    def either(choices: tuple[int, int]) -> np.ndarray:
        return np.maximum(*map(elements.port, choices))

    folded = either(iana.ICMP_TYPE_AND_CODE) | either(iana.ICMP_TYPE) << 8 | either(iana.ICMP_CODE)
    given = icmp & (folded > 0)
    records.sport[given] = 0
    records.dport[given] = folded[given]
    records.unfold_icmp_ports()
