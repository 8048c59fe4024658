"""The small models that travel in a flow model's bundle. This folder holds the built-in version of each."""

from dataclasses import dataclass
from pathlib import Path

from edgeids_models.features import beacons, lookups, tunnels
from edgeids_streams.records.flows import BENIGN


@dataclass(frozen=True)
class Companion:
    name: str
    features: tuple[str, ...]
    classes: tuple[str, ...]

    @property
    def part(self) -> str:
        """Its file's name, in a bundle and in this folder."""
        return f"{self.name}.bundle"

    @property
    def builtin(self) -> Path:
        return Path(__file__).with_name(self.part)


BEACONS = Companion("beacons", beacons.NAMES, (BENIGN, "command-and-control"))
DNS_TUNNELS = Companion("dns-tunnels", lookups.TUNNEL_NAMES, (BENIGN, "dns-tunnel"))
GENERATED_DOMAINS = Companion("generated-domains", lookups.GENERATED_NAMES, (BENIGN, "generated-domains"))
FLOW_TUNNELS = Companion("flow-tunnels", tunnels.NAMES, (BENIGN, "dns-tunnel", "command-and-control"))

COMPANIONS = {companion.name: companion for companion in (BEACONS, DNS_TUNNELS, GENERATED_DOMAINS, FLOW_TUNNELS)}
LOOKUP_CLASSES = ("dns-tunnel", "generated-domains")  # Those that the flow model does not have.
