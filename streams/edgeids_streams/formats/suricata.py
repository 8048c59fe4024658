"""The flow and netflow events in Suricata's EVE log."""

from edgeids_streams.formats.format import ETHERNET_HEADER, Format
from edgeids_streams.formats.names.suricata import NAME_EVENTS, SuricataNames
from edgeids_streams.parsing import values

_MARKS = ("timestamp event_type",)
_COMMON_FIELDS = {
    "event": "event_type",
    "src": "src_ip",
    "sport": "src_port",
    "dst": "dest_ip",
    "dport": "dest_port",
    "proto": "proto",
    "icmp_type": "icmp_type",
    "icmp_code": "icmp_code",
}

# One event for each direction. A log that has flow events too holds every flow twice.
_NETFLOW = Format(
    name="suricata",
    marks=_MARKS,
    fields={
        **_COMMON_FIELDS,
        "src_packets": "netflow/pkts",
        "src_bytes": "netflow/bytes",
        "start": "netflow/start",
        "end": "netflow/end",
        "flags": "tcp/tcp_flags",
    },
    one_way=True,
    link_bytes=ETHERNET_HEADER,
    event="netflow",
    parse_flags=values.hex_flags,
)

SURICATA = Format(
    name="suricata",
    marks=_MARKS,
    fields={
        **_COMMON_FIELDS,
        "src_packets": "flow/pkts_toserver",
        "dst_packets": "flow/pkts_toclient",
        "src_bytes": "flow/bytes_toserver",
        "dst_bytes": "flow/bytes_toclient",
        "start": "flow/start",
        "end": "flow/end",
        "flags": "tcp/tcp_flags_ts",
        "dst_flags": "tcp/tcp_flags_tc",
        "src_mac": "ether/src_macs",
        "dst_mac": "ether/dest_macs",
    },
    link_bytes=ETHERNET_HEADER,
    event="flow",
    name_events=NAME_EVENTS,
    name_reader=SuricataNames,
    fallback=_NETFLOW,
    why_no_flows="it holds no flow events; add `flow` to the `types` of the eve-log output in suricata.yaml",
    parse_flags=values.hex_flags,
    parse_dst_flags=values.hex_flags,
)
