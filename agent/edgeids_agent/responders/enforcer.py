"""What a firewall or a switch must offer to a responder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from edgeids_agent.locks.link import Drop, Lock
from edgeids_agent.responders.blocks import Block, Match
from edgeids_agent.responders.gateways import Gateway


@dataclass
class Inspection:
    missing: dict[Block, str] = field(default_factory=dict)  # The blocks that are not wholly in force, and why.
    dropped: dict[Match, int] = field(default_factory=dict)  # Each rule's packets since the last inspection.


class LockEnforcer(Protocol):
    def apply_locks(self, locks: list[Lock], gateways: Mapping[str, Gateway], seconds: float) -> None:
        """Makes these locks, and no others, be in force for that long."""

    def inspect_locks(self, locks: list[Lock], gateways: Mapping[str, Gateway]) -> tuple[dict[str, str], list[Drop]]:
        """By each lock's key, why it is not in force or nothing if it is; and what was dropped since the last call."""


class Enforcer(LockEnforcer, Protocol):
    """Every method raises UserError if the firewall cannot be used."""

    kind: str
    shields_own_services: bool  # Whether it keeps this machine's essential ports open to blocked hosts.

    def apply(self, blocks: list[Block], gateways: Mapping[str, Gateway]) -> None:
        """Makes these blocks, and no others, be in force."""

    def inspect(self, blocks: list[Block], gateways: Mapping[str, Gateway]) -> Inspection:
        """Asks the firewall or the switches what is really in force."""


def newly_dropped(counters: Mapping[Match, int], before: Mapping[Match, int]) -> dict[Match, int]:
    """A counter that went down was reset in between."""
    return {
        rule: count - before.get(rule, 0) if count >= before.get(rule, 0) else count for rule, count in counters.items()
    }
