"""What a firewall or a switch must offer to a responder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from edgeids_agent.responders.blocks import Block, Match
from edgeids_agent.responders.gateways import Gateway


@dataclass
class Inspection:
    missing: dict[Block, str] = field(default_factory=dict)  # The blocks that are not wholly in force, and why.
    dropped: dict[Match, int] = field(default_factory=dict)  # Each rule's packets since the last inspection.


class Enforcer(Protocol):
    """Both methods raise UserError if the firewall cannot be used."""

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
