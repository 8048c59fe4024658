"""The temporary sample buffer: rows with predicted labels, bounded by number and age, with no repeats."""

import hashlib
import time
from itertools import groupby

import msgspec
import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.messages import Samples
from edgeids_trainer.store.database import Store

MOST_FROM_ONE = 0.25  # Of the buffer.


def add(store: Store, agent: str, samples: Samples) -> None:
    names, features, now = (
        msgspec.json.encode(samples.rows.names),
        Features.of_message(samples.rows),
        time.time(),
    )
    shape = _digest(names)
    store.insert("shapes", "INSERT OR IGNORE", digest=shape, names=names)
    for row, (label, reason) in enumerate(zip(samples.rows.labels, samples.reasons, strict=True)):
        vector = features.values[:, row].astype("<f4").tobytes()
        words = msgspec.json.encode({name: column[row] for name, column in features.words.items()})
        values = {"agent": agent, "received": now, "reason": reason, "label": label, "shape": shape}
        store.insert(
            "samples",
            "INSERT OR IGNORE",
            digest=_digest(shape + vector + words),
            vector=vector,
            words=words,
            **values,
        )


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:12]


def ordinary(store: Store) -> list[Features]:
    """In order of arrival, with no agent's rows over twice as many as the usual agent's."""
    rows = store.rows("SELECT agent, shape, vector, words FROM samples WHERE reason = 'ordinary' ORDER BY shape, rowid")
    _, agent, counts = np.unique([row["agent"] for row in rows], return_inverse=True, return_counts=True)
    fair = 2 * np.quantile(counts, 0.5, method="lower") if rows else 0
    kept = (
        row
        for row, odds in zip(rows, np.random.default_rng(0).random(len(rows)) * counts[agent], strict=True)
        if odds < fair
    )
    found = []
    for (shape, _), group in groupby(kept, lambda row: (row["shape"], tuple(msgspec.json.decode(row["words"])))):
        alike, names = (
            list(group),
            msgspec.json.decode(store.value("SELECT names FROM shapes WHERE digest = ?", shape)),
        )
        values = np.frombuffer(b"".join(row["vector"] for row in alike), "<f4").reshape(len(alike), len(names))
        cells = [msgspec.json.decode(row["words"]) for row in alike]
        found.append(
            Features(
                tuple(names),
                values.T,
                {name: np.array([one[name] for one in cells], object) for name in cells[0]},
            )
        )
    return found


def prune(store: Store, rows: int, days: float) -> None:
    most = int(rows * MOST_FROM_ONE)
    for busy in store.rows("SELECT agent FROM samples GROUP BY agent HAVING count(*) > ?", most):
        oldest = "SELECT rowid FROM samples WHERE agent = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        store.run(f"DELETE FROM samples WHERE rowid IN ({oldest})", busy["agent"], most)
    store.run("DELETE FROM shapes WHERE digest NOT IN (SELECT shape FROM samples)")
    store.prune("samples", rows, days)
