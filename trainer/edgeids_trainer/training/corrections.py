"""A label with the rows that its agent answered, and how far beyond its own device it reaches. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from edgeids_models.features.matrix import Features
from edgeids_models.features.per_flow import PORT_GROUPS
from edgeids_models.features.registry import PORT_CODE
from edgeids_models.inference.corrections import ANOMALY, LIMITED_FEATURES, Entry, domain_digest
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.messages import MAIN_MODEL, RIGHT, FeatureRows, Scope
from edgeids_streams.records.flows import BENIGN, split_protocol_and_port

REPLAYED = "replayed"  # In place of a label, on rows from a replayed data set, which no operator signed.
SCAN = "scan"
FLOOD = "flood"
BRUTE_FORCE = "brute-force"
COMMAND_AND_CONTROL = "command-and-control"
DNS_TUNNEL = "dns-tunnel"

MAX_ENTRIES_PER_LABEL = 32
# How many times larger or smaller than the labelled flows another may be, and still be the same behaviour.
BENIGN_MARGIN = 4
ATTACK_MARGIN = 2
_RATE_ALLOWANCE = 10  # Flows a minute, so that a slow habit may burst.
# In rows that come with no scope, these counts mark a scan, spray or flood.
_WIDE_BEHAVIOUR = {"sweep_hosts_hour": 12, "pair_ports_hour": 12, "service_flows_minute": 500}
# Unrelated devices all use these, so a beacon on one of them is learnt for its own server only.
_SHARED_PORTS = {port for group in ("dns", "time", "web", "messaging") for port in PORT_GROUPS[f"port_{group}"]}


@dataclass(frozen=True, eq=False)
class Correction:
    id: str
    label: str
    rows: FeatureRows
    scopes: Sequence[Scope] = ()
    agent: str = ""
    ordinary: FeatureRows = field(default_factory=FeatureRows)
    everywhere: bool = False
    narrow: bool = False  # A network that learnt it was refused, so it holds for its own service only.

    @cached_property
    def features(self) -> Features:
        return Features.of_message(self.rows).with_defaults()

    @cached_property
    def other_conversations(self) -> Features:
        return Features.of_message(self.ordinary).with_defaults()

    @property
    def has_flow_rows(self) -> bool:
        is_main = self.rows.model == MAIN_MODEL and bool(self.rows.values)
        return is_main and {*LIMITED_FEATURES, *PORT_CODE} <= set(self.rows.names)

    @cached_property
    def reach(self) -> "Reach":
        return _false_alarm_reach(self) if self.label == BENIGN else _attack_reach(self)


@dataclass(frozen=True)
class Reach:
    """What a correction changes in the group's model: `entries` for single services, and perhaps a network."""

    text: str
    entries: Sequence[Entry] = ()
    trains_network: bool = False

    @property
    def changes_model(self) -> bool:
        return bool(self.entries) or self.trains_network


_OWN_DEVICE = "It quiets this behaviour on this device"
_OWN_DEVICE_ONLY = Reach(f"{_OWN_DEVICE}, and changes no other device's verdicts.")
_NEEDS_EVERYWHERE = Reach(f"{_OWN_DEVICE} only. A scan, spray or flood carries over to others only with --everywhere.")


def false_alarm_reach(alert: Alert) -> Reach:
    """What a false-alarm label on this alert would reach. Only its text is of use: it names no real service."""
    scope = Scope(
        protocol_and_port=0,
        address=1,
        domain=domain_digest(alert.domain),
        flagged_as=alert.class_name,
        many_targets=not alert.one_target,
        many_ports=not alert.one_port,
    )
    return Correction("", BENIGN, FeatureRows(), [scope]).reach


def _false_alarm_reach(correction: Correction) -> Reach:
    if not correction.scopes:
        return _unscoped_false_alarm_reach(correction)
    rows_of_entry = defaultdict(list)
    for row, scope in enumerate(correction.scopes):
        if entry := _benign_entry(correction, scope):
            rows_of_entry[_identity(entry)].append((row, entry))
    entries = [
        _limited(pairs[0][1], correction, [row for row, _ in pairs])
        for pairs in list(rows_of_entry.values())[:MAX_ENTRIES_PER_LABEL]
    ]
    if correction.everywhere and correction.rows.model != MAIN_MODEL and not correction.narrow:
        text = f"{_OWN_DEVICE}, and the {correction.rows.model} model learns it for every device and destination."
        return Reach(text, entries, trains_network=True)
    if not entries:
        could_reach_others = not correction.everywhere and any(map(_is_wide, correction.scopes))
        return _NEEDS_EVERYWHERE if could_reach_others else _OWN_DEVICE_ONLY
    if any(entry.protocol_and_port is None for entry in entries):
        towards = "towards the same host, on any port"
    elif all(entry.address or entry.domain for entry in entries):
        towards = "towards the same destination and port"
    else:
        towards = "on the same port, towards any destination"
    return Reach(f"{_OWN_DEVICE}, and the same behaviour on every other device {towards}.", entries)


