"""The flow formats that are built in, and the one that a configuration's `[mapping]` describes."""

import re
from collections.abc import Mapping
from typing import Any

from edgeids_streams.formats.argus import ARGUS
from edgeids_streams.formats.format import REQUIRED_COLUMNS, Format
from edgeids_streams.formats.goflow2 import GOFLOW2
from edgeids_streams.formats.native import NATIVE
from edgeids_streams.formats.nfdump import NFDUMP
from edgeids_streams.formats.nfstream import NFSTREAM
from edgeids_streams.formats.pmacct import PMACCT
from edgeids_streams.formats.suricata import SURICATA
from edgeids_streams.formats.zeek import ZEEK
from edgeids_streams.runtime.errors import UserError

# In the order in which they are tried.
FORMATS = {form.name: form for form in (ZEEK, NATIVE, PMACCT, SURICATA, ARGUS, NFDUMP, GOFLOW2, NFSTREAM)}

_MAPPED_COLUMNS = """start end duration src dst src6 dst6 sport dport proto src_packets dst_packets src_bytes dst_bytes
packets bytes state flags dst_flags icmp_type icmp_code sampling nat_src nat_dst nat_dport continued label
detail event src_mac dst_mac""".split()
_SECONDS_IN_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def from_mapping(mapping: Mapping[str, Any]) -> Format:
    unused = dict(mapping)
    fields = {column: re.sub(r"\s+", "_", str(unused.pop(column))) for column in _MAPPED_COLUMNS if column in unused}
    absent = [column for column in (*REQUIRED_COLUMNS, "start", "src_packets", "src_bytes") if column not in fields]
    if absent:
        raise UserError(f"the mapping must name the field for {', '.join(absent)}")
    try:
        described = Format(
            name="mapping",
            marks=(f"{fields['src']} {fields['dst']}",),
            fields=fields,
            one_way=not {"dst_packets", "packets"} & set(fields),
            link_bytes=int(unused.pop("link_bytes", 0)),
            duration_unit=_SECONDS_IN_UNIT[unused.pop("duration_unit", "s")],
            time_unit=_SECONDS_IN_UNIT[unused.pop("time_unit")] if "time_unit" in unused else None,
            event=str(unused.pop("flow_event", "")),
        )
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(f"the mapping cannot use {error}; a unit is one of {', '.join(_SECONDS_IN_UNIT)}") from None
    if unused:
        raise UserError(f"the mapping has the unknown key {next(iter(unused))!r}; see docs/inputs.md")
    return described
