"""Chooses what to tell the trainer, within a budget of bytes a day."""

import time

import msgspec
import numpy as np

from edgeids_agent.detectors.interface import BatchResult
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_models.features.matrix import Features
from edgeids_streams.protocol.messages import Feedback, Samples

SHARES = {"alerted": 0.15, "uncertain": 0.15, "ordinary": 0.7}
UNCERTAIN = 0.2
ROWS_A_MESSAGE = 200
FLUSH_SECONDS = 20
SAVED_UP = 1 / 24  # Of a day's budget, at most, so that a day's samples cover its hours.
MAX_MISTAKES = 400  # In one message.


class Sampler:
    def __init__(self, bytes_a_day: float, group: str) -> None:
        self._rate, self._group = bytes_a_day / 86400 / (1 + SAVED_UP), group
        self._credit = {reason: share * self._rate * 86400 * SAVED_UP for reason, share in SHARES.items()}
        self._most = dict(self._credit)
        self._row_bytes = 300.0
        self._parts: list[tuple[Features, list[str], str]] = []
        self._credited = self._flushed = time.monotonic()
        self._rng = np.random.default_rng()

    def add(self, scored: ScoredRows, result: BatchResult) -> None:
        now, verdicts = time.monotonic(), scored.verdicts
        elapsed, self._credited = now - self._credited, now
        for reason, share in SHARES.items():
            self._credit[reason] = min(self._credit[reason] + share * self._rate * elapsed, self._most[reason])
            room = min(int(self._credit[reason] / self._row_bytes), int(share * ROWS_A_MESSAGE))
            if room <= 0:
                continue
            if reason == "ordinary":  # A fair draw of all that is not under an incident, novel or not.
                wanted = ((verdicts.label == 0) | verdicts.novel) & ~result.under_incident(scored)
            else:
                wanted = (
                    verdicts.label > 0 if reason == "alerted" else (verdicts.label == 0) & (verdicts.score > UNCERTAIN)
                )
            rows = np.sort(self._rng.permutation(np.flatnonzero(wanted))[:room])
            if len(rows):
                self._credit[reason] -= len(rows) * self._row_bytes
                labels = [scored.scorer.manifest.classes[label] for label in verdicts.label[rows]]
                self._parts.append((scored.features.take(rows), labels, reason))

    def flush(self, model_version: int, now: bool = False) -> bytes | None:
        reasons = [reason for features, _, reason in self._parts for _ in range(len(features))]
        if not reasons or not (
            now or len(reasons) >= ROWS_A_MESSAGE or time.monotonic() - self._flushed > FLUSH_SECONDS
        ):
            return None
        rows = Features.join([part[0] for part in self._parts]).to_message(
            [one for part in self._parts for one in part[1]]
        )
        message = Samples(group=self._group, model_version=model_version, rows=rows, reasons=reasons)  # type: ignore[arg-type]
        payload = msgspec.json.encode(message)
        for reason, share in SHARES.items():  # What the guess at a row's size left out is charged now.
            self._credit[reason] -= share * (len(payload) - len(reasons) * self._row_bytes)
        self._parts, self._flushed = [], time.monotonic()
        return payload


def mistakes(scored: ScoredRows, true_classes: np.ndarray, group: str) -> list[bytes]:
    """Feedback on the rows that came with a true label and were scored otherwise."""
    manifest = scored.scorer.manifest
    wrong = np.flatnonzero((true_classes >= 0) & (true_classes != scored.verdicts.label))
    payloads = []
    for start in range(0, len(wrong), MAX_MISTAKES):
        part = wrong[start : start + MAX_MISTAKES]
        rows = scored.features.take(part).to_message([manifest.classes[number] for number in true_classes[part]])
        payloads.append(msgspec.json.encode(Feedback(group=group, model_version=manifest.version, rows=rows)))
    return payloads
