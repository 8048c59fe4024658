"""The table of flow formats: what each exporter calls each column, and in which units."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from edgeids_streams.parsing import values
from edgeids_streams.runtime.errors import UserError

ETHERNET = 14
NEEDED = ("src", "dst", "proto")
COLUMNS = """start end duration src dst src6 dst6 sport dport proto src_packets dst_packets src_bytes dst_bytes
packets bytes state flags dst_flags icmp_type icmp_code sampling nat_dst nat_dport continued label detail
event""".split()


def _plain(name: str) -> str:
    return values.name(name).replace("_", "")


@dataclass(frozen=True)
class Format:
    """`fields` gives each column's spellings, parted by spaces, in the order in which they are written."""

    name: str
    marks: str  # Fields that together tell this format from the others; `a|b` is either.
    fields: Mapping[str, str]
    one_way: bool = False
    interim: bool = True  # A long flow may come as several records.
    timed: bool = True  # Otherwise a record may lack its time, and takes that of its arrival.
    link_bytes: int = 0  # The bytes of each packet that it counts beyond IP.
    duration_unit: float = 1.0
    time_unit: float | None = None  # Told from the size of the number, if not given.
    stamped: str = ""  # An end field that holds the exporter's own clock, even when it reads a recording.
    icmp: Literal["ports", "dotted", "source"] = "ports"  # Or type.code as the dport, or both in the sport.
    event: str = ""  # The value of `event` in the records that are flows.
    flag_readers: tuple[Callable[[str], int], Callable[[str], int]] = (values.flags, values.flags)
    chatter: re.Pattern[bytes] | None = field(default=None, repr=False)  # Lines that are no records.

    def matches(self, names: Iterable[str]) -> bool:
        present = set(map(_plain, names))
        return all(present & set(map(_plain, mark.split("|"))) for mark in self.marks.split())

    def bind(self, headings: Iterable[str]) -> dict[str, str]:
        """The heading that holds each column, whatever its letter case."""
        spelled = {_plain(heading): heading for heading in reversed(list(headings))}
        return {
            column: found[0]
            for column, spellings in self.fields.items()
            if (found := [spelled[key] for key in map(_plain, spellings.split()) if key in spelled])
        }


def _fields(text: str) -> dict[str, str]:
    return dict(pair.strip().split("=") for pair in text.split(","))


_LABELS = "label=label tunnel_parents_label_detailed_label, detail=detailed_label"

