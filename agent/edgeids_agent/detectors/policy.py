"""Reports breaches of the operator's own rules: `deny RULE`, and `only RULE` for "only these hosts may"."""

from dataclasses import dataclass, replace

import numpy as np

from edgeids_agent.detectors.device_findings import Allowance, SiteBatch
from edgeids_agent.detectors.device_kinds import POLICY
from edgeids_agent.detectors.interface import BatchResult, Detected, Detector, DetectorContext
from edgeids_agent.devices.conversations import is_reversed
from edgeids_agent.devices.device import HOUR, Service
from edgeids_agent.devices.directory import address_hashes
from edgeids_agent.devices.site import Site
from edgeids_agent.incidents.findings import Finding
from edgeids_agent.incidents.incident import incident_key
from edgeids_agent.incidents.rule_list import RuleList
from edgeids_agent.incidents.rules import Rule, Traffic
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.errors import UserError

MAX_OFFENDERS = 32  # Of one rule within an hour. The rest are summed up in one incident.


@dataclass(frozen=True)
class PolicyRule:
    text: str
    is_only: bool
    rule: Rule
    severity: Severity

    @classmethod
    def parse(cls, text: str) -> "PolicyRule":
        verb, *words = text.lower().split() or [""]
        if verb not in ("only", "deny"):
            raise UserError(f"begin the rule {text!r} with `only` or `deny`, as in `only hmi to=plc port=502`")
        severities = {f"severity={severity.word}": severity for severity in Severity}
        chosen = [severities[word] for word in words if word in severities]
        rule = Rule.parse(" ".join(word for word in words if word not in severities), classes=["policy"])
        if verb == "only" and not (rule.source and (rule.target or rule.ports)):
            raise UserError(f"the rule {text!r} must say which hosts may, and what they may reach with to= or port=")
        return cls(" ".join(text.split()), verb == "only", rule, min(chosen, default=Severity.HIGH))


class PolicyDetector(Detector):
    takes = (Flows,)

    def __init__(self, context: DetectorContext) -> None:
        super().__init__(context)
        self._list = RuleList("policy", PolicyRule.parse, context.settings.rule, context.settings.rule_file)
        self._allowance = Allowance(HOUR)
        self._warned: set[tuple[str, str]] = set()

    def set_group_rules(self, rules: list[PolicyRule]) -> None:
        self._list.set_group_rules(rules)

    def reload(self) -> None:
        self._list.reload(self.context.problems)

    def detect(self, batch: Flows, earlier: BatchResult, clock_ms: int) -> Detected:
        rules = self._list.rules
        if not rules:
            return Detected()
        site = self.context.devices.site(earlier.gateway)
        assert site.usage is not None
        seen = SiteBatch(earlier.gateway, site, batch, site.usage, clock_ms)
        backwards = is_reversed(batch, site.local.holds(batch.src), site.local.holds(batch.dst))
        traffic = Traffic(
            src=np.where(backwards[:, None], batch.dst, batch.src),
            dst=np.where(backwards[:, None], batch.src, batch.dst),
            port=np.where(backwards, batch.sport, batch.dport) * batch.has_ports,
            time=batch.start,
            site=site,
        )
        counts = ~self.context.allowed.allows(*traffic[:3], np.array([POLICY.class_name]), site, batch.start)
        # Several `only` rules for one target add up.
        permitted = np.any(
            [np.zeros(len(batch), bool), *(rule.rule.matches(traffic) for rule in rules if rule.is_only)], axis=0
        )
        findings = []
        for policy in rules:
            if self._lacks_a_device(policy, site) and policy.is_only:
                # The offender may be the very device that is meant, so it must not be blocked.
                policy = replace(policy, severity=max(policy.severity, Severity.MEDIUM))
            if policy.is_only:
                breaches = policy.rule.matches_target(traffic, counts & ~permitted)
            else:
                breaches = counts & policy.rule.matches(traffic)
            if breaches.any():
                findings += self._findings(seen, policy, np.flatnonzero(breaches), traffic, backwards)
        return Detected(findings)

    def _lacks_a_device(self, policy: PolicyRule, site: Site) -> bool:
        unknown = [name for name in policy.rule.device_names if not site.directory.called(name)]
        for name in unknown:
            if (policy.text, name) not in self._warned:
                self._warned.add((policy.text, name))
                message = f"no device is called {name!r} yet, so that part of the rule `{policy.text}` matches nothing"
                self.context.problems.report("unknown_names_in_rules", message)
        return bool(unknown)

    def _findings(
        self, seen: SiteBatch, policy: PolicyRule, rows: np.ndarray, traffic: Traffic, backwards: np.ndarray
    ) -> list[Finding]:
        """An incident for each offender."""
        findings = []
        offenders = address_hashes(traffic.src[rows])
        _, firsts = np.unique(offenders, return_index=True)
        left = np.ones(len(rows), bool)
        for first in np.sort(firsts)[: 4 * MAX_OFFENDERS].tolist():
            key = incident_key(seen.gateway, POLICY, policy.text, int(offenders[first]))
            start = float(seen.flows.start[rows[first]])
            is_known = key in self.context.tracker.open or key in self.context.suppression
            if is_known or self._allowance.take((seen.gateway, policy.text), start, MAX_OFFENDERS):
                own = offenders == offenders[first]
                left &= ~own
                findings += self._breach(seen, policy, key, rows[own], traffic, backwards)
        if left.any():
            summed_up = self._breach(
                seen, policy, incident_key(seen.gateway, POLICY, policy.text), rows[left], traffic, backwards
            )
            for finding in summed_up:
                finding.reason = f"one of over {MAX_OFFENDERS} hosts: {finding.reason}"
            findings += summed_up
        return findings

    def _breach(
        self, seen: SiteBatch, policy: PolicyRule, key: int, rows: np.ndarray, traffic: Traffic, backwards: np.ndarray
    ) -> list[Finding]:
        row = int(rows[0])
        flow = seen.example(row, swapped=bool(backwards[row]))
        client = bytes(traffic.src[row])
        server = bytes(traffic.dst[row])
        source = seen.site.device_at(client, flow.start)
        target = seen.site.device_at(server, flow.start)
        destination = target.label if target else seen.site.name_for(client, server) or flow.dst
        service = Service(False, flow.proto, int(traffic.port[row]), destination)
        verb = "tried" if seen.flows.failed[row] else "reached"
        reason = f"{source.label if source else flow.src} {verb} {service}, against the rule `{policy.text}`"
        findings = seen.followed_by(seen.finding(POLICY, key, row, flow, policy.severity, reason), rows[1:])
        findings[-1].one_target = bool((traffic.dst[rows] == traffic.dst[row]).all())
        findings[-1].one_port = bool((traffic.port[rows] == traffic.port[row]).all())
        return findings
