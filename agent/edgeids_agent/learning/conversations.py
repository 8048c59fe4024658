"""Chooses which of a host's conversations a report of a missed attack is about. No I/O."""

import ipaddress
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgeids_agent.devices.site import Site
from edgeids_agent.learning.recent import RecentRows
from edgeids_models.features.per_flow import PORT_GROUPS
from edgeids_streams.protocol.messages import Conversation, Label
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import split_protocol_and_port
from edgeids_streams.records.hash_table import address_key, mix

MIN_DEVICES_OF_A_COMMON_SERVICE = 3
LATE_START_SECONDS = 600  # A conversation that began so long after its host's first is new for that host.
MIN_FLOWS_OF_A_WORKING_SERVICE = 5
MAX_NAMED_IN_A_REFUSAL = 4
_INFRASTRUCTURE_PORTS = {*PORT_GROUPS["port_dns"], *PORT_GROUPS["port_time"], *PORT_GROUPS["port_discovery"]}


@dataclass(kw_only=True)
class HostConversation:
    """A host's flows to one destination and port. `rows` are those in the label's time range."""

    rows: np.ndarray
    destination: str
    name: str
    protocol_and_port: int
    first_seen: float
    other_devices: int
    is_habit: bool
    is_local: bool
    to_group: bool
    always_answered: bool
    left_out: str = ""  # Why, if it is.

    @property
    def port(self) -> int:
        return split_protocol_and_port(self.protocol_and_port)[1]

    def summary(self) -> Conversation:
        return Conversation(
            destination=self.destination,
            domain=self.name[-256:],
            protocol_and_port=self.protocol_and_port,
            flows=len(self.rows),
            chosen=not self.left_out,
            reason=self.left_out,
        )


Test = Callable[[HostConversation], bool]


def conversations_of(recent: RecentRows, site: Site, gateway: str, host: str, label: Label) -> list[HostConversation]:
    """Those with flows in the label's time range, busiest first."""
    own_rows = recent.of_host(gateway, host)
    if not len(own_rows):
        return []
    service_keys = mix(address_key("", recent["dst"]), recent["protocol_and_port"])
    others = recent.at_gateway(gateway) & ~recent.from_hosts([host])
    client = addresses.pack(host)
    found = []
    for key in np.unique(service_keys[own_rows]):
        all_rows = own_rows[service_keys[own_rows] == key]
        ends = recent["end"][all_rows]
        rows = all_rows[((label.since or -math.inf) <= ends) & (ends <= (label.until or math.inf))]
        if not len(rows):
            continue
        server = recent["dst"][rows[0]].tobytes()
        protocol_and_port = int(recent["protocol_and_port"][rows[0]])
        features = recent.features(rows)
        conversation = HostConversation(
            rows=rows,
            destination=addresses.unpack(server),
            name=site.name_for(client, server),
            protocol_and_port=protocol_and_port,
            first_seen=float(ends[0]),
            other_devices=len(set(addresses.packed(recent["src"][others & (service_keys == key)]))),
            is_habit=site.standing(client, server, *split_protocol_and_port(protocol_and_port)) == "habit",
            is_local=bool(features["same_network"].all()),
            to_group=bool(features["to_group"].any()),
            always_answered=not (features["unanswered"].any() or features["refused"].any()),
        )
        found.append(conversation)
    return sorted(found, key=lambda conversation: -len(conversation.rows))


def leave_out_unnamed(conversations: Sequence[HostConversation], label: Label) -> None:
    """Applies the label's destination and port."""
    if label.port is not None:
        _leave_out(conversations, lambda conversation: conversation.port != label.port, "another port")
    if destination := label.to:
        _leave_out(
            conversations, lambda it: not is_destination(destination, it.destination, it.name), "another destination"
        )


def is_destination(wanted: str, address: str, name: str) -> bool:
    """`wanted` is a network or a domain."""
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(wanted, strict=False)
    except ValueError:
        return f".{name}".endswith(f".{wanted}")


def leave_out_usual(conversations: Sequence[HostConversation], label: Label, host_first_seen: float) -> str | None:
    """Leaves out what the host normally does. If that does not show which is the attack, it gives the reason."""
    has_habits = any(conversation.is_habit for conversation in conversations)
    _leave_out(conversations, lambda conversation: conversation.is_habit, "one of its habits")
    _leave_out(conversations, _is_infrastructure, "names, time or discovery")
    if label.label == "scan":
        _narrow(conversations, _is_working_service, "a service that it uses regularly")
    elif not has_habits:
        _guess_habits(conversations, label, host_first_seen)
    chosen = _chosen(conversations)
    if not chosen:
        return "the host did nothing outside its habits in that time; name the attack's flows with --to or --port"
    if has_habits or label.label == "scan" or len({_behaviour_of(conversation, label) for conversation in chosen}) == 1:
        return None
    named = ", ".join(f"{it.destination} on {it.summary().service}" for it in chosen[:MAX_NAMED_IN_A_REFUSAL])
    _leave_out(conversations, lambda _: True, "it may be a habit")
    return f"the host's habits are not known yet, so choose with --to or --port; it used {named}"


def _guess_habits(conversations: Sequence[HostConversation], label: Label, host_first_seen: float) -> None:
    """For a host that has no settled profile, from the strongest sign to the weakest."""
    signs: list[tuple[Test, str]] = [
        (lambda it: it.other_devices >= MIN_DEVICES_OF_A_COMMON_SERVICE, "other devices use it too"),
        (lambda it: it.first_seen < (label.since or -math.inf), "it began before that time"),
        (lambda it: it.first_seen - host_first_seen < LATE_START_SECONDS, "it was there from the start"),
    ]
    if label.label == "command-and-control":
        signs.append((lambda it: it.port in PORT_GROUPS["port_messaging"], "a usual protocol of devices"))
        signs.append((lambda it: it.is_local, "it stays inside the network"))
    for is_usual, reason in signs:
        _narrow(conversations, is_usual, reason)


def _is_infrastructure(conversation: HostConversation) -> bool:
    return conversation.to_group or conversation.port in _INFRASTRUCTURE_PORTS


def _is_working_service(conversation: HostConversation) -> bool:
    return conversation.always_answered and len(conversation.rows) >= MIN_FLOWS_OF_A_WORKING_SERVICE


def _behaviour_of(conversation: HostConversation, label: Label) -> object:
    """A bot's servers share a port, as do a spray's targets, but unrelated traffic shares the web's ports."""
    if label.label == "flood":
        return conversation.destination
    if label.label == "command-and-control" and conversation.port in PORT_GROUPS["port_web"]:
        return conversation.name or conversation.destination
    return conversation.protocol_and_port


def _chosen(conversations: Sequence[HostConversation]) -> list[HostConversation]:
    return [conversation for conversation in conversations if not conversation.left_out]


def _leave_out(conversations: Sequence[HostConversation], test: Test, reason: str) -> None:
    for conversation in filter(test, _chosen(conversations)):
        conversation.left_out = reason


def _narrow(conversations: Sequence[HostConversation], test: Test, reason: str) -> None:
    """A sign that fits every conversation tells none apart."""
    if not all(map(test, _chosen(conversations))):
        _leave_out(conversations, test, reason)
