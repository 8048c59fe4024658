"""Says in numbers what an incident's host did, from its first flow to its latest.

A count is exact unless it begins with "about" or "at least".
"""

import ipaddress
from collections.abc import Sequence

from edgeids_agent.devices.descriptions import duration_text
from edgeids_agent.incidents.summary import Summary, Tally, port_key
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import PORT_PROTOCOLS, PROTOCOL_NAMES, split_protocol_and_port

# The window features that a snapshot holds. Snapshots are stored, so names are only ever added at the end.
QUOTED_FEATURES = ("service_flows_hour", "service_steady_hour", "service_same_size_hour")
SPRAY_MIN_HOSTS = 12  # Password guessing at so many hosts on one port has no one target.
MAX_LISTED = 3
WINDOW_SECONDS = 3600  # An hour window holds at least so much of the past.
BULK_PACKETS_PER_FLOW = 10
_NETWORK_PREFIXES = {4: (24, 16), 6: (64, 48)}


def scan(summary: Summary, seconds: float) -> str:
    hosts = _hosts(summary, seconds)
    ports = _distinct(
        summary.ports, summary.window_ports, _windows_are_exact(summary, summary.peers, seconds), summary.flows
    )
    few_hosts = len(summary.peers.counts) <= MAX_LISTED
    few_ports = len(summary.ports.counts) <= MAX_LISTED
    if few_hosts and few_ports and max(summary.window_hosts, summary.window_ports) <= MAX_LISTED:
        spread = _flows_to_targets(summary, seconds)
    elif few_hosts and (not few_ports or summary.window_ports > summary.window_hosts):
        spread = f"{ports} ports on {_listed(_peers(summary))}"
    elif few_hosts and not summary.owns_windows:
        # The summary lacks the flows that led up to it, and the window holds earlier ones as well.
        flows = f"at least {summary.flows + summary.earlier_flows:,} flows"
        spread = f"{flows} to some of the {summary.window_hosts:,} hosts that it lately tried on {_services(summary)},"
    elif few_ports:
        spread = f"{hosts} on {_services(summary)}"
    else:
        spread = f"{hosts} and {ports} ports"
    return f"{spread} {_span_and_failures(summary, seconds)}"


def flood(summary: Summary, seconds: float) -> str:
    if summary.packets < BULK_PACKETS_PER_FLOW * summary.flows:
        return f"{_flows_to_targets(summary, seconds)} {_span_and_failures(summary, seconds)}"
    targets = _listed(_peers(summary))
    return f"{_volume(summary)} to {targets} on {_services(summary)} {_span_and_failures(summary, seconds)}"


def distributed_flood(summary: Summary, seconds: float) -> str:
    is_bulk = summary.packets >= BULK_PACKETS_PER_FLOW * summary.flows
    amount = _volume(summary) if is_bulk else f"at least {summary.flows + summary.earlier_flows:,} flows"
    return f"{amount} from {_sources(summary)} to {_services(summary)} {_span_and_failures(summary, seconds)}"


def background(summary: Summary, seconds: float) -> str:
    flows = summary.flows + summary.earlier_flows
    amount = f"at least {flows:,} flows from {_sources(summary)}"
    return f"{amount} to {_services(summary)} {_span_and_failures(summary, seconds)}"


def guessing(summary: Summary, seconds: float) -> str:
    if summary.window_hosts >= SPRAY_MIN_HOSTS and max(summary.peers.counts.values()) < SPRAY_MIN_HOSTS:
        return f"{_hosts(summary, seconds)} tried on {_services(summary)} {_span_and_failures(summary, seconds)}"
    return repetition(summary, seconds)


def repetition(summary: Summary, seconds: float) -> str:
    _, (_, steady, same_size) = summary.read_example()
    rhythm = f"lately {steady:.0%} evenly spaced and {same_size:.0%} of one size"
    return f"{_flows_to_targets(summary, seconds)} {_span_and_failures(summary, seconds)}, {rhythm}"


def anomaly(summary: Summary, seconds: float) -> str:
    return f"unlike known traffic: {repetition(summary, seconds)}"


