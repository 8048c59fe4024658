"""Lists and counts of the incidents that match a filter."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from edgeids_streams.protocol.alert import Severity
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import address_search
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.incidents import COLUMNS, IS_ONGOING

TO_REVIEW = "to review"
_UNHANDLED = "verdict IS NULL AND NOT acknowledged AND snoozed_until < :now AND state NOT IN ('retracted', 'allowed')"
STATES = {
    TO_REVIEW: _UNHANDLED,
    "open": IS_ONGOING,
    "closed": f"NOT {IS_ONGOING}",
    "acknowledged": "acknowledged",
    "snoozed": "snoozed_until >= :now",
    "labelled": "verdict IS NOT NULL",
    "all": "1",
}
MIN_TIMELINE_SECONDS = 3600
_ORDER = f"iif({IS_ONGOING}, severity, 9), seen DESC, id"  # As the index incidents_to_list has it.
_EXPORT_CHUNK = 2000


@dataclass(frozen=True, kw_only=True)
class Filter:
    """`host` is either end's address or network, or part of a name. `hours` goes by an incident's last flow."""

    gateway: str = ""
    class_name: str = ""
    host: str = ""
    state: str = "all"
    hours: float = 0

    def where(self) -> tuple[str, list[Any]]:
        if self.state not in STATES:
            raise UserError(f"state is one of {', '.join(STATES)}")
        tests = [STATES[self.state].replace(":now", repr(time.time()))]
        values: list[Any] = []
        if self.gateway:
            tests.append("? IN (gateway, agent)")
            values.append(self.gateway)
        if self.class_name:
            tests.append("+class = ?")  # The plus leaves the index unused: a scan is quicker for so many rows.
            values.append(self.class_name)
        if self.hours:
            tests.append("+seen >= ?")
            values.append(time.time() - 3600 * self.hours)
        if pattern := address_search.pattern(self.host):
            tests.append("addresses GLOB ?")
            values.append(pattern)
        elif self.host:
            tests.append("instr(lower(host || ' ' || mac || ' ' || device || ' ' || domain), lower(?))")
            values.append(self.host)
        return " AND ".join(tests), values


class Timeline(NamedTuple):
    start: float
    step: float
    bars: list[list[int]]  # Each bar's incidents, from the highest severity to the lowest.

    @property
    def by_severity(self) -> list[int]:
        return [sum(counts) for counts in zip(*self.bars, strict=True)]

    @property
    def total(self) -> int:
        return sum(self.by_severity)


def listing(store: Store, wanted: Filter, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """What is still going on comes first, by severity; within that, and after it, the newest."""
    where, values = wanted.where()
    page = f"SELECT rowid FROM incidents WHERE {where} ORDER BY {_ORDER} LIMIT ? OFFSET ?"
    query = f"SELECT {COLUMNS} FROM incidents WHERE rowid IN ({page}) ORDER BY {_ORDER}"
    return store.rows(query, *values, limit, offset)


def every(store: Store, wanted: Filter) -> Iterator[dict[str, Any]]:
    """As `listing`, with only a few rows in memory at a time."""
    where, values = wanted.where()
    found = store.column(f"SELECT id FROM incidents WHERE {where} ORDER BY {_ORDER}", *values)
    chunks = (found[first : first + _EXPORT_CHUNK] for first in range(0, len(found), _EXPORT_CHUNK))
    return (row for ids in chunks for row in with_ids(store, ids))


def with_ids(store: Store, ids: Sequence[str]) -> list[dict[str, Any]]:
    marks = ", ".join("?" * len(ids))
    return store.rows(f"SELECT {COLUMNS} FROM incidents WHERE id IN ({marks}) ORDER BY {_ORDER}", *ids)


def of_device(store: Store, gateway: str, mac: str, addresses: Sequence[str], limit: int) -> list[dict[str, Any]]:
    """An incident that names another MAC was about an earlier holder of the address."""
    marks = ", ".join("?" * len(addresses))
    by_address = f"SELECT rowid FROM incidents WHERE gateway = ? AND host IN ({marks}) AND +mac = ''"
    by_mac = "SELECT rowid FROM incidents WHERE gateway = ? AND mac = ? AND mac != ''"
    query = f"SELECT {COLUMNS} FROM incidents WHERE rowid IN ({by_address} UNION {by_mac}) ORDER BY {_ORDER} LIMIT ?"
    return store.rows(query, gateway, *addresses, gateway, mac, limit)


def timeline(store: Store, wanted: Filter, bars: int) -> Timeline:
    """Each incident counts at the time of its last flow."""
    where, values = wanted.where()
    now = time.time()
    earliest = store.value("SELECT min(seen) FROM incidents") or now
    span = max(3600 * wanted.hours or now - earliest, MIN_TIMELINE_SECONDS)
    step = span / bars
    counts = [[0] * len(Severity) for _ in range(bars)]
    cell = f"max(CAST((? - seen) / ? AS INTEGER), 0) * {len(Severity)} + severity - 1"
    query = f"SELECT {cell} AS cell, count(*) AS count FROM incidents WHERE {where} GROUP BY cell"
    for row in store.rows(query, now, step, *values):
        age, severity = divmod(row["cell"], len(Severity))
        counts[max(bars - 1 - age, 0)][severity] += row["count"]
    return Timeline(now - span, step, counts)


def classes(store: Store) -> list[str]:
    return store.column("SELECT DISTINCT class FROM incidents ORDER BY class LIMIT 100")
