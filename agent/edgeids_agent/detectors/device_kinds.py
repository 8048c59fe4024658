"""The kinds of incident that come from knowing the devices. They state facts, so they need no model."""

from edgeids_agent.devices.device import DAY, HOUR
from edgeids_agent.incidents.kinds import Kind, register

_UNUSUAL = "Potentially Bad Traffic"

# A change that recurs daily stays one incident.
DEVIATION = register(
    Kind(
        signature_id=9_100_010,
        name="a device did something new",
        class_name="deviation",
        category=_UNUSUAL,
        quiet_seconds=2 * DAY,
    )
)
UPLOAD = register(
    Kind(
        signature_id=9_100_011,
        name="an upload far beyond a device's habit",
        class_name="deviation",
        category=_UNUSUAL,
        technique="T1048",
        quiet_seconds=2 * DAY,
    )
)
SILENCE = register(
    Kind(
        signature_id=9_100_012,
        name="a device fell silent",
        class_name="deviation",
        category="Misc activity",
        quiet_seconds=DAY,
    )
)
NEW_DEVICE = register(
    Kind(
        signature_id=9_100_013,
        name="new device",
        class_name="new-device",
        category="Misc activity",
        technique="T1200",
        quiet_seconds=DAY,
    )
)
ARP_SPOOFING = register(
    Kind(
        signature_id=9_100_014,
        name="ARP spoofing",
        class_name="arp-spoofing",
        category="Misc Attack",
        technique="T1557.002",
        quiet_seconds=HOUR,
    )
)
ARP_SWEEP = register(
    Kind(
        signature_id=9_100_015,
        name="ARP sweep",
        class_name="scan",
        category="Detection of a Network Scan",
        technique="T1018",
        quiet_seconds=2 * DAY,
    )
)
POLICY = register(
    Kind(
        signature_id=9_100_016,
        name="breach of a rule",
        class_name="policy",
        category="Potential Corporate Privacy Violation",
        quiet_seconds=HOUR,
    )
)
OUTAGE = register(
    Kind(
        signature_id=9_100_017,
        name="many devices lost their services",
        class_name="health",
        category="Misc activity",
        quiet_seconds=6 * HOUR,
    )
)