FORMATS = {
    one.name: one
    for one in [
        Format(
            "zeek",
            "id.orig_h|origin_address id.resp_h|response_address",
            _fields(
                """start=ts timestamp, src=id.orig_h origin_address, sport=id.orig_p origin_port,
                dst=id.resp_h response_address, dport=id.resp_p response_port, proto=proto protocol,
                duration=duration, state=conn_state, src_packets=orig_pkts, src_bytes=orig_ip_bytes,
                dst_packets=resp_pkts, dst_bytes=resp_ip_bytes,"""
                + _LABELS
            ),
            interim=False,
        ),
        Format(
            "edgeids",
            "start src dst src_packets",
            _fields(
                """start=start, duration=duration, src=src, dst=dst, sport=sport, dport=dport, proto=proto,
                src_packets=src_packets, dst_packets=dst_packets, src_bytes=src_bytes, dst_bytes=dst_bytes,
                state=state, continued=continued, label=label"""
            ),
            interim=False,
        ),
        Format(
            "pmacct",
            "ip_src ip_dst",
            _fields(
                """src=ip_src, dst=ip_dst, nat_dst=post_nat_ip_dst, sport=port_src, dport=port_dst,
                nat_dport=post_nat_port_dst, flags=tcp_flags, proto=ip_proto,
                start=timestamp_start timestamp_min stamp_inserted, end=timestamp_end timestamp_max,
                src_packets=packets, src_bytes=bytes, sampling=sampling_rate"""
            ),
            one_way=True,
            timed=False,
            stamped="timestamp_max",
        ),
        Format(
            "suricata",
            "timestamp event_type",
            _fields(
                """event=event_type, src=src_ip, sport=src_port, dst=dest_ip, dport=dest_port, proto=proto,
                icmp_type=icmp_type, icmp_code=icmp_code, src_packets=flow/pkts_toserver,
                dst_packets=flow/pkts_toclient, src_bytes=flow/bytes_toserver, dst_bytes=flow/bytes_toclient,
                start=flow/start, end=flow/end, flags=tcp/tcp_flags_ts, dst_flags=tcp/tcp_flags_tc"""
            ),
            link_bytes=ETHERNET,
            event="flow",
            flag_readers=(values.hex_flags, values.hex_flags),
        ),
        Format(
            "argus",
            "StartTime SrcAddr DstAddr TotPkts|SrcPkts",
            _fields(
                """start=StartTime, duration=Dur, end=LastTime, proto=Proto, src=SrcAddr, sport=Sport,
                dst=DstAddr, dport=Dport, flags=State, dst_flags=State, packets=TotPkts, bytes=TotBytes,
                src_packets=SrcPkts, dst_packets=DstPkts, src_bytes=SrcBytes, dst_bytes=DstBytes,
                label=Label"""
            ),
            link_bytes=ETHERNET,
            icmp="source",
            flag_readers=(partial(values.argus_flags, 0), partial(values.argus_flags, 1)),
        ),
        Format(
            "nfdump",
            "sa|src4_addr|src6_addr|srcAddr ipkt|in_packets|packets ts|first|t_first|firstSeen",
            _fields(
                """start=first t_first ts firstSeen, end=last t_last te, duration=td duration,
                src_packets=in_packets ipkt packets, src_bytes=in_bytes ibyt bytes, proto=proto pr,
                flags=tcp_flags flg flags, sport=src_port sp srcPort, dport=dst_port dp dstPort,
                icmp_type=icmp_type, icmp_code=icmp_code, src=src4_addr sa srcAddr, dst=dst4_addr da dstAddr,
                src6=src6_addr, dst6=dst6_addr, dst_packets=out_packets opkt, dst_bytes=out_bytes obyt,
                nat_dst=dst4_xlt_ip, nat_dport=dst_xlt_port"""
            ),
            one_way=True,
            icmp="dotted",
            chatter=re.compile(rb"summary|flows\Wbytes|\d+(\W\d+){5}\W*$|no matching flows", re.I),
        ),
        Format(
            "goflow2",
            "src_addr dst_addr time_flow_start_ns|time_received_ns",
            _fields(
                """sampling=sampling_rate, start=time_flow_start_ns time_received_ns, end=time_flow_end_ns,
                src_bytes=bytes, src_packets=packets, src=src_addr, dst=dst_addr, proto=proto,
                sport=src_port, dport=dst_port, flags=tcp_flags, icmp_type=icmp_type, icmp_code=icmp_code"""
            ),
            one_way=True,
            time_unit=1e-9,
        ),
        Format(
            "nfstream",
            "src_ip bidirectional_first_seen_ms",
            _fields(
                """src=src_ip, sport=src_port, dst=dst_ip, dport=dst_port, proto=protocol,
                start=bidirectional_first_seen_ms, duration=bidirectional_duration_ms,
                src_packets=src2dst_packets, src_bytes=src2dst_bytes, dst_packets=dst2src_packets,
                dst_bytes=dst2src_bytes, label=label"""
            ),
            link_bytes=ETHERNET,
            duration_unit=1e-3,
            time_unit=1e-3,
        ),
    ]
}

_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def from_mapping(mapping: Mapping[str, Any]) -> Format:
    """The format that a configuration's `[mapping]` describes."""
    rest = dict(mapping)
    fields = {column: re.sub(r"\s+", "_", str(rest.pop(column))) for column in COLUMNS if column in rest}
    absent = [column for column in (*NEEDED, "start", "src_packets", "src_bytes") if column not in fields]
    if absent:
        raise UserError(f"the mapping must name the field for {', '.join(absent)}")
    try:
        described = Format(
            "mapping",
            f"{fields['src']} {fields['dst']}",
            fields,
            one_way=not {"dst_packets", "packets"} & set(fields),
            link_bytes=int(rest.pop("link_bytes", 0)),
            duration_unit=_UNITS[rest.pop("duration_unit", "s")],
            time_unit=_UNITS[rest.pop("time_unit")] if "time_unit" in rest else None,
            event=str(rest.pop("flow_event", "")),
        )
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(f"the mapping cannot use {error}; a unit is one of {', '.join(_UNITS)}") from None
    if rest:
        raise UserError(f"the mapping has the unknown key {next(iter(rest))!r}; see docs/inputs.md")
    return described
