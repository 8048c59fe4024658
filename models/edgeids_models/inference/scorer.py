"""The one scorer, for every recipe.

encode > [impute] > [tree screens obvious attacks] > networks > [memberships weigh them] > [novelty] > verdict
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models import bundle as parts
from edgeids_models.bundle import Arrays, Bundle
from edgeids_models.features.matrix import Features
from edgeids_models.inference.centroids import Centroids, NoveltyDetector, memberships
from edgeids_models.inference.tflite import checked_network
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.runtime.errors import UserError


@dataclass
class Verdicts:
    """`score` is the chance of an attack. `novel` marks rows flagged only for being unlike benign traffic."""

    label: np.ndarray
    score: np.ndarray
    novel: np.ndarray
    probabilities: np.ndarray  # A row for each class.

    @classmethod
    def join(cls, pieces: list["Verdicts"]) -> "Verdicts":
        return cls(*(np.concatenate([vars(piece)[name] for piece in pieces], axis=-1) for name in vars(pieces[0])))


class Scorer:
    """`network` stands in for the bundle's graph, so that the float model can be judged by the same steps."""

    def __init__(self, bundle: Bundle, network: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        self.bundle, self.manifest = bundle, bundle.manifest
        names = self.manifest.encoder.names
        self._continued = names.index("continued") if self.manifest.kind == "flows" and "continued" in names else None
        try:
            self._network = network or checked_network(bundle.parts[parts.NETWORK])
            self._tree, self._imputer = bundle.arrays(parts.TREE), bundle.arrays(parts.IMPUTER)
            clusters, usual = bundle.arrays(parts.CENTRES), bundle.arrays(parts.NOVELTY)
            self._clusters = Centroids(clusters["centres"], clusters["cluster"]) if clusters else None
            self._usual = NoveltyDetector(**usual) if usual else None
            self.judge(np.zeros((len(self.manifest.encoder.inputs), 2), np.float32))
        except (ValueError, RuntimeError, KeyError, IndexError, TypeError) as error:
            raise UserError(f"the model's parts do not fit together: {error}") from None

    def expects(self, chosen: InputSpec) -> InputSpec:
        """The user's choices about the input, with what the model needs of it."""
        schema = self.manifest.encoder.schema if self.manifest.kind == "table" else None
        return replace(chosen, kind=self.manifest.kind, schema=schema)

    def __call__(self, features: Features) -> Verdicts:
        step = 3072
        if len(features) <= step:
            return self.judge(self.encode(features))
        return Verdicts.join([self(features.take(slice(at, at + step))) for at in range(0, len(features), step)])

    def encode(self, features: Features) -> np.ndarray:
        quantized = self.manifest.encoder.encode(features)
        if self._imputer:
            impute(quantized, self._imputer)
        elif self.manifest.kind == "table":
            self.manifest.encoder.fill(quantized)
        return quantized

    def judge(self, quantized: np.ndarray) -> Verdicts:
        if self._tree:
            leaf = descend(quantized, self._tree)
            probabilities, rest = self._tree["chances"].T[:, leaf], ~self._tree["screens"][leaf]
            probabilities[:, rest] = self._probabilities(quantized[:, rest])
        else:
            probabilities = self._probabilities(quantized)
        score = np.maximum(1 - probabilities[0], 0)
        attack, novel = score >= self.manifest.threshold, np.zeros(len(score), bool)
        if self._usual and self.manifest.novelty_threshold is not None:
            novel = (self._usual.distance(quantized) > self.manifest.novelty_threshold) & ~attack
            if self._continued is not None:  # A long flow is judged novel once, not at each report.
                novel &= quantized[self._continued] < 0
            score[novel] = self.manifest.threshold
        label = np.zeros(len(score), np.int16)
        flagged = np.flatnonzero(attack | novel)
        label[flagged] = 1 + probabilities[1:, flagged].argmax(axis=0)
        return Verdicts(label, score, novel, probabilities)

    def memberships(self, quantized: np.ndarray) -> np.ndarray:
        if self._clusters is None:
            return np.ones((1, quantized.shape[1]), np.float32)
        return memberships(self._clusters.nearest(quantized), self.manifest.sigma)

    def _probabilities(self, quantized: np.ndarray) -> np.ndarray:
        """Equation 28: each sub-network's softmax, weighed by the row's membership of its cluster."""
        weights = self.memberships(quantized)
        odds = self._network(quantized).reshape(len(weights), len(self.manifest.classes), quantized.shape[1])
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        # Python's sum adds in one order whatever the batch size, and numpy's does not.
        odds *= (weights / sum(odds.swapaxes(0, 1)))[:, None]
        return np.asarray(sum(odds))


def descend(quantized: np.ndarray, tree: Arrays) -> np.ndarray:
    """The leaf that each column reaches. A leaf's children are itself."""
    node, columns = np.zeros(quantized.shape[1], np.intp), np.arange(quantized.shape[1])
    for _ in range(min(int(tree["depth"][0]), 32)):
        right = quantized[tree["input"][node], columns] > tree["threshold"][node]
        node = tree["children"][node, right.view(np.int8)]
    return node


def impute(quantized: np.ndarray, imputer: Arrays) -> None:
    """Fills empty cells from the nearest cluster, by the cells that a row has.

    A row that is nearly as close to a second cluster lies in a boundary, and takes the mean of the upper
    approximation. Any other takes that of the lower.
    """
    holed = np.flatnonzero(np.isnan(quantized).any(axis=0))
    rows = quantized[:, holed].astype(np.float64)
    known, centres = ~np.isnan(rows), imputer["centres"].astype(np.float64)
    filled = np.where(known, rows, 0)
    distances = (filled**2).sum(axis=0) - 2 * centres @ filled + centres**2 @ known
    nearest, (closest, second) = distances.argmin(axis=0), np.sort(distances, axis=0)[:2]
    unsure = second <= closest * float(imputer["boundary"][0]) ** 2
    means = np.where(unsure, imputer["upper"][nearest].T, imputer["lower"][nearest].T)
    quantized[:, holed] = np.where(known, rows, means)
