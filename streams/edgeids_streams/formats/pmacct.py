"""The JSON and CSV of pmacct's print and Kafka plugins."""

import numpy as np

from edgeids_streams.assembly.stitching import IDLE_TCP
from edgeids_streams.formats.columns import Columns
from edgeids_streams.formats.format import Format
from edgeids_streams.parsing import values
from edgeids_streams.records.exported import Records

MAX_PURGE_INTERVAL = 86400  # pmacctd writes its records out at least daily.


def _drop_false_durations(columns: Columns, records: Records) -> None:
    """`timestamp_max` is pmacctd's own clock, even when it reads an old recording.

    It gives a duration only where the flow's packets could have filled that time.
    """
    if values.bare_name(columns.bound.get("end", "")) == "timestampmax":
        gaps = np.maximum(records.src_packets - 1, 0)
        records.duration[records.duration > np.minimum(gaps * IDLE_TCP, MAX_PURGE_INTERVAL)] = 0


PMACCT = Format(
    name="pmacct",
    marks=("ip_src ip_dst", "SRC_IP DST_IP PROTOCOL PACKETS BYTES TCP_FLAGS|TIMESTAMP_START|TIMESTAMP_MIN"),
    fields={
        "src": "ip_src SRC_IP",
        "dst": "ip_dst DST_IP",
        "nat_src": "post_nat_ip_src POST_NAT_SRC_IP",
        "nat_dst": "post_nat_ip_dst POST_NAT_DST_IP",
        "sport": "port_src SRC_PORT",
        "dport": "port_dst DST_PORT",
        "nat_dport": "post_nat_port_dst POST_NAT_DST_PORT",
        "flags": "tcp_flags",
        "proto": "ip_proto PROTOCOL",
        "start": "timestamp_start timestamp_min stamp_inserted",
        "end": "timestamp_end timestamp_max",
        "src_packets": "packets",
        "src_bytes": "bytes",
        "sampling": "sampling_rate",
    },
    one_way=True,
    timed=False,
    correct=_drop_false_durations,
)
