"""Finds a host that calls home: by the rhythm and sizes of its connections to one service, and by who that is."""

import math
from itertools import repeat

import numpy as np
from cachetools import LRUCache

from edgeids_agent.detectors import beacon_history
from edgeids_agent.detectors.beacon_history import Checkpoints, Conversations, Sightings
from edgeids_agent.detectors.companion import CompanionDetector, Host, spell_seconds
from edgeids_agent.detectors.flow_kinds import COMMAND_AND_CONTROL, HOUR
from edgeids_agent.detectors.interface import BatchResult, Detected, DetectorContext
from edgeids_agent.devices.device import SETTLED, Device
from edgeids_agent.incidents.findings import Finding, ScoredRows
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.incidents.kinds import Kind, register
from edgeids_agent.incidents.services import protocol_and_port_of
from edgeids_agent.incidents.snapshots import example_flows
from edgeids_agent.state.checkpoint import SavedState
from edgeids_models import companions
from edgeids_models.features import beacons
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.alert import ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.domains import registered_domain
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.hash_table import address_key
from edgeids_streams.records.names import Names
from edgeids_streams.records.ports import WEB_PORTS

BEACON = register(
    Kind(
        signature_id=9100030,
        name="beacon",
        class_name="command-and-control",
        category="Malware Command and Control Activity Detected",
        technique="T1071",
        quiet_seconds=12 * HOUR,  # Longer than a slow beacon sleeps.
    )
)
CONFIDENT = 0.8  # From the model's threshold up to this, a beacon is only a notice.
MIN_RHYTHM_SECONDS = 40  # A script's loop, or a page's burst, is over sooner.
MAX_CLIENTS_WITH_NAMES = 4096
_V4_NETWORK_BYTES = 15
_V6_NETWORK_BYTES = 6
_ANY_LOOKUP = b"lookup"
_ANY_SERVER_NAME = b"server name"


