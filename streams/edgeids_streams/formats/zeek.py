"""Zeek's conn.log, as TSV or JSON, and the copies that public datasets have made of it."""

import numpy as np

from edgeids_streams.formats.columns import MAX_PORT, Columns
from edgeids_streams.formats.format import Format
from edgeids_streams.formats.names.zeek import ZeekJsonNames
from edgeids_streams.parsing import values
from edgeids_streams.records.exported import ACK, NO_FLAGS, SYN, Records
from edgeids_streams.records.flows import TCP, State

TRANSPORTS = ("tcp", "udp", "icmp", "unknown_transport")
DEFAULT_HEADINGS = """ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes
conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes
tunnel_parents""".split()
BRO_HEADINGS = [heading for heading in DEFAULT_HEADINGS if heading != "local_resp"]


def _correct(columns: Columns, records: Records) -> None:
    if "ip_proto" in columns and (unknown := records.proto == values.OTHER_PROTOCOL).any():
        number = columns.number("ip_proto", MAX_PORT)  # Zeek writes 65535 where it knows none.
        records.proto = np.where(unknown & (number > 0) & (number < 255), number, records.proto).astype(np.uint8)
    # The state tells whether Zeek saw the source's SYN.
    flags = np.where(records.state == State.PARTIAL.value, ACK, SYN)
    known = (records.proto == TCP) & (records.state != values.NO_STATE)
    records.flags = np.where(known, flags, NO_FLAGS).astype(np.int16)


ZEEK = Format(
    name="zeek",
    marks=("id.orig_h|origin_address id.resp_h|response_address", "ts uids mac", "_path"),
    fields={
        "start": "ts timestamp",
        "src": "id.orig_h origin_address",
        "sport": "id.orig_p origin_port",
        "dst": "id.resp_h response_address",
        "dport": "id.resp_p response_port",
        "proto": "proto protocol",
        "duration": "duration",
        "state": "conn_state",
        "src_packets": "orig_pkts",
        "src_bytes": "orig_ip_bytes",
        "dst_packets": "resp_pkts",
        "dst_bytes": "resp_ip_bytes",
        "ip_proto": "ip_proto",
        "src_mac": "orig_l2_addr",
        "dst_mac": "resp_l2_addr",
        # IoT-23 separates its last three columns with spaces, so they read as one.
        "label": "label tunnel_parents_label_detailed_label",
        "detail": "detailed_label",
    },
    interim=False,
    only_in_flows=("src_packets", "state"),
    name_reader=ZeekJsonNames,
    why_no_flows="it holds no records of Zeek's conn log",
    correct=_correct,
    usual_values={"proto": TRANSPORTS, "state": values.ZEEK_STATES},
)


def implied_headings(cells: list[str]) -> list[str] | None:
    """The headings of a conn.log that came without its header, if these cells are a record of one."""
    if len(cells) < len(BRO_HEADINGS) or cells[6].lower() not in TRANSPORTS or not cells[1].startswith("C"):
        return None
    if cells[DEFAULT_HEADINGS.index("conn_state")].upper() not in values.ZEEK_STATES:  # dns.log starts alike.
        return None
    if len(cells) == len(BRO_HEADINGS):
        return BRO_HEADINGS
    if len(cells) == len(DEFAULT_HEADINGS) + 2:
        return [*DEFAULT_HEADINGS, "label", "detailedlabel"]
    unnamed = [""] * (len(cells) - len(DEFAULT_HEADINGS))
    return [*DEFAULT_HEADINGS[:-1], "label", *unnamed]
