"""The delimited output of Argus's `ra`."""

import re
import time
from datetime import date, datetime
from functools import partial

import numpy as np

from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.format import ETHERNET_HEADER, Format
from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Codebook
from edgeids_streams.records.exported import NO_FLAGS, Records
from edgeids_streams.records.flows import TCP

DAY = 86400
RESET_BYTES = 40
MAX_REFUSAL_PACKETS = 6  # Three attempts, and a reset for each.

_TIME_OF_DAY = re.compile(r"(\d\d):(\d\d):(\d\d(?:\.\d+)?)")


def _seconds_of_day(cell: str) -> float:
    if not (clock := _TIME_OF_DAY.fullmatch(cell)):
        raise ValueError("is not a time of day, as the first record's is")
    return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])


_TIMES_OF_DAY = Codebook(_seconds_of_day, np.float64, -1)
_TWO_WAY = Codebook(lambda cell: cell.startswith("<") and cell.endswith(">"), np.int8, -1)
_TCP_ANSWERED = Codebook(lambda cell: not re.fullmatch(r"REQ|INT|TIM|URP|\w*_", cell), np.int8, -1)
_RESET = Codebook(lambda cell: bool(re.fullmatch(r"RST|S_RA?", cell)), np.int8, -1)


def _read_start(columns: Columns, column: str, unit: float | None) -> np.ndarray:
    """Without `-u`, ra prints no date. The records are then taken to be from the last 24 hours."""
    if not len(columns) or not _TIME_OF_DAY.fullmatch(columns.cells.cell(columns.bound[column], 0)):
        return columns.time(column, unit)
    start = datetime.combine(date.today(), datetime.min.time()).timestamp() + columns.coded(column, _TIMES_OF_DAY)
    return np.where(start > time.time(), start - DAY, start)


def _flags(side: int, cell: str) -> int:
    """One side of a state such as `FSPA_FSA`. States such as `CON` hold no flags."""
    return values.flags(cell.split("_")[side] or "0") if "_" in cell else NO_FLAGS


def _correct(columns: Columns, records: Records) -> None:
    # The source port holds the ICMP code in its high byte and the type in its low byte.
    icmp = records.is_icmp
    records.dport[icmp] = records.sport[icmp] >> 8
    records.sport[icmp] &= 0xFF
    if "src_bytes" not in columns:
        _split_totals(columns, records)


def _split_totals(columns: Columns, records: Records) -> None:
    """ra's default columns hold only the sum of both directions. An answered flow gets half each way."""
    tcp = records.proto == TCP
    answered = np.where(tcp, columns.coded("flags", _TCP_ANSWERED), columns.coded("direction", _TWO_WAY)) == 1
    packets = records.src_packets + records.dst_packets
    records.dst_packets = np.where(answered, packets // 2, 0)
    records.src_packets = packets - records.dst_packets
    share = np.floor(records.src_bytes * records.dst_packets / np.maximum(packets, 1))
    refused = tcp & (columns.coded("flags", _RESET) == 1) & (packets <= MAX_REFUSAL_PACKETS)
    records.dst_bytes = np.where(refused, np.minimum(share, RESET_BYTES * records.dst_packets), share)
    records.src_bytes = records.src_bytes - records.dst_bytes


ARGUS = Format(
    name="argus",
    marks=("StartTime SrcAddr DstAddr TotPkts|SrcPkts",),
    fields={
        "start": "StartTime",
        "duration": "Dur",
        "end": "LastTime",
        "proto": "Proto",
        "src": "SrcAddr",
        "sport": "Sport",
        "dst": "DstAddr",
        "dport": "Dport",
        "direction": "Dir",
        "flags": "State",
        "dst_flags": "State",
        "packets": "TotPkts",
        "bytes": "TotBytes",
        "src_packets": "SrcPkts",
        "dst_packets": "DstPkts",
        "src_bytes": "SrcBytes",
        "dst_bytes": "DstBytes",
        "label": "Label",
    },
    link_bytes=ETHERNET_HEADER,
    parse_flags=partial(_flags, 0),
    parse_dst_flags=partial(_flags, 1),
    read_start=_read_start,
    correct=_correct,
)