class BeaconDetector(CompanionDetector):
    takes = (Flows, Names)
    companion = companions.BEACONS

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._conversations = Conversations()
        # When each client's first look-up was seen, and each gateway's first look-up and first server name.
        self._first_names: LRUCache[Host, float] = LRUCache(MAX_CLIENTS_WITH_NAMES)

    def detect(self, batch: Flows | Names, earlier: BatchResult, clock_ms: int) -> Detected:
        gateway = earlier.gateway
        if isinstance(batch, Names):
            self._note_names(batch, gateway)
            return Detected()
        usage = self.context.devices.site(gateway).usage
        assert usage is not None
        watched = beacon_history.is_watched(batch, usage)
        if not watched.any():
            return Detected()
        flows = batch[watched]
        table = self._conversations
        due, last = table.add(flows, gateway)
        # A score counts, now or as the first of two, only after this long. Most come in a page's first burst.
        age = flows.start[due.row] - table["first_start"][due.conversation]
        due = due[due.is_held | (np.abs(age) >= MIN_RHYTHM_SECONDS / 4)]
        findings, scored = self._score(due, flows[due.row], gateway, clock_ms) if len(due) else ([], None)
        follow_ups = self._follow_ups(last, flows, clock_ms)
        table.trim()
        return Detected([*findings, *follow_ups], scored)

    def _score(self, due: Checkpoints, latest: Flows, gateway: str, clock_ms: int) -> Detected:
        context = self._context(due, latest, gateway)
        scored = self.score(gateway, beacons.describe(due.latest, context), latest)
        confirmed = self._confirmed(due, scored)
        openings = (self._opening(due, scored, row, score, context.names[row], clock_ms) for row, score in confirmed)
        return Detected(list(filter(None, openings)), scored)

    def _note_names(self, names: Names, gateway: str) -> None:
        firsts = {lookup.client: lookup.time for lookup in reversed(names.lookups)}
        if names.lookups:
            firsts[_ANY_LOOKUP] = names.lookups[0].time
        if names.server_names:
            firsts[_ANY_SERVER_NAME] = names.server_names[0].time
        for client, time in firsts.items():
            self._first_names.setdefault((gateway, client), time)

    def _context(self, due: Checkpoints, latest: Flows, gateway: str) -> beacons.Context:
        site = self.context.devices.site(gateway)
        table = self._conversations
        clients = addresses.packed(latest.src)
        servers = addresses.packed(latest.dst)
        devices = list(map(site.device_at, clients))
        current_names = [
            device.name_for(server) if device else "" for device, server in zip(devices, servers, strict=True)
        ]
        names = list(map(table.remember_name, table.keys[due.conversation].tolist(), current_names))
        beside_named = [
            not name and _knows_neighbour(device, server)
            for name, device, server in zip(names, devices, servers, strict=True)
        ]
        named_or_bare = zip(current_names, addresses.texts(latest.dst), strict=True)
        users = site.devices_using([registered_domain(name) if name else address for name, address in named_or_bare])
        # Laptops and phones have no profile of their destinations, so their conversations are counted instead.
        if not users.all():
            users[users == 0] = table.clients_of(due.conversation[users == 0])
        # A missing name says nothing about a host whose names are not kept, or once names have stopped arriving.
        keeps_names = np.array([device is not None for device in devices])
        keeps_names &= not site.profiles.names_have_lapsed
        first_lookups = np.array([self._first_names.get((gateway, client), math.inf) for client in clients])
        first_server_name = self._first_names.get((gateway, _ANY_SERVER_NAME), math.inf)
        names_since = min(first_server_name, self._first_names.get((gateway, _ANY_LOOKUP), math.inf))
        first_starts = table["first_start"][due.conversation]
        to_local = self.context.local.holds(latest.dst)
        return beacons.Context(
            connections=due.connections,
            age=latest.start - first_starts,
            port=latest.dport,
            outside=~to_local,
            same_range=to_local & beacon_history.in_same_range(latest),
            clients=users,
            sees_lookups=keeps_names & (first_lookups <= latest.end),
            sees_server_names=keeps_names & (first_server_name <= latest.end),
            beside_named=np.array(beside_named) & ~to_local,
            lead_seconds=np.maximum(first_starts - names_since, 0) * keeps_names,
            held_packets=(latest.src_packets + latest.dst_packets) * due.is_held,
            names=names,
        )

    def _confirmed(self, due: Checkpoints, scored: ScoredRows) -> list[tuple[int, float]]:
        """The rows that are flagged, with their scores. A rhythm must hold at two checkpoints in a row."""
        table = self._conversations
        threshold = scored.scorer.manifest.threshold
        lasting = scored.features["period"] * scored.features["connections"] >= MIN_RHYTHM_SECONDS
        sets_score = ~due.is_held | (table["connections"][due.conversation, 0] < beacons.CHECKPOINTS[0])
        scores = dict(zip(due.conversation.tolist(), table.scores[due.conversation].tolist(), strict=True))
        columns = [column.tolist() for column in (due.conversation, scored.verdicts.score, due.is_held, sets_score)]
        confirmed = []
        cleared = []
        for row, (conversation, score, is_held, sets) in enumerate(zip(*columns, strict=True)):
            previous = score if is_held else scores[conversation]
            if sets:
                scores[conversation] = score
            if min(score, previous) >= threshold and (is_held or lasting[row]):
                confirmed.append((row, min(score, previous)))
            elif max(score, scores[conversation], previous) < threshold:
                cleared.append(conversation)
        table.scores[list(scores)] = list(scores.values())
        table.incident_keys[cleared] = 0
        return confirmed

    def _opening(
        self, due: Checkpoints, scored: ScoredRows, row: int, score: float, name: str | None, clock_ms: int
    ) -> Finding | None:
        assert scored.flows is not None
        (flow,) = example_flows(scored.flows[row : row + 1])
        severity = self._severity(scored.gateway, flow, score)
        if severity is None or self._flow_model_has_it(scored.gateway, flow, severity):
            return None
        domain = registered_domain(name) if name else ""
        # A bot's fallback servers share its port. On the web's ports, unrelated traffic does too.
        destination = (domain or flow.dst) if flow.dport in WEB_PORTS else ""
        conversation = int(due.conversation[row])
        connections = int(due.connections[row])
        key = incident_key(scored.gateway, BEACON, flow.src, flow.dport, destination)
        self._conversations.incident_keys[conversation] = key
        scored.behaviour[row] = key
        finding = self._finding(conversation, connections, flow, clock_ms)
        finding.score_sum = score * finding.count
        finding.severity = severity
        finding.reason = _reason(flow, connections, name, scored.features.take(slice(row, row + 1)))
        finding.details = {"domain": domain} if domain else {}
        finding.scored = scored
        finding.rows = np.array([row])
        return finding

    def _follow_ups(self, last: Sightings, flows: Flows, clock_ms: int) -> list[Finding]:
        """A finding for each flagged conversation, from its last row in the batch."""
        places = np.flatnonzero(self._conversations.incident_keys[last.conversation])
        if not len(places):
            return []
        flagged = last[places[last.row[places].argsort()]]
        columns = (flagged.conversation.tolist(), flagged.connections.tolist(), example_flows(flows[flagged.row]))
        findings = [self._finding(*values, clock_ms) for values in zip(*columns, strict=True)]
        for finding in findings:
            finding.may_open = False
        return findings

    def _finding(self, conversation: int, connections: int, flow: ExampleFlow, clock_ms: int) -> Finding:
        """Counts the connections up to this one that no finding has counted yet."""
        table = self._conversations
        count = max(connections - int(table.reported[conversation]), 0)
        table.reported[conversation] += count
        return Finding(
            kind=BEACON,
            key=int(table.incident_keys[conversation]),
            start=flow.start,
            end=flow.start + flow.duration,
            clock_ms=clock_ms,
            flow=flow,
            count=count,
            score_sum=float(table.scores[conversation]) * count,
            handshake=True,
            target=int(address_key("", addresses.column([flow.dst]))[0]),
            protocol_and_port=protocol_and_port_of(flow),
        )

    def _severity(self, gateway: str, flow: ExampleFlow, score: float) -> Severity | None:
        """A settled device gets no notice: either this is its habit, or a deviation already says more."""
        site = self.context.devices.site(gateway)
        client = addresses.pack(flow.src)
        if score >= CONFIDENT:
            is_new = site.standing(client, addresses.pack(flow.dst), flow.proto, flow.dport) == "new"
            return Severity.HIGH if is_new else Severity.MEDIUM
        device = site.device_at(client)
        return None if device and site.status(device) == SETTLED else Severity.LOW

    def _flow_model_has_it(self, gateway: str, flow: ExampleFlow, severity: Severity) -> bool:
        return any(
            incident.kind_number == COMMAND_AND_CONTROL.number
            and incident.flow is not None
            and (incident.gateway, incident.host) == (gateway, flow.src)
            and (incident.flow.dst, incident.flow.dport) == (flow.dst, flow.dport)
            and incident.first_seen <= flow.start
            and incident.severity <= severity
            for incident in self.context.tracker.open.values()
        )

    def forget(self, gateway: str, address: str) -> None:
        self._conversations.forget(gateway, address)

    def save(self) -> SavedState:
        values = {"conversation_names": self._conversations.names, "first_names": list(self._first_names.items())}
        return SavedState({"conversations": self._conversations.save()}, values)

    def restore(self, state: SavedState) -> None:
        self._conversations.restore(state.tables.get("conversations", {}))
        self._conversations.names = state.value("conversation_names", dict[int, str], {})
        self._first_names.update(state.value("first_names", list[tuple[Host, float]], []))


