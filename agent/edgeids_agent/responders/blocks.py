"""A block, and the traffic that it drops."""

import msgspec

from edgeids_streams.protocol.alert import protocol_name


class Match(msgspec.Struct, frozen=True):
    """Every field is parsed, so no text from an alert gets further than this. None matches anything."""

    src: str
    dst: str | None = None
    proto: int | None = None
    port: int | None = None

    def covers(self, other: "Match") -> bool:
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return all(own in (None, theirs) for own, theirs in pairs)

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.src

    def __str__(self) -> str:
        words = [self.src, "to", self.dst or "any host"]
        if self.proto is not None:
            words.append(protocol_name(self.proto))
        if self.port is not None:
            words.append(f"port {self.port}")
        return " ".join(words)


class Block(msgspec.Struct, frozen=True, kw_only=True, rename={"class_name": "label"}):
    match: Match
    gateway: str
    alert_id: str
    class_name: str
    since: float
    until: float
    lifted: bool = False
    term: float = 0  # The seconds that it was last given. With 0, it is not renewed.
    attack_protocol: int | None = None
    attack_rate: float = 0  # The incident's flows a second.

    @property
    def attempts(self) -> Match:
        """The part of what it drops that counts as the attack going on."""
        return msgspec.structs.replace(self.match, proto=self.attack_protocol) if self.term else self.match

    @property
    def rules(self) -> set[Match]:
        """Attempts get a rule of their own, so that they are counted apart from the host's other traffic."""
        return {self.match, self.attempts}


def rule_ends(blocks: list[Block]) -> dict[Match, float]:
    """When each rule of these blocks expires."""
    return {rule: block.until for block in sorted(blocks, key=lambda block: block.until) for rule in block.rules}