def _unscoped_false_alarm_reach(correction: Correction) -> Reach:
    """A table has no services, and an agent from before scopes names none. Only the network can learn these."""
    if not correction.rows.values:
        return _OWN_DEVICE_ONLY
    if not correction.has_flow_rows:
        return Reach("The group's model learns that rows like these are harmless.", trains_network=True)
    wide = any(np.median(correction.features[name]) >= count for name, count in _WIDE_BEHAVIOUR.items())
    if wide and not correction.everywhere:
        return _NEEDS_EVERYWHERE
    text = f"{_OWN_DEVICE}. Its agent is too old to name the destination, so the model learns it for the whole port."
    return Reach(text, trains_network=True)


def _is_wide(scope: Scope) -> bool:
    return scope.flagged_as in (SCAN, FLOOD) or (scope.flagged_as == BRUTE_FORCE and scope.many_targets)


def _benign_entry(correction: Correction, scope: Scope) -> Entry | None:
    entry = Entry(label_id=correction.id, verdict=BENIGN, flagged_as=scope.flagged_as)
    port = scope.protocol_and_port
    if scope.flagged_as == DNS_TUNNEL:  # Its address is the resolver's, which every name shares.
        return replace(entry, protocol_and_port=port, domain=scope.domain) if scope.domain else None
    is_flow_verdict = correction.has_flow_rows and bool(scope.flagged_as)  # Perhaps of a site's own class.
    if not is_flow_verdict and scope.flagged_as not in (SCAN, FLOOD, BRUTE_FORCE, COMMAND_AND_CONTROL, ANOMALY):
        return None  # It is a fact about one device, such as a deviation, and no model's verdict.
    # Only a flow's rows give limits, and with none an entry for a whole port would excuse everything on it.
    if not (correction.everywhere and correction.has_flow_rows):
        if _is_wide(scope):
            return None
        return replace(entry, protocol_and_port=port, address=scope.address, domain=scope.domain)
    if scope.many_ports and not scope.many_targets:
        return replace(entry, address=scope.address)
    return replace(entry, protocol_and_port=port)


def _attack_reach(correction: Correction) -> Reach:
    if not correction.rows.values:
        return Reach("It is recorded. No model judged this incident, so none changes.")
    rows_of_service = defaultdict(list)
    if correction.has_flow_rows:
        for row, scope in enumerate(correction.scopes):
            if correction.rows.labels[row] == COMMAND_AND_CONTROL:
                rows_of_service[scope.protocol_and_port, scope.address, scope.domain].append(row)
    entries = []
    for (port, address, domain), rows in list(rows_of_service.items())[:MAX_ENTRIES_PER_LABEL]:
        entry = Entry(
            label_id=correction.id, verdict=COMMAND_AND_CONTROL, protocol_and_port=port, address=address, domain=domain
        )
        entries.append(_limited(entry, correction, rows))
    on_shared_port = any(split_protocol_and_port(port)[1] in _SHARED_PORTS for port, _, _ in rows_of_service)
    trains_network = not (entries and (correction.narrow or on_shared_port))
    if correction.label == RIGHT:
        text = "It confirms the alert, and later models must still detect these flows."
    elif correction.rows.model != MAIN_MODEL:
        text = f"The {correction.rows.model} model learns to flag this on any device, if the gate passes it."
    elif trains_network:
        text = "The group's model learns to flag flows like these from any device, if ordinary traffic stays unflagged."
    else:
        text = "The group's model flags flows like these from any device, towards the same destination and port only."
    return Reach(text, entries, trains_network)


def _limited(entry: Entry, correction: Correction, rows: list[int]) -> Entry:
    if not correction.has_flow_rows:
        return entry
    margin = BENIGN_MARGIN if entry.verdict == BENIGN else ATTACK_MARGIN
    return replace(entry, limits=limits_of(correction.features.take(np.array(rows)), margin))


def limits_of(features: Features, margin: float) -> dict[str, tuple[float, float]]:
    """The range of each feature in which a flow counts as the same behaviour as these."""
    limits = {}
    for name in LIMITED_FEATURES:
        values = np.nan_to_num(features[name])
        low = float(values.min())
        high = float(values.max())
        if name == "service_flows_minute":
            limits[name] = 0.0, high * margin + _RATE_ALLOWANCE
        elif name == "unanswered":
            limits[name] = low, high
        else:
            limits[name] = round(low / margin, 1), round(high * margin, 1)
    return limits


def _identity(entry: Entry) -> tuple[object, ...]:
    return entry.flagged_as, entry.protocol_and_port, entry.address, entry.domain
