"""The gateways whose alerts a responder obeys."""

from dataclasses import dataclass

from edgeids_streams.protocol.topics import checked_name
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.errors import UserError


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

    def has_switch(self, datapath_id: int) -> bool:
        return not self.switches or datapath_id in self.switches
