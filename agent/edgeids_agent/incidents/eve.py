"""Writes an incident as a Suricata EVE `alert` record. docs/alerts.md describes each field."""

import base64
import hashlib
import struct
import zlib
from datetime import UTC, datetime
from typing import Any

from edgeids_agent.incidents.deltas import Example
from edgeids_agent.incidents.evidence import KINDS
from edgeids_agent.incidents.tracker import Event
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, PROTOCOL_NAMES, SCTP, TCP, UDP

FIRST_SIGNATURE = 9_100_000
# Each kind's name, its category among Suricata's, and its ATT&CK technique.
_SIGNATURES = {
    "scan": ("scan", "Detection of a Network Scan", "T1046"),
    "flood": ("flood", "Detection of a Denial of Service Attack", "T1498"),
    "brute-force": ("password guessing", "Attempted User Privilege Gain", "T1110"),
    "command-and-control": ("command and control", "Malware Command and Control Activity Detected", "T1071"),
    "anomaly": ("anomaly", "Potentially Bad Traffic", None),
    "probing": ("probing from the Internet", "Detection of a Network Scan", "T1595"),
    "distributed-flood": ("flood from many sources", "Detection of a Denial of Service Attack", "T1498"),
}
_ICMP_PAIRS = {
    ICMP: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    ICMPV6: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-3] + "00"


def record(event: Event, model_version: int, extra: dict[str, Any] | None = None) -> dict[str, Any]:
    incident, flow = event.incident, event.incident.flow
    name, category, technique = _SIGNATURES.get(KINDS[incident.kind], (incident.label, "Misc Attack", None))
    metadata = {
        "alert_id": incident.id,
        "class": incident.label,
        "state": event.state,
        "score": f"{incident.score:.3f}",
        "flows": incident.flows,
        "reason": incident.reason,
        "model_version": model_version,
        "first_seen": timestamp(incident.first_seen),
        "mitre_technique_id": technique,
    }
    if flow:
        metadata |= {
            "subject": "victim" if incident.about_victim else "offender",
            "inbound": "yes" if incident.inbound else "no",
            "handshake": "yes" if incident.handshake else "no",
            "targets": "one" if incident.one_target else "many",
            "ports": "one" if incident.one_port else "many",
        }
    values = {key: value if isinstance(value, list) else [value] for key, value in (metadata | (extra or {})).items()}
    return {
        "timestamp": timestamp(incident.last_seen),
        "event_type": "alert",
        **({"host": incident.gateway} if incident.gateway else {}),
        **(_flow_fields(flow) if flow else {}),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": FIRST_SIGNATURE + (incident.kind or 100 + zlib.crc32(name.encode()) % 9900),
            "rev": incident.revision,
            "signature": f"edgeids: {name}",
            "category": category,
            "severity": incident.severity,
            "metadata": {key: list(map(str, value)) for key, value in values.items() if value != [None]},
        },
    }


def _flow_fields(flow: Example) -> dict[str, Any]:
    ports = {"src_port": flow.sport, "dest_port": flow.dport} if flow.proto in (TCP, UDP, SCTP) else {}
    icmp = {"icmp_type": flow.sport, "icmp_code": flow.dport} if flow.proto in _ICMP_PAIRS else {}
    return {
        "src_ip": flow.src,
        "dest_ip": flow.dst,
        **ports,
        **icmp,
        "proto": PROTOCOL_NAMES.get(flow.proto, str(flow.proto)),
        "community_id": community_id(flow),
        "flow": {
            "pkts_toserver": flow.src_packets,
            "pkts_toclient": flow.dst_packets,
            "bytes_toserver": flow.src_bytes,
            "bytes_toclient": flow.dst_bytes,
            "start": timestamp(flow.start),
        },
    }


def community_id(flow: Example) -> str:
    """Version 1 of Corelight's Community ID, with seed 0."""
    src, dst = (addresses.pack(end).removeprefix(addresses.V4_PREFIX) for end in (flow.src, flow.dst))
    pairs = _ICMP_PAIRS.get(flow.proto, ())
    counterpart = (dict(pairs) | {reply: request for request, reply in pairs}).get(flow.sport)
    ported = flow.proto in (TCP, UDP, SCTP, ICMP, ICMPV6)
    ends = [(src, flow.sport), (dst, flow.dport if counterpart is None else counterpart)]
    if counterpart is not None or not pairs:  # An ICMP message with no counterpart keeps its direction.
        ends.sort()
    data = bytes(2) + ends[0][0] + ends[1][0] + bytes([flow.proto, 0])
    data += struct.pack("!HH", ends[0][1], ends[1][1]) if ported else b""
    return "1:" + base64.b64encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()
