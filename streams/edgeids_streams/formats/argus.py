"""The delimited output of Argus's `ra`."""

from functools import partial

from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.format import ETHERNET_HEADER, Format
from edgeids_streams.parsing import values
from edgeids_streams.records.exported import NO_FLAGS, Records


def _flags(side: int, cell: str) -> int:
    """One side of a state such as `FSPA_FSA`. States such as `CON` hold no flags."""
    return values.flags(cell.split("_")[side] or "0") if "_" in cell else NO_FLAGS


def _split_icmp_port(columns: Columns, records: Records) -> None:
    """The source port holds the ICMP code in its high byte and the type in its low byte."""
    icmp = records.is_icmp
    records.dport[icmp] = records.sport[icmp] >> 8
    records.sport[icmp] &= 0xFF


ARGUS = Format(
    name="argus",
    marks="StartTime SrcAddr DstAddr TotPkts|SrcPkts",
    fields={
        "start": "StartTime",
        "duration": "Dur",
        "end": "LastTime",
        "proto": "Proto",
        "src": "SrcAddr",
        "sport": "Sport",
        "dst": "DstAddr",
        "dport": "Dport",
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
    correct=_split_icmp_port,
)
