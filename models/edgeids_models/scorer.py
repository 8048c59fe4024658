"""The one scorer, for every recipe.

encode > [impute] > [tree screens obvious attacks] > networks > [memberships weigh them] > [novelty] > verdict
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models import bundle as parts
from edgeids_models.bundle import Arrays, Bundle
from edgeids_models.centres import Centres, Usual, memberships
from edgeids_models.features import Features
from edgeids_models.network import checked_network
from edgeids_streams.errors import UserError
from edgeids_streams.readers.layouts import Expected


@dataclass
class Verdicts:
    """`score` is the chance of an attack. `novel` marks rows flagged only for being unlike benign traffic."""

    label: np.ndarray
    score: np.ndarray
    novel: np.ndarray
    chances: np.ndarray  # A row for each class.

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
            self._clusters = Centres(clusters["centres"], clusters["cluster"]) if clusters else None
            self._usual = Usual(**usual) if usual else None
            self.judge(np.zeros((len(self.manifest.encoder.inputs), 2), np.float32))
        except (ValueError, RuntimeError, KeyError, IndexError, TypeError) as error:
            raise UserError(f"the model's parts do not fit together: {error}") from None

    def expects(self, chosen: Expected) -> Expected:
        """The user's choices about the input, with what the model needs of it."""
        schema = self.manifest.encoder.schema if self.manifest.kind == "table" else None
        return replace(chosen, kind=self.manifest.kind, schema=schema)

    def __call__(self, features: Features) -> Verdicts:
        step = 3072
        if len(features) <= step:
            return self.judge(self.encode(features))
        return Verdicts.join([self(features.take(slice(at, at + step))) for at in range(0, len(features), step)])

    def encode(self, features: Features) -> np.ndarray:
        levels = self.manifest.encoder.encode(features)
        if self._imputer:
            impute(levels, self._imputer)
        elif self.manifest.kind == "table":
            self.manifest.encoder.fill(levels)
        return levels

    def judge(self, levels: np.ndarray) -> Verdicts:
        if self._tree:
            leaf = descend(levels, self._tree)
            chances, rest = self._tree["chances"].T[:, leaf], ~self._tree["screens"][leaf]
            chances[:, rest] = self._chances(levels[:, rest])
        else:
            chances = self._chances(levels)
        score = np.maximum(1 - chances[0], 0)
        attack, novel = score >= self.manifest.threshold, np.zeros(len(score), bool)
        if self._usual and self.manifest.novelty_threshold is not None:
            novel = (self._usual.distance(levels) > self.manifest.novelty_threshold) & ~attack
            if self._continued is not None:  # A long flow is judged novel once, not at each report.
                novel &= levels[self._continued] < 0
            score[novel] = self.manifest.threshold
        label = np.zeros(len(score), np.int16)
        flagged = np.flatnonzero(attack | novel)
        label[flagged] = 1 + chances[1:, flagged].argmax(axis=0)
        return Verdicts(label, score, novel, chances)

    def memberships(self, levels: np.ndarray) -> np.ndarray:
        if self._clusters is None:
            return np.ones((1, levels.shape[1]), np.float32)
        return memberships(self._clusters.nearest(levels), self.manifest.sigma)

    def _chances(self, levels: np.ndarray) -> np.ndarray:
        """Equation 28: each sub-network's softmax, weighed by the row's membership of its cluster."""
        weights = self.memberships(levels)
        odds = self._network(levels).reshape(len(weights), len(self.manifest.classes), levels.shape[1])
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        # Python's sum adds in one order whatever the batch size, and numpy's does not.
        odds *= (weights / sum(odds.swapaxes(0, 1)))[:, None]
        return np.asarray(sum(odds))


def descend(levels: np.ndarray, tree: Arrays) -> np.ndarray:
    """The leaf that each column reaches. A leaf's children are itself."""
    node, columns = np.zeros(levels.shape[1], np.intp), np.arange(levels.shape[1])
    for _ in range(min(int(tree["depth"][0]), 32)):
        right = levels[tree["input"][node], columns] > tree["threshold"][node]
        node = tree["children"][node, right.view(np.int8)]
    return node


def impute(levels: np.ndarray, imputer: Arrays) -> None:
    """Fills empty cells from the nearest cluster, by the cells that a row has.

    A row that is nearly as close to a second cluster lies in a boundary, and takes the mean of the upper
    approximation. Any other takes that of the lower.
    """
    holed = np.flatnonzero(np.isnan(levels).any(axis=0))
    rows = levels[:, holed].astype(np.float64)
    known, centres = ~np.isnan(rows), imputer["centres"].astype(np.float64)
    filled = np.where(known, rows, 0)
    distances = (filled**2).sum(axis=0) - 2 * centres @ filled + centres**2 @ known
    nearest, (closest, second) = distances.argmin(axis=0), np.sort(distances, axis=0)[:2]
    unsure = second <= closest * float(imputer["boundary"][0]) ** 2
    means = np.where(unsure, imputer["upper"][nearest].T, imputer["lower"][nearest].T)
    levels[:, holed] = np.where(known, rows, means)
