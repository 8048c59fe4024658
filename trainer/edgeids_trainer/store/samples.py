"""The sample buffer: rows with predicted labels, bounded by number and age, with no repeats."""

import hashlib
import time
from collections import defaultdict
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.messages import MAIN_MODEL, Samples
from edgeids_trainer.store.database import Store

MAX_SHARE_OF_ONE_AGENT = 0.25
_DIGEST_BYTES = 12


def add(store: Store, agent: str, samples: Samples) -> None:
    """A row's `shape` stands for its list of feature names, which is stored once."""
    names = msgspec.json.encode(samples.rows.names)
    shape = _digest(names)
    store.insert("shapes", "INSERT OR IGNORE", digest=shape, names=names)
    features = Features.of_message(samples.rows)
    now = time.time()
    for row, (label, reason) in enumerate(zip(samples.rows.labels, samples.reasons, strict=True)):
        vector = features.values[:, row].astype("<f4").tobytes()
        categoricals = msgspec.json.encode({name: column[row] for name, column in features.categoricals.items()})
        store.insert(
            "samples",
            "INSERT OR IGNORE",
            digest=_digest(shape + vector + categoricals),
            agent=agent,
            received=now,
            reason=reason,
            label=label,
            model=samples.rows.model,
            shape=shape,
            vector=vector,
            words=categoricals,
        )


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def distrust_earlier(store: Store) -> None:
    """A model was taken back. What it let pass may be the attack that it hid, so none of that counts as ordinary."""
    store.set_note("samples_trusted_since", time.time())


def trusted_since(store: Store) -> float:
    return float(store.note("samples_trusted_since", 0))


def hours_covered(store: Store) -> float:
    span = store.value("SELECT max(received) - min(received) FROM samples WHERE received >= ?", trusted_since(store))
    return float(span or 0) / 3600


def ordinary(store: Store, model: str = MAIN_MODEL, since: float = 0) -> list[Features]:
    """The ordinary rows in order of arrival, with one matrix for each set of feature names."""
    return [_matrix(store, list(rows)) for _, rows in groupby(_ordinary_rows(store, model, since), _columns)]


def ordinary_by_agent(store: Store, model: str = MAIN_MODEL) -> dict[str, Features]:
    """For each agent, its ordinary rows that have the same features as its latest."""
    rows_of_agent = defaultdict(list)
    for row in _ordinary_rows(store, model, 0):
        rows_of_agent[row["agent"]].append(row)
    found = {}
    for agent, rows in rows_of_agent.items():
        columns = _columns(max(rows, key=lambda row: row["received"]))
        found[agent] = _matrix(store, [row for row in rows if _columns(row) == columns])
    return found


def _ordinary_rows(store: Store, model: str, since: float) -> list[dict[str, Any]]:
    rows = store.rows(
        "SELECT agent, received, shape, vector, words FROM samples "
        "WHERE reason = 'ordinary' AND model = ? AND received >= ? ORDER BY shape, rowid",
        model,
        since,
    )
    for row in rows:
        row["words"] = msgspec.json.decode(row["words"])
    return _balanced(rows)


def _columns(row: dict[str, Any]) -> tuple[bytes, tuple[str, ...]]:
    return row["shape"], tuple(row["words"])


def _balanced(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Thins each agent's rows to about twice as many as the median agent has."""
    if not rows:
        return rows
    _, agent, counts = np.unique([row["agent"] for row in rows], return_inverse=True, return_counts=True)
    limit = 2 * np.quantile(counts, 0.5, method="lower")
    kept = np.random.default_rng(0).random(len(rows)) * counts[agent] < limit
    return [rows[at] for at in np.flatnonzero(kept)]


def _matrix(store: Store, rows: list[dict[str, Any]]) -> Features:
    names = msgspec.json.decode(store.value("SELECT names FROM shapes WHERE digest = ?", rows[0]["shape"]))
    values = np.frombuffer(b"".join(row["vector"] for row in rows), "<f4").reshape(len(rows), len(names))
    categoricals = {name: np.array([row["words"][name] for row in rows], object) for name in rows[0]["words"]}
    return Features(tuple(names), values.T, categoricals).with_defaults()


def prune(store: Store, rows: int, days: float) -> None:
    limit = int(rows * MAX_SHARE_OF_ONE_AGENT)
    for busy in store.rows("SELECT agent FROM samples GROUP BY agent HAVING count(*) > ?", limit):
        oldest = "SELECT rowid FROM samples WHERE agent = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        store.run(f"DELETE FROM samples WHERE rowid IN ({oldest})", busy["agent"], limit)
    store.run("DELETE FROM shapes WHERE digest NOT IN (SELECT shape FROM samples)")
    store.prune("samples", rows, days)
