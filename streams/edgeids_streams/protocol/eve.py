"""An alert as a Suricata EVE `alert` record, written and read."""

import math
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from edgeids_streams.protocol.alert import OPEN, Alert, ExampleFlow, Severity, protocol_name, protocol_number
from edgeids_streams.protocol.community_id import community_id
from edgeids_streams.protocol.messages import Count, Text, parse
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import ICMP, ICMPV6, PORT_PROTOCOLS

MAX_BYTES = 1 << 15
MAX_ID_LENGTH = 64
MAX_COUNT = 2**62

# The fields of an Alert that are plain text, have the same name in the metadata, and are left out when empty.
_OPTIONAL_TEXTS = ("agent", "group", "mac", "hostname", "device", "domain", "change", "scope")

_Port = Annotated[int, Meta(ge=0, le=65535)]


def timestamp(seconds: float) -> str:
    """Suricata writes the zone with no colon."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").removesuffix(":00") + "00"


def encode(alert: Alert) -> bytes:
    record: dict[str, Any] = {"timestamp": timestamp(alert.time), "event_type": "alert"}
    if alert.gateway:
        record["host"] = alert.gateway
    if alert.flow:
        record |= _flow_fields(alert.flow)
    elif alert.shared_address:
        record["src_ip"] = alert.shared_address
    record["alert"] = {
        "action": "allowed",
        "gid": 1,
        "signature_id": alert.signature_id,
        "rev": alert.revision,
        "signature": alert.signature,
        "category": alert.category,
        "severity": int(alert.severity),
        "metadata": _metadata(alert),
    }
    return msgspec.json.encode(record)


def _metadata(alert: Alert) -> dict[str, list[str]]:
    texts = {
        "alert_id": alert.alert_id,
        "class": alert.class_name,
        "state": alert.state,
        "score": f"{alert.score:.3f}",
        "flows": str(alert.flows),
        "reason": alert.reason,
        "model_version": str(alert.model_version),
        "first_seen": timestamp(alert.time if alert.first_seen is None else alert.first_seen),
    }
    if alert.technique:
        texts["mitre_technique_id"] = alert.technique
    if alert.clock_offset:
        texts["clock_offset"] = str(alert.clock_offset)
    if alert.flow:
        texts["subject"] = "victim" if alert.about_victim else "offender"
        texts["inbound"] = "yes" if alert.inbound else "no"
        texts["handshake"] = "yes" if alert.handshake else "no"
        texts["targets"] = "one" if alert.one_target else "many"
        texts["ports"] = "one" if alert.one_port else "many"
    texts |= {name: text for name in _OPTIONAL_TEXTS if (text := getattr(alert, name))}
    metadata = {key: [text] for key, text in texts.items()}
    lists = {
        "class_scores": [f"{name}={score:.3f}" for name, score in alert.class_scores.items()],
        "memberships": [f"{share:.3f}" for share in alert.memberships],
        "examples": [_example_line(flow) for flow in alert.examples],
        "gateways": alert.gateways,
    }
    return metadata | {key: values for key, values in lists.items() if values}


def _flow_fields(flow: ExampleFlow) -> dict[str, Any]:
    fields: dict[str, Any] = {"src_ip": flow.src, "dest_ip": flow.dst}
    if flow.proto in PORT_PROTOCOLS:
        fields |= {"src_port": flow.sport, "dest_port": flow.dport}
    elif flow.proto in (ICMP, ICMPV6):
        fields |= {"icmp_type": flow.sport, "icmp_code": flow.dport}
    src = addresses.pack(flow.src)
    dst = addresses.pack(flow.dst)
    return fields | {
        "proto": protocol_name(flow.proto),
        "community_id": community_id(src, dst, flow.sport, flow.dport, flow.proto),
        "flow": {
            "pkts_toserver": flow.src_packets,
            "pkts_toclient": flow.dst_packets,
            "bytes_toserver": flow.src_bytes,
            "bytes_toclient": flow.dst_bytes,
            "start": timestamp(flow.start),
        },
    }


def _example_line(flow: ExampleFlow) -> str:
    ends = f"{protocol_name(flow.proto)} {flow.src} {flow.sport} {flow.dst} {flow.dport}"
    volumes = f"{flow.src_packets} {flow.dst_packets} {flow.src_bytes} {flow.dst_bytes}"
    return f"{flow.start:.3f} {flow.duration:.3f} {ends} {volumes}"


class _Body(Struct):
    severity: Annotated[int, Meta(ge=1, le=255)]
    metadata: dict[str, list[str]]
    rev: Count = 1
    signature: str = ""
    signature_id: Count = 0
    category: str = ""


class _FlowTotals(Struct, frozen=True):
    pkts_toserver: Count = 0
    pkts_toclient: Count = 0
    bytes_toserver: Count = 0
    bytes_toclient: Count = 0
    start: Text = ""


class _Record(Struct):
    timestamp: Text
    alert: _Body
    host: Text = ""
    src_ip: Text = ""
    dest_ip: Text = ""
    src_port: _Port = 0
    dest_port: _Port = 0
    icmp_type: _Port = 0
    icmp_code: _Port = 0
    proto: Text = "0"
    flow: _FlowTotals = _FlowTotals()


def decode(payload: bytes) -> Alert:
    """Raises ValueError for anything that is not such an alert. Its texts, addresses too, are untrusted."""
    if len(payload) > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES} bytes")
    record = parse(payload, _Record)
    lists = record.alert.metadata
    texts = {key: values[0] for key, values in lists.items() if values}
    if not 0 < len(texts.get("alert_id", "")) <= MAX_ID_LENGTH or not texts.get("class"):
        raise ValueError("its metadata lacks alert_id or class")
    time = _seconds(record.timestamp)
    class_scores = (text.rpartition("=") for text in lists.get("class_scores", ()))
    alert = Alert(
        alert_id=texts["alert_id"],
        class_name=texts["class"],
        severity=Severity(min(record.alert.severity, Severity.LOW)),
        time=time,
        state=texts.get("state") or OPEN,
        revision=record.alert.rev,
        gateway=record.host,
        signature=record.alert.signature,
        signature_id=record.alert.signature_id,
        category=record.alert.category,
        technique=texts.get("mitre_technique_id", ""),
        reason=texts.get("reason", ""),
        score=_number(texts.get("score", "0")),
        flows=_count(texts.get("flows", "0")),
        first_seen=_seconds(texts["first_seen"]) if "first_seen" in texts else None,
        model_version=_count(texts.get("model_version", "0")),
        clock_offset=round(_number(texts.get("clock_offset", "0"))),
        flow=_latest_flow(record, time) if record.dest_ip else None,
        about_victim=texts.get("subject") == "victim",
        inbound=texts.get("inbound") == "yes",
        handshake=texts.get("handshake") == "yes",
        one_target=texts.get("targets") != "many",
        one_port=texts.get("ports") != "many",
        class_scores={name: _number(score) for name, _, score in class_scores},
        memberships=[_number(share) for share in lists.get("memberships", ())],
        examples=[_example_flow(line) for line in lists.get("examples", ())],
        gateways=lists.get("gateways", []),
        shared_address="" if record.dest_ip else record.src_ip,
    )
    for name in _OPTIONAL_TEXTS:
        setattr(alert, name, texts.get(name, ""))
    return alert


def _latest_flow(record: _Record, end: float) -> ExampleFlow:
    start = _seconds(record.flow.start) if record.flow.start else end
    return ExampleFlow(
        src=record.src_ip,
        dst=record.dest_ip,
        start=start,
        duration=max(end - start, 0.0),
        sport=record.src_port or record.icmp_type,
        dport=record.dest_port or record.icmp_code,
        proto=protocol_number(record.proto),
        src_packets=record.flow.pkts_toserver,
        dst_packets=record.flow.pkts_toclient,
        src_bytes=record.flow.bytes_toserver,
        dst_bytes=record.flow.bytes_toclient,
    )


def _example_flow(line: str) -> ExampleFlow:
    start, duration, protocol, src, sport, dst, dport, src_packets, dst_packets, src_bytes, dst_bytes = line.split()
    return ExampleFlow(
        src=src,
        dst=dst,
        start=_number(start),
        duration=_number(duration),
        sport=_count(sport),
        dport=_count(dport),
        proto=protocol_number(protocol),
        src_packets=_count(src_packets),
        dst_packets=_count(dst_packets),
        src_bytes=_count(src_bytes),
        dst_bytes=_count(dst_bytes),
    )


def _seconds(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except OverflowError:
        raise ValueError(f"the time {text!r} is out of range") from None


def _number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:20]!r} is not a finite number")
    return number


def _count(text: str) -> int:
    count = int(text)
    if not 0 <= count <= MAX_COUNT:
        raise ValueError(f"the count {text[:20]!r} is out of range")
    return count
