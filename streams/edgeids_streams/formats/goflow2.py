"""goflow2's JSON. Version 1 spells its keys as `SrcAddr`, and counts time in seconds or milliseconds."""

from edgeids_streams.formats.format import Format

GOFLOW2 = Format(
    name="goflow2",
    marks=("src_addr dst_addr time_flow_start_ns|time_received_ns|TimeFlowStartMs|TimeFlowStart|TimeReceived",),
    fields={
        "sampling": "sampling_rate",
        "start": "time_flow_start_ns TimeFlowStartMs TimeFlowStart time_received_ns TimeReceived",
        "end": "time_flow_end_ns TimeFlowEndMs TimeFlowEnd",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "src": "src_addr",
        "dst": "dst_addr",
        "proto": "proto",
        "sport": "src_port",
        "dport": "dst_port",
        "flags": "tcp_flags",
        "icmp_type": "icmp_type",
        "icmp_code": "icmp_code",
    },
    one_way=True,
)
