"""Zeek's conn.log, as TSV or JSON, and the copies that public datasets have made of it."""

from edgeids_streams.formats.format import Format
from edgeids_streams.parsing import values

TRANSPORTS = ("tcp", "udp", "icmp", "unknown_transport")
DEFAULT_HEADINGS = """ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes
conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes
tunnel_parents""".split()
BRO_HEADINGS = [heading for heading in DEFAULT_HEADINGS if heading != "local_resp"]

ZEEK = Format(
    name="zeek",
    marks="id.orig_h|origin_address id.resp_h|response_address",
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
        # IoT-23 separates its last three columns with spaces, so they read as one.
        "label": "label tunnel_parents_label_detailed_label",
        "detail": "detailed_label",
    },
    interim=False,
    usual_values={"proto": TRANSPORTS, "state": values.ZEEK_STATES},
)


def implied_headings(cells: list[str]) -> list[str] | None:
    """The headings of a conn.log that came without its header, if these cells are a record of one."""
    if len(cells) < len(BRO_HEADINGS) or cells[6].lower() not in TRANSPORTS or not cells[1].startswith("C"):
        return None
    if len(cells) == len(BRO_HEADINGS):
        return BRO_HEADINGS
    if len(cells) == len(DEFAULT_HEADINGS) + 2:
        return [*DEFAULT_HEADINGS, "label", "detailedlabel"]
    unnamed = [""] * (len(cells) - len(DEFAULT_HEADINGS))
    return [*DEFAULT_HEADINGS[:-1], "label", *unnamed]
