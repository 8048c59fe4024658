"""One retraining, in a process of its own: python -m edgeids_trainer.service.job STATE_DIR CAUSE

It writes nothing until it has a verdict, and then all in one transaction, so it can be killed at any time.
"""

import fcntl
import sys
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.protocol.messages import FeatureRows
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import labels, samples, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.training import gate
from edgeids_trainer.training.kit import LabelledRows

TRIES = 2  # A sound correction must not be set aside for one unlucky run.
LEAST_SAMPLES = 1000
LEAST_HOURS = 6  # Of samples, before novelty is fitted to them unasked: a network's day has many moods.
CORRECTIONS = "corrections"


class Job:
    def __init__(self, store: Store, cause: str) -> None:
        self._store, self._cause = store, cause
        self._latest, bundle = versions.current(store)
        self._running = Scorer(bundle)
        self._data: dict[str, Any] = {}

    def run(self) -> None:
        new, old = self._labels(labels.TAKEN), self._labels(labels.LEARNT)
        # A label that the model already agrees with has nothing to prove, and is rehearsed from now on.
        agreed = {
            name: rows
            for name, rows in new.items()
            if (self._running.predict(rows.quantized).label == rows.label).all()
        }
        self._mark(list(agreed), labels.LEARNT, "the running model already agrees")
        new = {name: rows for name, rows in new.items() if name not in agreed}
        usual = self._usual()
        if not new and usual is None and "revoked" not in self._cause:
            if self._cause == "asked for":
                versions.refuse(self._store, self._cause, "there are no new corrections, and too few samples", {}, {})
            return
        try:
            self._try(new, old | agreed, usual)
        except UserError as error:
            self._reject(list(new), str(error), {})

    def _try(self, new: dict[str, LabelledRows], old: dict[str, LabelledRows], usual: np.ndarray | None) -> None:
        from edgeids_trainer.training.retraining import FineTuningSettings, retrain

        base, kit = versions.base_of(self._store, self._latest["base"])
        halves = [gate.split(rows) for rows in new.values()]
        rows = sum(map(len, (new | old).values()))
        self._data = {
            "new labels": len(new),
            "earlier labels": len(old),
            "corrected rows": rows,
            "samples": 0 if usual is None else usual.shape[1],
        }
        taught = [*old.values(), *(learn for learn, _ in halves)]
        unsigned = [rows for name, rows in new.items() if not self._signed(name)]
        held = [rows for _, rows in halves]
        for seed in range(TRIES):
            candidate, _ = retrain(base, kit, FineTuningSettings(taught, usual, seed=seed))
            verdict = gate.judge(Scorer(base), self._running, Scorer(candidate), kit, held, unsigned)
            if not verdict.refusal:
                break
        if verdict.refusal:
            self._reject(list(new), verdict.refusal, verdict.figures)
            return
        with self._store:
            live = {
                row["id"]
                for row in self._store.rows("SELECT id FROM labels WHERE state IN (?, ?)", labels.TAKEN, labels.LEARNT)
            }
            if versions.current(self._store)[0]["version"] != self._latest["version"] or not live >= {
                *new,
                *old,
            }:
                self._store.set_note("retrain", self._cause)  # An operator acted meanwhile.
                return
            version = versions.add(
                self._store, candidate, self._cause, self._latest["base"], self._data, verdict.figures
            )
            self._mark(list(new), labels.LEARNT, None)
            self._store.run("UPDATE labels SET used_in = ? WHERE state = ? AND used_in IS NULL", version, labels.LEARNT)

    def _reject(self, names: list[str], reason: str, figures: dict[str, Any]) -> None:
        """One bad label must not hold up the others, so those that failed together are then tried alone."""
        with self._store:
            versions.refuse(self._store, self._cause, reason, self._data, figures)
            alone = list(filter(self._signed, names)) if len(names) > 1 else []
            self._mark([name for name in names if name not in alone], labels.REJECTED, reason)
            for name in alone:
                self._store.run("UPDATE labels SET alone = 1 WHERE id = ?", name)
            if not names and "revoked" in self._cause:
                versions.roll_back(self._store, self._latest["base"])  # What was revoked must not live on.

    def _signed(self, name: str) -> bool:
        return bool(labels.find(self._store, name)["label"] != labels.REPLAYED)

    def _mark(self, names: list[str], state: str, note: str | None) -> None:
        with self._store:
            for name in names:
                self._store.run(
                    "UPDATE labels SET state = ?, note = ? WHERE id = ? AND state IN ('taken', 'learnt')",
                    state,
                    note,
                    name,
                )

    def _labels(self, state: str) -> dict[str, LabelledRows]:
        stored = self._store.rows(
            "SELECT id, alone, rows FROM labels WHERE state = ? ORDER BY alone DESC, rowid", state
        )
        found, classes = {}, self._running.manifest.classes
        for label in stored[:1] if state == labels.TAKEN and stored and stored[0]["alone"] else stored:
            rows = msgspec.json.decode(label["rows"], type=FeatureRows)
            quantized = self._encoded(Features.of_message(rows))
            if quantized is None or not rows.labels or not set(rows.labels) <= set(classes):
                self._mark([label["id"]], labels.REJECTED, "its rows do not have the model's features and classes")
            else:
                found[label["id"]] = LabelledRows(quantized, np.array(list(map(classes.index, rows.labels))))
        return found

    def _encoded(self, features: Features) -> np.ndarray | None:
        manifest = self._running.manifest
        features = features.with_defaults()
        if not (
            set(manifest.encoder.names) <= set(features.names)
            and manifest.encoder.categories.keys() <= features.categoricals.keys()
        ):
            return None
        return np.nan_to_num(self._running.encode(features))

    def _usual(self) -> np.ndarray | None:
        """Predicted labels teach the classifier nothing, so it cannot drift on its own guesses. They fit novelty."""
        hours = samples.hours_covered(self._store)
        if self._running.manifest.novelty_threshold is None or (self._cause == CORRECTIONS and hours < LEAST_HOURS):
            return None
        parts = [
            quantized
            for features in samples.ordinary(self._store)
            if (quantized := self._encoded(features)) is not None
        ]
        return np.hstack(parts) if sum(part.shape[1] for part in parts) >= LEAST_SAMPLES else None


def main(folder: str, cause: str) -> None:
    with (Path(folder) / "job.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A killed trainer's job may still be running.
        Job(Store(Path(folder)), cause).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
