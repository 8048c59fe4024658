"""The flow events in Suricata's EVE log."""

from edgeids_streams.formats.format import ETHERNET_HEADER, Format
from edgeids_streams.parsing import values

SURICATA = Format(
    name="suricata",
    marks="timestamp event_type",
    fields={
        "event": "event_type",
        "src": "src_ip",
        "sport": "src_port",
        "dst": "dest_ip",
        "dport": "dest_port",
        "proto": "proto",
        "icmp_type": "icmp_type",
        "icmp_code": "icmp_code",
        "src_packets": "flow/pkts_toserver",
        "dst_packets": "flow/pkts_toclient",
        "src_bytes": "flow/bytes_toserver",
        "dst_bytes": "flow/bytes_toclient",
        "start": "flow/start",
        "end": "flow/end",
        "flags": "tcp/tcp_flags_ts",
        "dst_flags": "tcp/tcp_flags_tc",
    },
    link_bytes=ETHERNET_HEADER,
    event="flow",
    parse_flags=values.hex_flags,
    parse_dst_flags=values.hex_flags,
)