def _windows_are_exact(summary: Summary, fixed: Tally, seconds: float) -> bool:
    """Whether a window's count is the incident's. `fixed` is the part of the window's key that must not vary."""
    return summary.owns_windows and len(fixed.counts) == 1 and seconds < WINDOW_SECONDS


def _distinct(tally: Tally, in_window: int = 0, window_is_exact: bool = False, flows: int = 0) -> str:
    count, is_exact = tally.distinct()
    # A window that has lost keys to eviction holds fewer than the flagged flows can account for.
    if window_is_exact and in_window >= (count if is_exact else flows):
        return f"{in_window:,}"
    if is_exact:
        return f"at least {max(count, in_window):,}"
    return f"about {int(float(f'{max(count, in_window):.2g}')):,}"


def _hosts(summary: Summary, seconds: float) -> str:
    in_window = summary.window_hosts if summary.owns_windows else 0
    count = _distinct(summary.peers, in_window, _windows_are_exact(summary, summary.ports, seconds), summary.flows)
    network = _common_network(summary.peers.known_values()) if len(summary.peers.counts) > MAX_LISTED else ""
    return f"{count} hosts in {network}" if network else f"{count} hosts"


def _common_network(packed: list[bytes]) -> str:
    address = ipaddress.ip_address(addresses.unpack(packed[0]))
    differing_bits = (int.from_bytes(min(packed), "big") ^ int.from_bytes(max(packed), "big")).bit_length()
    shared_bits = address.max_prefixlen - differing_bits
    for prefix in _NETWORK_PREFIXES[address.version]:
        if shared_bits >= prefix:
            return str(ipaddress.ip_network((address, prefix), strict=False))
    return ""


def _flows_to_targets(summary: Summary, seconds: float) -> str:
    flow, (in_window, *_) = summary.read_example()
    counts = {addresses.unpack(peer): max(count, 1) for peer, count in summary.peers.counts.items()}
    flagged = counts.pop(flow.dst, 1) + (0 if counts else summary.earlier_flows)
    if _windows_are_exact(summary, summary.ports, seconds) and in_window >= flagged:
        main = f"{in_window:,.0f}"
    else:
        main = f"at least {max(flagged, int(in_window) if summary.owns_windows else 0):,}"
    parts = [f"{main} flows to {flow.dst}"]
    if len(counts) < MAX_LISTED:
        parts += [f"at least {counts[peer]:,} to {peer}" for peer in sorted(counts, key=counts.__getitem__)[::-1]]
    else:
        parts.append(f"more to other hosts ({_distinct(summary.peers)} in all)")
    return f"{_listed(parts)} on {_services(summary)}"


def _sources(summary: Summary) -> str:
    return _peers(summary)[0] if len(summary.peers.counts) == 1 else f"{_distinct(summary.peers)} sources"


def _volume(summary: Summary) -> str:
    return f"at least {summary.packets:,} packets ({summary.size_bytes / 1e6:,.1f} MB)"


def _peers(summary: Summary) -> list[str]:
    listed = [addresses.unpack(peer) for peer in summary.peers.commonest(MAX_LISTED)]
    return listed if len(summary.peers.counts) <= MAX_LISTED else [*listed, "others"]


def _services(summary: Summary) -> str:
    listed = _listed([_service(port_key(value)) for value in summary.ports.commonest(MAX_LISTED)])
    if len(summary.ports.counts) <= MAX_LISTED:
        return listed
    ports = f"{_distinct(summary.ports)} ports"
    return f"{ports} (most often {listed})" if max(summary.ports.counts.values()) >= SPRAY_MIN_HOSTS else ports


def _service(key: int) -> str:
    number, port = split_protocol_and_port(key)
    protocol = PROTOCOL_NAMES.get(number, f"protocol {number}")
    return f"{protocol} port {port}" if number in PORT_PROTOCOLS else protocol


def _listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def _span_and_failures(summary: Summary, seconds: float) -> str:
    return f"in {duration_text(max(seconds, 1))}, {summary.failed / summary.reports:.0%} unanswered or refused"
