"""The one scorer, for every recipe.

encode > [impute] > [tree screens obvious attacks] > networks > [memberships weigh them] > [novelty] > verdict
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeids_models.bundle import CENTRES, IMPUTER, NETWORK, TREE, Bundle, TableSource
from edgeids_models.companions import COMPANIONS, Companion
from edgeids_models.features.matrix import Features
from edgeids_models.inference.centroids import Centroids, memberships
from edgeids_models.inference.imputer import impute
from edgeids_models.inference.novelty import detector_of
from edgeids_models.inference.tflite import checked_network
from edgeids_models.inference.tree import PROBABILITIES_ARRAY, find_leaves
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.runtime.errors import UserError

_BLOCK_ROWS = 3072  # Scored at a time, so that the intermediate arrays stay in the cache.


@dataclass
class Verdicts:
    """`score` is the probability of an attack. `novel` marks rows flagged only for being unlike benign traffic."""

    label: np.ndarray
    score: np.ndarray
    novel: np.ndarray
    probabilities: np.ndarray  # A row for each class.

    @classmethod
    def join(cls, pieces: list["Verdicts"]) -> "Verdicts":
        return cls(*(np.concatenate([vars(piece)[name] for piece in pieces], axis=-1) for name in vars(pieces[0])))

    def take(self, rows: np.ndarray | slice) -> "Verdicts":
        return Verdicts(*(column[..., rows] for column in vars(self).values()))


class Scorer:
    """`network` stands in for the bundle's graph, so that the float model can be evaluated by the same steps."""

    def __init__(self, bundle: Bundle, network: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        names = self.manifest.encoder.names
        self._is_table = self.manifest.kind == "table"
        self._continued_input = names.index("continued") if "continued" in names and not self._is_table else None
        try:
            self._network = network or checked_network(bundle.parts[NETWORK])
            self._tree = bundle.arrays(TREE)
            self._imputer = bundle.arrays(IMPUTER)
            clusters = bundle.arrays(CENTRES)
            self._clusters = Centroids(clusters["centres"], clusters["cluster"]) if clusters else None
            self._novelty = detector_of(bundle)
            self.predict(np.zeros((len(self.manifest.encoder.inputs), 2), np.float32))
        except (ValueError, RuntimeError, KeyError, IndexError, TypeError) as error:
            raise UserError(f"the model's parts do not fit together: {error}") from None
        self._companions: dict[Companion, Scorer] = {}
        for companion in COMPANIONS.values():  # A damaged one must be refused now, and not at its first use.
            if companion.part in bundle.parts:
                self.companion(companion)

    def companion(self, companion: Companion) -> "Scorer":
        if companion not in self._companions:
            self._companions[companion] = Scorer(self.bundle.companion(companion))
        return self._companions[companion]

    def expects(self, chosen: InputSpec) -> InputSpec:
        """The user's choices about the input, with what the model needs of it."""
        if not self._is_table:
            return replace(chosen, kind="flows", schema=None)
        source = self.manifest.source or TableSource()
        return replace(
            chosen,
            kind="table",
            schema=self.manifest.encoder.schema,
            benign_labels=chosen.benign_labels or source.benign_labels,
            model_label_column=source.label_column,
            model_classes=self.manifest.classes,
        )

    def __call__(self, features: Features) -> Verdicts:
        if len(features) <= _BLOCK_ROWS:
            return self.predict(self.encode(features))
        blocks = (features.take(slice(at, at + _BLOCK_ROWS)) for at in range(0, len(features), _BLOCK_ROWS))
        return Verdicts.join([self(block) for block in blocks])

    def encode(self, features: Features) -> np.ndarray:
        """The quantized inputs, with a column for each row of data."""
        quantized = self.manifest.encoder.encode(features)
        if self._imputer:
            impute(quantized, self._imputer)
        elif self._is_table:
            self.manifest.encoder.fill(quantized)
        return quantized

    def predict(self, quantized: np.ndarray) -> Verdicts:
        probabilities = self._probabilities(quantized)
        score = np.maximum(1 - probabilities[0], 0)
        attack = score >= self.manifest.threshold
        novel = self._is_novel(quantized, ~attack)
        score[novel] = self.manifest.threshold
        label = np.zeros(len(score), np.int16)
        flagged = np.flatnonzero(attack | novel)
        label[flagged] = 1 + probabilities[1:, flagged].argmax(axis=0)
        return Verdicts(label=label, score=score, novel=novel, probabilities=probabilities)

    def memberships(self, quantized: np.ndarray) -> np.ndarray:
        if self._clusters is None:
            return np.ones((1, quantized.shape[1]), np.float32)
        return memberships(self._clusters.nearest(quantized), self.manifest.sigma)

    def _is_novel(self, quantized: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if not self._novelty or self.manifest.novelty_threshold is None:
            return np.zeros(quantized.shape[1], bool)
        if self._continued_input is not None:  # A long flow is novel once, and not at each report.
            wanted = wanted & (quantized[self._continued_input] < 0)
        return self._novelty.beyond(quantized, self.manifest.novelty_threshold, wanted)

    def _probabilities(self, quantized: np.ndarray) -> np.ndarray:
        if not self._tree:
            return self._network_probabilities(quantized)
        leaves = find_leaves(quantized, self._tree)
        probabilities = self._tree[PROBABILITIES_ARRAY].T[:, leaves]
        unscreened = ~self._tree["screens"][leaves]
        probabilities[:, unscreened] = self._network_probabilities(quantized[:, unscreened])
        return probabilities

    def _network_probabilities(self, quantized: np.ndarray) -> np.ndarray:
        """Equation 28: each sub-network's softmax, weighted by the row's membership of its cluster."""
        weights = self.memberships(quantized)
        logits = self._network(quantized).reshape(len(weights), len(self.manifest.classes), quantized.shape[1])
        logits -= logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits, out=logits)
        # Python's sum adds in one order whatever the batch size, and numpy's does not.
        exponentials *= (weights / sum(exponentials.swapaxes(0, 1)))[:, None]
        return np.asarray(sum(exponentials))
