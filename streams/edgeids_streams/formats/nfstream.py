"""NFStream's CSV, in its default accounting mode."""

from edgeids_streams.formats.format import ETHERNET_HEADER, Format

NFSTREAM = Format(
    name="nfstream",
    marks=("src_ip bidirectional_first_seen_ms",),
    fields={
        "src": "src_ip",
        "sport": "src_port",
        "dst": "dst_ip",
        "dport": "dst_port",
        "proto": "protocol",
        "start": "bidirectional_first_seen_ms",
        "duration": "bidirectional_duration_ms",
        "src_packets": "src2dst_packets",
        "src_bytes": "src2dst_bytes",
        "dst_packets": "dst2src_packets",
        "dst_bytes": "dst2src_bytes",
        "label": "label",
    },
    link_bytes=ETHERNET_HEADER,
    duration_unit=1e-3,
    time_unit=1e-3,
)
