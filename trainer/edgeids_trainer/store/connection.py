"""Whether the trainer has its broker. Without it, nothing is sent, and nothing is known of any agent."""

import time
from dataclasses import asdict, dataclass

from edgeids_trainer.store.database import Store

RECONNECT_SECONDS = 45  # Once the broker is back, agents have this long to connect and report.
_NOTE = "broker"


@dataclass(frozen=True)
class Connection:
    connected: bool = True
    since: float = 0
    lost_at: float = 0  # When the latest outage began.

    @property
    def is_recent(self) -> bool:
        return time.time() - self.since < RECONNECT_SECONDS


def current(store: Store) -> Connection:
    return Connection(**store.note(_NOTE, {}))


def record(store: Store, connected: bool) -> None:
    known = current(store)
    if connected != known.connected:
        now = time.time()
        store.set_note(_NOTE, asdict(Connection(connected, since=now, lost_at=known.lost_at if connected else now)))
