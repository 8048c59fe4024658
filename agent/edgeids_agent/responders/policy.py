"""Decides what an alert may block. It does no I/O and reads no clock."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.incidents.kinds import CONFIDENT_SCORE
from edgeids_streams.protocol.alert import Alert, ExampleFlow
from edgeids_streams.protocol.topics import checked_name
from edgeids_streams.records import addresses
from edgeids_streams.records.addresses import Networks
from edgeids_streams.records.flows import FLOW_CLASSES, PROTOCOL_NAMES, SCTP, TCP, UDP
from edgeids_streams.runtime.errors import UserError

STALE_SECONDS = 300
AFTERMATH_SECONDS = 120  # For so long after a block, a host's flows may still be ones that the block caused.
ESSENTIAL_PORTS = (53, 67, 68, 547, 853, 1883, 8883, 9092, 9093)


class Match(msgspec.Struct, frozen=True):
    """What is dropped. Every field is parsed, so no text from an alert gets further than this."""

    src: str
    dst: str | None = None
    proto: int | None = None
    port: int | None = None

    def covers(self, other: "Match") -> bool:
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return all(own in (None, theirs) for own, theirs in pairs)

    def __str__(self) -> str:
        service = f" {PROTOCOL_NAMES.get(self.proto, self.proto)}" if self.proto is not None else ""
        return f"{self.src} to {self.dst or 'any host'}{service}" + (
            f" port {self.port}" if self.port is not None else ""
        )


class Block(msgspec.Struct, frozen=True):
    match: Match
    gateway: str
    alert_id: str
    label: str
    since: float
    until: float
    lifted: bool = False


@dataclass(frozen=True)
class Gateway:
    """Written `NAME net=CIDR switch=DPID`; net and switch may be repeated, or left out for all."""

    name: str
    networks: Networks
    switches: frozenset[int]

    @classmethod
    def parse(cls, text: str, local: Networks) -> "Gateway":
        name, *words = text.split() or [""]
        parts = [word.partition("=") for word in words]
        try:
            switches = frozenset(int(value, 16) for key, _, value in parts if key == "switch")
        except ValueError:
            raise UserError(f"a switch in {text!r} is not a datapath id in hexadecimal") from None
        if any(key not in ("net", "switch") for key, _, _ in parts):
            raise UserError(f"write the gateway {text!r} as NAME net=CIDR switch=DPID")
        networks = [value for key, _, value in parts if key == "net"]
        return cls(checked_name(name), Networks(networks) if networks else local, switches)


class Refusal(Exception):
    """Why an alert leads to no block."""


@dataclass
class Policy:
    protected: Networks
    allowed: AllowList
    seconds: float
    most: int
    most_a_minute: int
    shielded: Networks  # Protected addresses whose essential services the enforcer itself keeps open.

    def decide(
        self, gateway: Gateway, alert: Alert, blocks: Sequence[Block], victims: Sequence[str], now: float
    ) -> Block:
        """`blocks` includes those that ended lately. Raises Refusal, or ValueError for a malformed alert."""
        seen = alert.time
        if alert.class_name not in FLOW_CLASSES[1:] or alert.about_victim or alert.scope or not alert.flow:
            raise Refusal("it names no offender of a known class")
        if alert.score < CONFIDENT_SCORE:
            raise Refusal("its score is too low")
        if abs(now - seen) > STALE_SECONDS:
            raise Refusal("it is stale")
        match = narrowest(alert, alert.flow)
        if (
            match.src not in gateway.networks
            and (match.dst or addresses.canonical(alert.dest_ip)) not in gateway.networks
        ):
            raise Refusal(f"it is outside the networks of {gateway.name}")
        if match.src in victims:
            raise Refusal("that host is the victim of a flood")
        block = Block(
            match,
            gateway.name,
            alert.alert_id,
            alert.class_name,
            now,
            self._until(match, gateway, alert, seen, blocks, now),
        )
        if reason := self.forbids(block):
            raise Refusal(reason)
        if (
            sum(one.until > now for one in blocks) >= self.most
            or sum(one.since > now - 60 for one in blocks) >= self.most_a_minute
        ):
            raise Refusal("blocks are at their limit")
        return block

    def _until(
        self, match: Match, gateway: Gateway, alert: Alert, seen: float, blocks: Sequence[Block], now: float
    ) -> float:
        """A running block may widen, but keeps its end; and what it caused starts no new one."""
        until = now + self.seconds
        for earlier in (one for one in blocks if one.match.src == match.src and one.gateway == gateway.name):
            if earlier.lifted and earlier.alert_id == alert.alert_id:
                raise Refusal("its block was lifted")
            if earlier.until > now and earlier.match.covers(match):
                raise Refusal("it is already blocked")
            if earlier.until > now and earlier.alert_id == alert.alert_id:
                until = earlier.until
            elif (
                earlier.until <= now
                and seen < earlier.until + AFTERMATH_SECONDS
                and (earlier.match.covers(match) or earlier.alert_id == alert.alert_id)
            ):
                raise Refusal("it is a repeat, or comes of its last block")
        return until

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
        ends = addresses.column([match.src]), addresses.column([match.dst or "::"])
        allowed = self.allowed.allows(
            *ends, np.array([-1 if match.port is None else match.port]), np.array([block.label])
        )
        return "it is on the allow-list" if allowed.all() else None


def narrowest(alert: Alert, flow: ExampleFlow) -> Match:
    """The offender, with the target and the service as far as the incident had only one of each."""
    src, dst = addresses.canonical(alert.src_ip), addresses.canonical(alert.dest_ip)
    if (":" in src) != (":" in dst):
        raise ValueError("its addresses are of two families")
    proto = flow.proto
    service = (proto, flow.dport if proto in (TCP, UDP, SCTP) else None) if alert.one_port else (None, None)
    # All of a host is blocked only if a handshake shows that the address is its own.
    anywhere = not alert.one_target and (service[0] is not None or alert.handshake)
    return Match(src, None if anywhere else dst, *service)
