"""For each agent's journal of alerts, the numbers that the trainer has received."""

import time
from dataclasses import dataclass, field

import msgspec

from edgeids_trainer.store.database import Store

MAX_JOURNALS = 20_000
MAX_RANGES = 1000  # Numbers beyond these are forgotten, and so only asked for again.
KEPT_DAYS = 3650


@dataclass
class Progress:
    numbers: list[tuple[int, int]] = field(default_factory=list)  # Ranges, each a first and a last number.
    sent: int = 0  # The last number that the agent reported as sent.


def progress(store: Store, journal_id: str) -> Progress:
    stored = store.value("SELECT progress FROM journals WHERE id = ?", journal_id)
    return msgspec.json.decode(stored, type=Progress) if stored else Progress()


def save(store: Store, journal_id: str, progress: Progress) -> None:
    bounded = Progress(progress.numbers[:MAX_RANGES], progress.sent)
    store.insert("journals", "REPLACE", id=journal_id, received=time.time(), progress=msgspec.json.encode(bounded))


def prune(store: Store) -> None:
    store.prune("journals", MAX_JOURNALS, KEPT_DAYS)
