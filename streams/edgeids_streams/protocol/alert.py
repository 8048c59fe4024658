"""The alert that agents and the trainer write, and that everybody reads. `eve.py` has its form on the wire."""

from enum import IntEnum

from msgspec import Struct

from edgeids_streams.records.flows import PROTOCOL_NAMES

OPEN = "open"
UPDATE = "update"
CLOSED = "closed"
RETRACTED = "retracted"  # An operator labelled it benign.
ALLOWED = "allowed"  # The allow-list now covers it.
REASSIGNED = "reassigned"  # Its address has passed to another device.

ONGOING_STATES = (OPEN, UPDATE)
WITHDRAWN_STATES = (RETRACTED, ALLOWED, REASSIGNED)

HEALTH_CLASS = "health"  # Of alerts about edgeids itself and its inputs.

_PROTOCOL_NUMBERS = {name: number for number, name in PROTOCOL_NAMES.items()}


class Severity(IntEnum):
    """Numbered as in Suricata, so the most urgent is the smallest."""

    HIGH = 1
    MEDIUM = 2
    LOW = 3

    @property
    def word(self) -> str:
        return self.name.lower()


def protocol_name(number: int) -> str:
    return PROTOCOL_NAMES.get(number, str(number))


def protocol_number(name: str) -> int:
    """Raises ValueError if the name is neither a known protocol nor a protocol's number."""
    number = _PROTOCOL_NUMBERS.get(name) or int(name)
    if not 0 <= number <= 255:
        raise ValueError("its protocol is out of range")
    return number


class ExampleFlow(Struct, frozen=True):
    """One flow, with its addresses as text."""

    src: str
    dst: str
    start: float = 0.0
    duration: float = 0.0
    sport: int = 0
    dport: int = 0
    proto: int = 0
    src_packets: int = 0
    dst_packets: int = 0
    src_bytes: int = 0
    dst_bytes: int = 0


class Alert(Struct, kw_only=True):
    """One message about an incident. docs/alerts.md describes each field. Times are epoch seconds."""

    alert_id: str
    class_name: str
    severity: Severity
    time: float
    state: str = OPEN
    revision: int = 1
    gateway: str = ""
    signature: str = ""
    signature_id: int = 0
    category: str = ""
    technique: str = ""
    reason: str = ""
    score: float = 0.0
    flows: int = 0
    first_seen: float | None = None
    model_version: int = 0
    clock_offset: int = 0  # Seconds by which the records' times are behind the agent's clock.

    flow: ExampleFlow | None = None  # The latest. Without one, the next five fields are not written.
    about_victim: bool = False
    inbound: bool = False
    handshake: bool = False
    one_target: bool = True
    one_port: bool = True

    agent: str = ""
    group: str = ""
    class_scores: dict[str, float] = {}
    memberships: list[float] = []
    examples: list[ExampleFlow] = []

    mac: str = ""
    hostname: str = ""
    device: str = ""
    domain: str = ""
    change: str = ""

    scope: str = ""  # "fleet" if several gateways share it.
    gateways: list[str] = []
    shared_address: str = ""  # The outside address that those gateways all saw, if there is one.

    @property
    def src_ip(self) -> str:
        return self.flow.src if self.flow else self.shared_address

    @property
    def dest_ip(self) -> str:
        return self.flow.dst if self.flow else ""

    @property
    def host(self) -> str:
        """The address that the incident is about."""
        return self.dest_ip if self.about_victim else self.src_ip
