"""The sample buffer: rows with predicted labels, bounded by number and age, with no repeats."""

import hashlib
import time
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.messages import Samples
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
            shape=shape,
            vector=vector,
            words=categoricals,
        )


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def hours_covered(store: Store) -> float:
    return float(store.value("SELECT max(received) - min(received) FROM samples") or 0) / 3600


def ordinary(store: Store) -> list[Features]:
    """The ordinary rows in order of arrival, with one matrix for each set of feature names."""
    rows = store.rows("SELECT agent, shape, vector, words FROM samples WHERE reason = 'ordinary' ORDER BY shape, rowid")
    for row in rows:
        row["words"] = msgspec.json.decode(row["words"])
    alike = groupby(_balanced(rows), lambda row: (row["shape"], tuple(row["words"])))
    return [_matrix(store, list(group)) for _, group in alike]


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
    return Features(tuple(names), values.T, categoricals)


def prune(store: Store, rows: int, days: float) -> None:
    limit = int(rows * MAX_SHARE_OF_ONE_AGENT)
    for busy in store.rows("SELECT agent FROM samples GROUP BY agent HAVING count(*) > ?", limit):
        oldest = "SELECT rowid FROM samples WHERE agent = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        store.run(f"DELETE FROM samples WHERE rowid IN ({oldest})", busy["agent"], limit)
    store.run("DELETE FROM shapes WHERE digest NOT IN (SELECT shape FROM samples)")
    store.prune("samples", rows, days)
