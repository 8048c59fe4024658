"""Builds records from the columns of any flow format."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np

from edgeids_streams.assembly.dialects import AddressTranslation, sampling_rate
from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.format import Format
from edgeids_streams.formats.labels import detail_label, flow_label
from edgeids_streams.formats.names import fields
from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Codebook
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import EARLIEST_TIME, LATEST_TIME, MAX_DURATION, NO_FLAGS, Records, implied_state
from edgeids_streams.records.flows import ICMP, ICMPV6, SOME_ATTACK, UNLABELLED
from edgeids_streams.records.names import AddressClaim

MIN_FRAME_BYTES = 60
MAX_FRAME_BYTES = 1514

# What a record of a log with several kinds of event is.
_OTHER = 0
_FLOW = 1
_NAMES = 2

# Suricata lists the MACs that a side used. A list of several is no MAC.
_MACS = Codebook(lambda cell: fields.mac_number(cell.strip("[]'")), np.int64, -1)
_PROTOCOLS = Codebook(values.protocol, np.int16, -1)
_STATES = Codebook(values.state, np.int8, -1)
_LABELS = Codebook(flow_label, np.int8, -2)
_DETAILS = Codebook(detail_label, np.int8, -2)
_BOOLEANS = Codebook(lambda cell: cell.lower() in ("true", "1"), np.int8, -1)


@cache
def _flag_codebook(parse: Callable[[str], int]) -> Codebook:
    return Codebook(parse, np.int16, -2)


@cache
def _event_codebook(flow_event: str, name_events: tuple[str, ...]) -> Codebook:
    kinds = {"": _FLOW, flow_event.lower(): _FLOW} | dict.fromkeys(name_events, _NAMES)
    return Codebook(lambda cell: kinds.get(cell.lower(), _OTHER), np.int8, -1)


def select_flows(columns: Columns, form: Format) -> tuple[np.ndarray, np.ndarray]:
    """The records that are meant to be flows, and those that may hold names."""
    if form.event:
        kind = columns.coded("event", _event_codebook(form.event, form.name_events), _FLOW)
        return kind == _FLOW, kind == _NAMES
    is_other = np.full(len(columns), bool(form.only_in_flows))
    for column in form.only_in_flows:
        if is_other.any() and column in columns:
            is_other &= columns.cells.lacks(columns.bound[column])
    return ~is_other, is_other


def read_mac_claims(columns: Columns, records: Records) -> list[AddressClaim]:
    """The MACs that sent the packets of these records."""
    claims = []
    sound = columns.cells.sound()
    for side in ("src", "dst"):
        if f"{side}_mac" in columns:
            macs = columns.coded(f"{side}_mac", _MACS) * (getattr(records, f"{side}_packets") > 0)
            claims += fields.frame_claims(records.start[sound], getattr(records, side)[sound], macs[sound])
    return claims


def read_records(columns: Columns, form: Format, translation: AddressTranslation) -> Records:
    """All the records, sound or not. The faults are left in the cells."""
    records = _as_written(columns, form)
    if form.correct:
        form.correct(columns, records)
    if "end" in columns:
        columns.refuse("end", records.duration > MAX_DURATION, "is out of range")
    _place_icmp_types(columns, form, records)
    if "sampling" in columns:
        records.sampling = sampling_rate(columns.number("sampling"))
    if "nat_src" in columns:
        translation.learn(records.src, columns.optional_address("nat_src"))
    if "nat_dst" in columns:
        translation.apply(records, columns.optional_address("nat_dst"), columns.port("nat_dport"))
    stateless = records.state == values.NO_STATE
    if not form.interim and stateless.any():
        records.state = np.where(stateless, implied_state(records), records.state)
    return records


def _as_written(columns: Columns, form: Format) -> Records:
    proto = columns.coded("proto", _PROTOCOLS)
    is_ip = proto != values.NOT_IP
    columns.cells.keep(is_ip)
    proto = proto[is_ip].astype(np.uint8)
    start = _start(columns, form)
    duration = _duration(columns, form, start)
    src = columns.address("src")
    dst = columns.address("dst")
    if (proto == ICMP).any():  # Some exporters call both versions "icmp".
        proto[(proto == ICMP) & ~addresses.is_v4(src)] = ICMPV6
    return Records(
        start=start,
        duration=duration,
        src=src,
        dst=dst,
        sport=columns.port("sport"),
        dport=columns.port("dport"),
        proto=proto,
        flags=columns.coded("flags", _flag_codebook(form.parse_flags), NO_FLAGS),
        dst_flags=columns.coded("dst_flags", _flag_codebook(form.parse_dst_flags), NO_FLAGS),
        **_volumes(columns, form.link_bytes),
        state=columns.coded("state", _STATES, values.NO_STATE).view(np.uint8),
        continued=columns.coded("continued", _BOOLEANS) == 1,
        label=_labels(columns),
    )


def _start(columns: Columns, form: Format) -> np.ndarray:
    if "start" not in columns:
        start = np.full(len(columns), np.nan)
    else:
        start = (form.read_start or Columns.time)(columns, "start", form.time_unit)
    if not form.timed:
        start = np.where(np.isnan(start), time.time(), start)
    in_range = (start > EARLIEST_TIME) & (start < LATEST_TIME)
    if in_range.all():
        return start
    columns.refuse("start", ~in_range, "is out of range")
    return np.where(in_range, start, 0)


def _duration(columns: Columns, form: Format, start: np.ndarray) -> np.ndarray:
    if "duration" in columns or "end" not in columns:
        return columns.number("duration", MAX_DURATION / form.duration_unit) * form.duration_unit
    elapsed = np.fmax(columns.time("end", form.time_unit) - start, 0)
    return np.round(elapsed.clip(max=MAX_DURATION + 1), 6)


def _volumes(columns: Columns, link_bytes: int) -> dict[str, np.ndarray]:
    """Packets and IP bytes in each direction."""
    src_bytes = columns.number("src_bytes" if "src_bytes" in columns else "bytes", required=True)
    dst_bytes = _received(columns, "bytes", src_bytes)
    if "src_packets" in columns:
        src_packets = columns.number("src_packets", required=True)
        dst_packets = _received(columns, "packets", src_packets)
    else:
        # There is only a total. Half go each way, as far as the bytes allow.
        total = columns.number("packets", required=True)
        dst_packets = np.clip(total // 2, np.ceil(dst_bytes / MAX_FRAME_BYTES), np.ceil(dst_bytes / MIN_FRAME_BYTES))
        dst_packets = np.minimum(dst_packets, np.maximum(total - (src_bytes > 0), 0))
        src_packets = total - dst_packets
    if link_bytes:
        src_bytes = np.maximum(src_bytes - link_bytes * src_packets, 0)
        dst_bytes = np.maximum(dst_bytes - link_bytes * dst_packets, 0)
    return {"src_packets": src_packets, "dst_packets": dst_packets, "src_bytes": src_bytes, "dst_bytes": dst_bytes}


def _received(columns: Columns, unit: str, sent: np.ndarray) -> np.ndarray:
    """The destination's packets or bytes: from their own column, or else from the total."""
    if f"dst_{unit}" in columns or unit not in columns:
        return columns.number(f"dst_{unit}")
    return np.maximum(columns.number(unit) - sent, 0)


def _labels(columns: Columns) -> np.ndarray:
    label = columns.coded("label", _LABELS, UNLABELLED)
    if "detail" not in columns:
        return label
    detail = columns.coded("detail", _DETAILS)
    return np.where((label == SOME_ATTACK) & (detail > 0), detail, label)


def _place_icmp_types(columns: Columns, form: Format, records: Records) -> None:
    icmp = records.is_icmp
    if not icmp.any():
        return
    if form.one_way:
        records.unfold_icmp_ports()
    if "icmp_type" in columns:
        icmp_type = columns.number("icmp_type", 255)
        icmp_code = columns.number("icmp_code", 255)
        given = icmp & (icmp_type > 0)
        records.sport[given] = icmp_type[given]
        records.dport[given] = icmp_code[given]
