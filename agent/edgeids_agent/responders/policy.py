"""Decides what an alert may block, and for how long. It does no I/O and reads no clock."""

import ipaddress
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.responders.blocks import Block, Match
from edgeids_agent.responders.gateways import Gateway
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import PORT_PROTOCOLS

STALE_SECONDS = 300
AFTERMATH_SECONDS = 120  # For so long after a block, a host's flows may still be ones that the block caused.
MAX_TERM_FACTOR = 16  # No term is longer than so many times the first.
# DNS, DHCP, DHCPv6, DNS over TLS, MQTT and Kafka.
ESSENTIAL_PORTS = (53, 67, 68, 547, 853, 1883, 8883, 9092, 9093)
# Dropping their flow would not stop them, or would cut the device off from its resolver.
UNBLOCKABLE_CLASSES = ("anomaly", "health", "new-device", "arp-spoofing", "dns-tunnel", "generated-domains")


class Refusal(Exception):
    """Why an alert leads to no block."""


class StaleAlert(Refusal):
    """It would be blocked, if it were recent."""


@dataclass(kw_only=True)
class Policy:
    protected: Networks
    shielded: Networks  # Protected addresses whose essential services the enforcer itself keeps open.
    allowed: AllowList
    min_severity: Severity
    block_seconds: float
    max_blocks: int
    max_blocks_a_minute: int

    def decide(
        self, gateway: Gateway, alert: Alert, blocks: Sequence[Block], victims: Container[str], now: float
    ) -> Block:
        """`blocks` includes those that ended lately. Raises Refusal, or ValueError for a malformed alert."""
        if not alert.flow or alert.about_victim or alert.scope or alert.class_name in UNBLOCKABLE_CLASSES:
            raise Refusal("it names no offender that a block would stop")
        if alert.severity > self.min_severity:
            raise Refusal(f"its severity is {alert.severity.word}")
        seen = alert.time + alert.clock_offset
        if abs(now - seen) > STALE_SECONDS:
            raise StaleAlert(f"it is stale: its traffic is {now - seen:,.0f} s old by this machine's clock")
        match = narrowest(alert, alert.flow)
        if match.src == match.dst:
            raise Refusal("it names no other end")
        if match.src not in gateway.networks and addresses.canonical(alert.flow.dst) not in gateway.networks:
            raise Refusal(f"it is outside the networks of {gateway.name}")
        if match.src in victims:
            raise Refusal("that host is the victim of a flood")
        earlier = [block for block in blocks if block.match.src == match.src and block.gateway == gateway.name]
        running = _running_block(match, alert.alert_id, seen, earlier, now)
        term = running.term if running else self._first_term(earlier, now)
        block = Block(
            match=match,
            gateway=gateway.name,
            alert_id=alert.alert_id,
            class_name=alert.class_name,
            since=now,
            until=running.until if running else now + term,
            term=term,
            attack_protocol=alert.flow.proto,
            attack_rate=alert.flows / max(alert.time - (alert.first_seen or alert.time), 1),
        )
        if reason := self.forbids(block):
            raise Refusal(reason)
        in_force = sum(other.until > now for other in blocks)
        begun_lately = sum(other.since > now - 60 for other in blocks)
        if in_force >= self.max_blocks or begun_lately >= self.max_blocks_a_minute:
            raise Refusal("blocks are at their limit")
        return block

    def _first_term(self, earlier: Sequence[Block], now: float) -> float:
        """It doubles for each earlier block on the host that ran to its end."""
        offences = len({block.until for block in earlier if block.until <= now and not block.lifted})
        return self.block_seconds * min(2**offences, MAX_TERM_FACTOR)

    def forbids(self, block: Block) -> str | None:
        match = block.match
        source = ipaddress.ip_address(match.src)
        if match.src in self.protected or source.is_multicast or source.is_unspecified or source.is_loopback:
            return "that address is protected"
        # Whoever forges a device's address must not cut it off from its router, its DNS or the broker.
        if match.port in ESSENTIAL_PORTS and (match.dst is None or match.dst in self.protected):
            return "that service is protected"
        if match.dst and match.dst in self.protected and match.dst not in self.shielded and match.port is None:
            return "its target is protected"
        allowed = self.allowed.allows(
            addresses.column([match.src]),
            addresses.column([match.dst or "::"]),
            np.array([-1 if match.port is None else match.port]),
            np.array([block.class_name]),
        )
        return "it is on the allow-list" if allowed.all() else None


def _running_block(match: Match, alert_id: str, seen: float, earlier: Sequence[Block], now: float) -> Block | None:
    """The block that a new one would widen, if any. Raises Refusal if the host's earlier blocks rule one out."""
    running = None
    for block in earlier:
        same_alert = block.alert_id == alert_id
        if block.lifted and same_alert:
            raise Refusal("its block was lifted")
        if block.until > now:
            if block.match.covers(match):
                raise Refusal("it is already blocked")
            if same_alert:
                running = block
        elif seen < block.until + AFTERMATH_SECONDS and (same_alert or block.match.covers(match)):
            raise Refusal("it is a repeat, or comes of its last block")
    return running


def narrowest(alert: Alert, flow: ExampleFlow) -> Match:
    """The offender, with the target and the service as far as the incident had only one of each."""
    src = addresses.canonical(flow.src)
    dst = addresses.canonical(flow.dst)
    if (":" in src) != (":" in dst):
        raise ValueError("its addresses are of two families")
    # All of a host is blocked only if a handshake shows that the address is its own.
    any_target = not alert.one_target and (alert.one_port or alert.handshake)
    return Match(
        src=src,
        dst=None if any_target else dst,
        proto=flow.proto if alert.one_port else None,
        port=flow.dport if alert.one_port and flow.proto in PORT_PROTOCOLS else None,
    )
