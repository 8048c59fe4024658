"""Rows that the gate tries a model on, and a model as an agent runs it: its scorer and then its corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from edgeids_models.bundle import Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.features.per_flow import port_code
from edgeids_models.features.registry import PORT_CODE
from edgeids_models.inference.corrections import CorrectionTable, Services, entries_of
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.protocol.messages import Scope
from edgeids_streams.records.flows import split_protocol_and_port
from edgeids_trainer.training.corrections import BENIGN_MARGIN, Correction, limits_of
from edgeids_trainer.training.kit import LabelledRows

HELD_OUT_SHARE = 1 / 3
_PROBE_ROWS = 100
_HIGH_PORTS = (1024, 65536)
_MANY_PORTS = 8
_UNKNOWN_DESTINATION = 1  # As a digest, which no real destination is likely to have.


@dataclass(frozen=True)
class Probe:
    features: Features
    scopes: Sequence[Scope] = ()
    labels: Sequence[str] = ()

    @classmethod
    def of(cls, correction: Correction) -> "Probe":
        return cls(correction.features, correction.scopes, correction.rows.labels)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice) -> "Probe":
        return Probe(self.features.take(rows), self.scopes[rows], self.labels[rows])

    def split(self) -> tuple["Probe", "Probe"]:
        """Its earlier rows to learn from, and its later ones to test on. A lone row must serve for both."""
        cut = len(self) - max(int(len(self) * HELD_OUT_SHARE), 1)
        return self[: max(cut, 1)], self[cut:]

    def on_other_ports(self) -> "Probe":
        rows = np.arange(_PROBE_ROWS) % len(self)
        ports = np.random.default_rng(0).integers(*_HIGH_PORTS, len(rows))
        features = self.features.take(rows)
        features.values[[features.names.index(name) for name in PORT_CODE]] = port_code(ports)
        scopes = [
            _on_port(self.scopes[int(row)], int(port)) for row, port in zip(rows, ports, strict=True) if self.scopes
        ]
        return Probe(features, scopes)

    def to_another_destination(self) -> "Probe":
        moved = [msgspec.structs.replace(scope, address=_UNKNOWN_DESTINATION, domain=0) for scope in self.scopes]
        return replace(self, scopes=moved)


def _on_port(scope: Scope, port: int) -> Scope:
    own_port = split_protocol_and_port(scope.protocol_and_port)[1]
    return msgspec.structs.replace(scope, protocol_and_port=scope.protocol_and_port - own_port + port)


class Model:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.scorer = Scorer(bundle)
        self._corrections = CorrectionTable(entries_of(bundle), bundle.manifest.classes)

    def takes(self, features: Features) -> bool:
        return set(self.bundle.manifest.encoder.schema) <= {*features.names, *features.categoricals}

    def encode(self, features: Features) -> np.ndarray:
        return np.nan_to_num(self.scorer.encode(features))

    def labelled(self, probe: Probe) -> LabelledRows:
        classes = self.bundle.manifest.classes
        return LabelledRows(self.encode(probe.features), np.array([classes.index(name) for name in probe.labels]))

    def predict(self, probe: Probe) -> Verdicts:
        verdicts = self.scorer.predict(self.encode(probe.features))
        if probe.scopes and len(self._corrections):
            self._corrections.correct(verdicts, probe.features, Services.of_scopes(probe.scopes))
        return verdicts

    def flags(self, probe: Probe) -> np.ndarray:
        """Novelty is left out: it follows a site's traffic, and has a budget of its own."""
        verdicts = self.predict(probe)
        return (verdicts.label > 0) & ~verdicts.novel

    def is_right(self, probe: Probe) -> np.ndarray:
        return np.array(self.bundle.manifest.classes)[self.predict(probe).label] == np.array(probe.labels)


def resembles(rows: Features, correction: Correction, margin: float = BENIGN_MARGIN) -> np.ndarray:
    """Which rows could be flows of the labelled behaviour. Samples name no service, so this goes by port and size."""
    alike = np.ones(len(rows), bool)
    for name, (low, high) in limits_of(correction.features, margin).items():
        alike &= (low <= rows[name]) & (rows[name] <= high)
    codes = np.unique(_port_codes(correction.features))
    return alike if len(codes) > _MANY_PORTS else alike & np.isin(_port_codes(rows), codes)


def _port_codes(features: Features) -> np.ndarray:
    return (1 << np.arange(len(PORT_CODE))) @ (features.rows(PORT_CODE) > 0)
