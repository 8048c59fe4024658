"""Which of a host's flagged flows an incident stands for."""

import msgspec

MAX_MEMBERS = 4
SETTLING_MS = 60_000


class Coverage(msgspec.Struct, kw_only=True):
    """A host's flows of one kind fall into groups, and a group's flows have members.

    For command and control the group is the port, and the members are the servers. For a scan there is one group,
    and the members are the ports that it sweeps and the hosts whose ports it tries. An incident takes in new members
    while it is young, and always once it has many. After that, a new member is a new behaviour.
    """

    key: int  # The incident's.
    family: int  # A hash of the gateway, the host and the kind.
    group: int | None  # None stands for any.
    members: set[int] = set()
    is_wide: bool = False
    opened_ms: int = 0
    last_ms: int = 0
    flows: int = 0

    # Flows of its group that it did not take in. They open an incident of their own once they weigh enough.
    stray_share: float = 0.0
    stray_flows: int = 0
    stray_start: float = 0.0
    stray_ms: int = 0

    def takes_new_members(self, now_ms: int) -> bool:
        return self.is_wide or now_ms - self.opened_ms < SETTLING_MS or self.flows <= 2 * len(self.members)

    def admit(self, member: int) -> None:
        if len(self.members) < MAX_MEMBERS:
            self.members.add(member)
        else:
            self.is_wide = True

    def forget_strays(self) -> None:
        self.stray_share = 0.0
        self.stray_flows = 0
