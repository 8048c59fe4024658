"""Describes what labelled flows went to, and which behaviour of their host they stand for. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from edgeids_agent.detectors.device_kinds import DEVIATION
from edgeids_agent.incidents.history import IncidentRecord
from edgeids_agent.incidents.incident import Incident
from edgeids_agent.incidents.services import DomainOf, protocol_and_port_of
from edgeids_agent.incidents.snapshots import read_snapshot
from edgeids_agent.incidents.suppression import Behaviour
from edgeids_agent.learning.recent import RecentRows
from edgeids_models.features.per_flow import PORT_GROUPS
from edgeids_models.inference.corrections import ANOMALY, address_digests, domain_digest
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.protocol.messages import Scope
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import split_protocol_and_port

MAX_FEW = 4  # More ports or targets than this are "many", and the behaviour is taken to have any.
_OVER_PORTS = ("scan", "flood")  # The classes in which one behaviour can cover many ports,
_OVER_TARGETS = (*_OVER_PORTS, "brute-force", "command-and-control")  # and many targets.
_NAMED_BY_DOMAIN = "dns-tunnel"  # Its flows go to the resolver, which all the host's look-ups share.


def example_flows(record: IncidentRecord) -> list[ExampleFlow]:
    """One for each of the record's rows. If it has no rows, the incident's latest flow. A table has none."""
    if record.flows and all(record.flows):
        return [read_snapshot(snapshot)[0] for snapshot in record.flows]
    latest = record.incident.flow
    return [latest] * max(len(record.values), 1) if latest else []


def scopes_of_incident(incident: Incident, flows: Sequence[ExampleFlow], domain_of: DomainOf) -> list[Scope]:
    scopes = []
    for flow in flows:
        is_latest_target = incident.flow is not None and flow.dst == incident.flow.dst
        domain = incident.details.get("domain", "") if is_latest_target else ""
        if incident.class_name != _NAMED_BY_DOMAIN:
            domain = domain_of(addresses.pack(flow.src), addresses.pack(flow.dst)) or domain
        scope = Scope(
            protocol_and_port=protocol_and_port_of(flow),
            address=int(address_digests(addresses.column([flow.dst]))[0]),
            domain=domain_digest(domain),
            flagged_as=incident.class_name,
        )
        scopes.append(scope)
    ports = {scope.protocol_and_port for scope in scopes}
    many_targets = not incident.one_target or len({flow.dst for flow in flows}) > 1
    # A sweep of two or three ports stays quiet on those alone.
    many_ports = not incident.one_port and (len(ports) > MAX_FEW or not many_targets or incident.about_victim)
    if incident.class_name == "scan" and not many_ports:
        many_targets = True
    return [_with_spread(scope, many_targets and not incident.about_victim, many_ports) for scope in scopes]


def scopes_of_rows(recent: RecentRows, rows: np.ndarray, class_names: Sequence[str]) -> list[Scope]:
    """None at all if any row is from before destinations were kept."""
    services = recent.services(rows)
    if not services.protocol_and_port.all():
        return []
    everything = np.arange(len(rows))
    # An earlier model, which may have had more classes, gave some of the labels.
    classes = np.array(("", *class_names[1:], ""), object).take(recent["label"][rows], mode="clip")
    classes[recent["novel"][rows]] = ANOMALY
    columns = (services.protocol_and_port, services.addresses(everything), services.domains(everything), classes)
    scopes = [
        Scope(protocol_and_port=port, address=address, domain=domain, flagged_as=class_name)
        for port, address, domain, class_name in zip(*(column.tolist() for column in columns), strict=True)
    ]
    targets = defaultdict(set)
    ports = defaultdict(set)
    for scope in scopes:
        targets[scope.flagged_as, scope.protocol_and_port].add(scope.address)
        ports[scope.flagged_as, scope.address].add(scope.protocol_and_port)
    return [
        _with_spread(
            scope,
            many_targets=len(targets[scope.flagged_as, scope.protocol_and_port]) > MAX_FEW,
            many_ports=len(ports[scope.flagged_as, scope.address]) > MAX_FEW,
        )
        for scope in scopes
    ]


def _with_spread(scope: Scope, many_targets: bool, many_ports: bool) -> Scope:
    on_the_web = split_protocol_and_port(scope.protocol_and_port)[1] in PORT_GROUPS["port_web"]
    if scope.flagged_as == "command-and-control" and on_the_web:  # Unrelated servers share these ports.
        many_targets = False
    return replace(
        scope,
        many_targets=many_targets and scope.flagged_as in _OVER_TARGETS,
        many_ports=many_ports and scope.flagged_as in _OVER_PORTS,
    )


def behaviours_of(scopes: Sequence[Scope], about_victim: bool = False) -> Iterator[Behaviour]:
    """What a false-alarm label on these flows quiets on their host.

    A profile does not learn what was under an incident, so each would otherwise come back as a deviation.
    """
    for behaviour in _flagged_behaviours(scopes, about_victim):
        yield behaviour
        if not about_victim:
            yield behaviour._replace(class_name=DEVIATION.class_name)


def _flagged_behaviours(scopes: Sequence[Scope], about_victim: bool) -> Iterator[Behaviour]:
    for scope in filter(lambda scope: scope.flagged_as, scopes):
        behaviour = Behaviour(scope.flagged_as, about_victim, None if scope.many_ports else scope.protocol_and_port)
        if scope.many_targets:
            yield behaviour
            continue
        if scope.domain:
            yield behaviour._replace(destination=scope.domain)
        if not (scope.domain and scope.flagged_as == _NAMED_BY_DOMAIN):
            yield behaviour._replace(destination=scope.address)
