"""nfdump's `-o csv` and `-o json`."""

import re

import numpy as np

from edgeids_streams.assembly.dialects import OutCounters
from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.format import Format
from edgeids_streams.parsing.cells import Codebook
from edgeids_streams.records.exported import NO_FLAGS, Records


def _dotted_icmp_port(cell: str) -> int:
    """An ICMP type and code written as `3.1`, as the one number that NetFlow makes of them. Otherwise 0."""
    dotted = re.fullmatch(r"(\d{1,3})\.(\d{1,3})", cell)
    return (int(dotted[1]) << 8 | int(dotted[2])) & 0xFFFF if dotted else 0


_DOTTED_PORTS = Codebook(_dotted_icmp_port, np.int32, -1)


def _correct(columns: Columns, records: Records) -> None:
    icmp = records.is_icmp
    if icmp.any():
        dotted = columns.coded("dport", _DOTTED_PORTS)
        records.dport = np.where(icmp & (dotted > 0), dotted, records.dport).astype(np.uint16)
    OutCounters().drop_copies(records)
    # With -B, a row may have packets in the reverse direction alone. Its one set of flags is then the destination's.
    only_reverse = (records.src_packets == 0) & (records.dst_packets > 0)
    records.dst_flags = np.where(only_reverse, records.flags, records.dst_flags)
    records.flags = np.where(only_reverse, NO_FLAGS, records.flags)


NFDUMP = Format(
    name="nfdump",
    marks=("sa|src4_addr|src6_addr|srcAddr ipkt|in_packets|packets ts|first|t_first|firstSeen",),
    fields={
        "start": "first t_first ts firstSeen",
        "end": "last t_last te",
        "duration": "td duration",
        "src_packets": "in_packets ipkt packets",
        "src_bytes": "in_bytes ibyt bytes",
        "proto": "proto pr",
        "flags": "tcp_flags flg flags",
        "sport": "src_port sp srcPort",
        "dport": "dst_port dp dstPort",
        "icmp_type": "icmp_type",
        "icmp_code": "icmp_code",
        "src": "src4_addr sa srcAddr",
        "dst": "dst4_addr da dstAddr",
        "src6": "src6_addr",
        "dst6": "dst6_addr",
        "dst_packets": "out_packets opkt",
        "dst_bytes": "out_bytes obyt",
        "nat_src": "src4_xlt_ip",
        "nat_dst": "dst4_xlt_ip",
        "nat_dport": "dst_xlt_port",
    },
    one_way=True,
    fractional=("duration", "dport"),
    ignored_lines=re.compile(rb"summary|flows\Wbytes|\d+(\W\d+){5}\W*$|no matching flows", re.I),
    correct=_correct,
)
