"""One retraining, in a process of its own: python -m edgeids_trainer.service.job STATE_DIR CAUSE

It writes nothing until it has a result, and then all in one transaction, so it can be killed at any time.
"""

import fcntl
import sys
from functools import cache, partial
from pathlib import Path

from edgeids_models.features.matrix import Features
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import labels, retraining, samples, trials, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.versions import Draft
from edgeids_trainer.training import candidate as candidates
from edgeids_trainer.training.candidate import Candidate, Inputs

MIN_SAMPLES = 1000
MIN_HOURS_AFTER_UNDO = 6  # Of new samples, so that the next retraining does not bring back what was taken back.


class Job:
    """Reads its inputs when it is made. `commit` drops the result if an operator has changed them since."""

    def __init__(self, store: Store, cause: str) -> None:
        self._store = store
        self._cause = cause
        with store:
            self._request = retraining.request(store)
            self._current = versions.current(store)
            base = versions.find(store, self._current.base)
            corrections = labels.corrections(store)
            device_only = labels.device_only(store)
        self.inputs = Inputs(
            base=base.bundle,
            kit=versions.kit_of(store, base),
            running=self._current.bundle,
            held=self._current.labels,
            corrections=corrections,
            device_only=device_only,
            samples=cache(partial(samples.ordinary_by_agent, store)),
            normal=self._normal_rows(),
        )

    def run(self) -> None:
        self.commit(candidates.build(self.inputs))

    def _normal_rows(self) -> Features | None:
        """The samples to fit novelty to. A correction changes only what it is about, so it refits nothing."""
        manifest = self._current.bundle.manifest
        if manifest.novelty_threshold is None or self._cause == retraining.CORRECTIONS:
            return None
        since = samples.trusted_since(self._store)
        if since and samples.hours_covered(self._store) < MIN_HOURS_AFTER_UNDO:
            return None
        needed = set(manifest.encoder.schema)
        parts = [
            rows for rows in samples.ordinary(self._store, since=since) if needed <= {*rows.names, *rows.categoricals}
        ]
        if sum(map(len, parts)) < MIN_SAMPLES:
            return None
        names = manifest.encoder.names
        categories = manifest.encoder.categories
        return Features.join(
            [
                Features(names, rows.rows(names), {name: rows.categoricals[name] for name in categories})
                for rows in parts
            ]
        )

    def commit(self, candidate: Candidate) -> None:
        store = self._store
        with store:
            if self._is_out_of_date():
                return
            for correction in candidate.applied:
                labels.change_state(store, correction.id, labels.APPLIED, correction.reach.text)
            for correction, reason in candidate.narrowed:
                labels.narrow(store, correction, f"the gate refused a network that learnt it: {reason}")
            for label_id, reason in candidate.rejected.items():
                labels.change_state(store, label_id, labels.REJECTED, reason)
            retraining.finish(store, self._cause, self._request, self._record(candidate))

    def _is_out_of_date(self) -> bool:
        store = self._store
        withdrawn = labels.withdrawn_ids(store)
        return (
            versions.current_version(store) != self._current.number
            or versions.version_on_trial(store) is not None
            or any(correction.id in withdrawn for correction in self.inputs.corrections)
        )

    def _record(self, candidate: Candidate) -> str:
        """Gives the result in words."""
        store = self._store
        current = self._current
        if candidate.bundle.parts == current.bundle.parts:
            versions.hold(store, current.number, candidate.held)
            if not candidate.rejected:
                return "there was nothing new to learn, and the model stays as it is"
            return self._refuse(candidate, next(iter(candidate.rejected.values())))
        draft = Draft(
            bundle=candidate.bundle,
            cause=self._cause,
            base=current.base,
            parent=current.number,
            labels=candidate.held,
            data=candidate.data,
            figures=candidate.figures,
        )
        on_trial = trials.is_needed(store)
        try:
            number = versions.add(store, draft, on_trial)
        except UserError as error:
            for label_id in candidate.held.keys() - current.labels.keys():
                labels.change_state(store, label_id, labels.REJECTED, str(error))
            return self._refuse(candidate, str(error))
        return f"version {number} is on trial" if on_trial else f"published version {number}"

    def _refuse(self, candidate: Candidate, reason: str) -> str:
        versions.refuse(self._store, self._cause, reason, candidate.data, candidate.figures)
        return f"the candidate was refused: {reason}"


def main(folder: str, cause: str) -> None:
    with (Path(folder) / "job.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A killed trainer's job may still be running.
        Job(Store(Path(folder)), cause).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