def _knows_neighbour(device: Device | None, server: bytes) -> bool:
    """Whether it has looked up an address in the server's /24, or for IPv6 its /48."""
    if device is None or not device.looked_up:
        return False
    network = server[:_V4_NETWORK_BYTES] if server.startswith(addresses.V4_PREFIX) else server[:_V6_NETWORK_BYTES]
    return any(map(bytes.startswith, device.looked_up, repeat(network)))


def _reason(flow: ExampleFlow, connections: int, name: str | None, features: Features) -> str:
    values = dict(zip(features.names, features.values[:, 0].tolist(), strict=True))
    server = f"{name} ({flow.dst})" if name else flow.dst
    if values["held_seconds"]:
        reason = (
            f"one connection to {server} on TCP port {flow.dport}, held for {spell_seconds(flow.duration)}, "
            f"with a packet every {spell_seconds(values['held_packet_gap'])}"
        )
    else:
        reason = (
            f"{connections:,} connections to {server} on TCP port {flow.dport}, about "
            f"{spell_seconds(values['period'])} apart, {values['near_share']:.0%} evenly spaced, "
            f"{values['sent_same_share']:.0%} of one size"
        )
    if not name and values["sees_lookups"] and values["outside"]:
        reason += "; it was not seen to look that address up"
    return reason
