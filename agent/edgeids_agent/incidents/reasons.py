"""Says in numbers why a flow was flagged, from the windows as they stood at that flow."""

from edgeids_agent.incidents import evidence
from edgeids_agent.incidents.deltas import Example
from edgeids_streams.records.flows import PROTOCOL_NAMES, SCTP, TCP, UDP

_WITHIN = {"minute": "within 2 min", "hour": "within 2 h"}


def reason(kind: int, flow: Example, value: dict[str, float]) -> str:
    protocol = PROTOCOL_NAMES.get(flow.proto, f"protocol {flow.proto}")
    door = f"{protocol} port {flow.dport}" if flow.proto in (TCP, UDP, SCTP) else protocol

    def counted(name: str, what: str, failed: str) -> str:
        span = "minute" if 2 * value[f"{name}_minute"] > value.get(f"{name}_hour", 0) else "hour"
        share = value.get(f"{failed}_failed_{span}", value[f"{failed}_failed_hour"])
        return f"{value[f'{name}_{span}']:,.0f} {what} {_WITHIN[span]}, {share:.0%} unanswered or refused"

    if kind == evidence.DISTRIBUTED:
        sources = f"flows from {value['target_sources_minute']:,.0f} sources to {door}"
        return counted("target_flows", sources, "target")
    if kind == evidence.PROBING:
        return counted("target_sources", "sources", "target") + f"; the latest tried {door}"
    if kind == evidence.SCAN:
        spreads = {  # The first two say more, so they win unless another is far wider.
            ("sweep_hosts", f"hosts on {door}", "sweep"): 8 * value["sweep_hosts_hour"],
            ("pair_ports", f"ports on {flow.dst}", "pair"): 8 * value["pair_ports_hour"],
            ("source_hosts", "hosts", "source"): value["source_hosts_hour"],
            ("target_sources", f"sources to {flow.dst}", "target"): value["target_sources_hour"],
        }
        return counted(*max(spreads, key=spreads.__getitem__))
    if kind == evidence.FLOOD and flow.src_packets > value["target_flows_minute"]:
        volume = f"{flow.src_packets:,} packets ({flow.src_bytes / 1e6:,.1f} MB)"
        return f"{volume} to {flow.dst} on {door} in {flow.duration:,.0f} s, with {flow.dst_packets:,} back"
    if kind == evidence.FLOOD:
        return counted("target_flows", f"flows to {flow.dst}", "target")
    if kind == evidence.BRUTE_FORCE and value["sweep_hosts_hour"] >= evidence.SPRAYED:
        return counted("sweep_hosts", f"hosts tried on {door}", "sweep")
    repeats = counted("service_flows", f"flows to {flow.dst} on {door}", "service")
    habits = f"{value['service_steady_hour']:.0%} evenly spaced, {value['service_same_size_hour']:.0%} of one size"
    return f"{'unlike known traffic: ' * (kind == evidence.ANOMALY)}{repeats}, {habits}"
