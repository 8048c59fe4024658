"""Says in numbers why a flow was flagged, from the windows as they stood at that flow."""

from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.records.flows import PROTOCOL_NAMES, SCTP, TCP, UDP

# The window features that reasons quote. Snapshots of them are stored, so names are only ever added at the end.
QUOTED_FEATURES = (
    *("service_flows_minute", "service_flows_hour", "service_failed_hour", "service_steady_hour"),
    *("service_same_size_hour", "pair_ports_minute", "pair_ports_hour", "pair_failed_hour"),
    *("sweep_hosts_minute", "sweep_hosts_hour", "sweep_failed_minute", "sweep_failed_hour"),
    *("source_hosts_minute", "source_hosts_hour", "source_failed_minute", "source_failed_hour"),
    *("target_flows_minute", "target_sources_minute", "target_sources_hour"),
    *("target_failed_minute", "target_failed_hour"),
)
SPRAY_MIN_HOSTS = 12  # Password guessing at so many hosts on one port has no one target.
_SPECIFIC_SPREAD_WEIGHT = 8  # A sweep or a port scan says more than a plain count, unless that is far wider.
_WITHIN = {"minute": "within 2 min", "hour": "within 2 h"}

Values = dict[str, float]


def scan(flow: ExampleFlow, values: Values) -> str:
    spreads = {
        ("sweep_hosts", f"hosts on {_service(flow)}"): _SPECIFIC_SPREAD_WEIGHT * values["sweep_hosts_hour"],
        ("pair_ports", f"ports on {flow.dst}"): _SPECIFIC_SPREAD_WEIGHT * values["pair_ports_hour"],
        ("source_hosts", "hosts"): values["source_hosts_hour"],
        ("target_sources", f"sources to {flow.dst}"): values["target_sources_hour"],
    }
    feature, counted = max(spreads, key=spreads.__getitem__)
    return _count(values, feature, counted)


def flood(flow: ExampleFlow, values: Values) -> str:
    if flow.src_packets <= values["target_flows_minute"]:
        return _count(values, "target_flows", f"flows to {flow.dst}")
    volume = f"{flow.src_packets:,} packets ({flow.src_bytes / 1e6:,.1f} MB)"
    return f"{volume} to {flow.dst} on {_service(flow)} in {flow.duration:,.0f} s, with {flow.dst_packets:,} back"


def distributed_flood(flow: ExampleFlow, values: Values) -> str:
    sources = values["target_sources_minute"]
    return _count(values, "target_flows", f"flows from {sources:,.0f} sources to {_service(flow)}")


def probing(flow: ExampleFlow, values: Values) -> str:
    return _count(values, "target_sources", "sources") + f"; the latest tried {_service(flow)}"


def guessing(flow: ExampleFlow, values: Values) -> str:
    if values["sweep_hosts_hour"] >= SPRAY_MIN_HOSTS:
        return _count(values, "sweep_hosts", f"hosts tried on {_service(flow)}")
    return repetition(flow, values)


def repetition(flow: ExampleFlow, values: Values) -> str:
    repeats = _count(values, "service_flows", f"flows to {flow.dst} on {_service(flow)}")
    steady = values["service_steady_hour"]
    same_size = values["service_same_size_hour"]
    return f"{repeats}, {steady:.0%} evenly spaced, {same_size:.0%} of one size"


def anomaly(flow: ExampleFlow, values: Values) -> str:
    return f"unlike known traffic: {repetition(flow, values)}"


def _service(flow: ExampleFlow) -> str:
    protocol = PROTOCOL_NAMES.get(flow.proto, f"protocol {flow.proto}")
    return f"{protocol} port {flow.dport}" if flow.proto in (TCP, UDP, SCTP) else protocol


def _count(values: Values, feature: str, counted: str) -> str:
    """Quotes the minute's window if it holds most of the hour's count, and otherwise the hour's."""
    span = "minute" if 2 * values[f"{feature}_minute"] > values.get(f"{feature}_hour", 0) else "hour"
    key = feature.partition("_")[0]
    failed = values.get(f"{key}_failed_{span}", values[f"{key}_failed_hour"])
    return f"{values[f'{feature}_{span}']:,.0f} {counted} {_WITHIN[span]}, {failed:.0%} unanswered or refused"
