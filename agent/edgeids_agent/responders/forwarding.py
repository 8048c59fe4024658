"""Decides whether an OpenFlow switch needs a forwarding rule from us.

Open vSwitch empties its flow table when it is given its first controller, and then drops whatever no rule matches.
"""

import subprocess
from typing import NamedTuple

OVSDB_TIMEOUT_SECONDS = 2


class Bridge(NamedTuple):
    controllers: int
    is_secure: bool  # With no controller, it would not have forwarded by itself.


def local_bridge(datapath_id: int) -> Bridge | None:
    """What OpenFlow does not tell, from the database of an Open vSwitch on this machine."""
    command = ["ovs-vsctl", f"--timeout={OVSDB_TIMEOUT_SECONDS}", "--bare"]
    command += ["--columns=controller,fail_mode", "find", "bridge", f'datapath_id="{datapath_id:016x}"']
    try:
        columns = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError):
        return None
    if len(columns) != 2:
        return None
    controllers, fail_mode = columns
    return Bridge(controllers=len(controllers.split()), is_secure=fail_mode == "secure")


def reason_to_leave_alone(bridge: Bridge | None, other_rules: int, has_table_miss: bool) -> str | None:
    """None if the switch would have gone on forwarding, had it not been pointed at us."""
    if has_table_miss:
        return "it has a default rule of its own"
    if bridge is None:
        return "it has rules of its own" if other_rules else None
    if bridge.controllers > 1:
        return "it has another controller"
    if bridge.is_secure:
        return "its fail mode is secure"
    return None
