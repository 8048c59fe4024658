"""The figures that come of a confusion matrix. It needs only numpy, so any install can evaluate."""

from dataclasses import dataclass

import numpy as np


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


@dataclass(frozen=True)
class Figures:
    """`matrix` has a row for each true class and a column for each verdict. Class 0 is benign.

    Rows past the model's own classes are attacks that it has no name for.
    """

    matrix: np.ndarray
    classes: tuple[str, ...]

    @classmethod
    def of(cls, truth: np.ndarray, verdict: np.ndarray, classes: tuple[str, ...]) -> "Figures":
        size = len(classes)
        return cls(np.bincount(truth.astype(int) * size + verdict, minlength=size**2).reshape(size, size), classes)

    def by_class(self) -> dict[str, dict[str, float | None]]:
        correct = self.matrix.diagonal()
        actual = self.matrix.sum(axis=1)
        predicted = self.matrix.sum(axis=0)
        return {
            name: {
                "rows": int(actual[at]),
                "precision": _share(correct[at], predicted[at]),
                "recall": _share(correct[at], actual[at]),
                "f1": _share(2 * correct[at], actual[at] + predicted[at]),
            }
            for at, name in enumerate(self.classes)
        }

    def summary(self) -> dict[str, float | None]:
        matrix = self.matrix
        true_negatives = matrix[0, 0]
        false_positives = matrix[0, 1:].sum()
        false_negatives = matrix[1:, 0].sum()
        true_positives = matrix[1:, 1:].sum()
        scores = [figures["f1"] or 0 for figures in self.by_class().values() if figures["rows"]]
        return {
            "accuracy": _share(true_negatives + true_positives, matrix.sum()),
            "class_accuracy": _share(matrix.trace(), matrix.sum()),
            "detection_rate": _share(true_positives, true_positives + false_negatives),
            "false_alarm_rate": _share(false_positives, false_positives + true_negatives),
            "precision": _share(true_positives, true_positives + false_positives),
            "f1": _share(2 * true_positives, 2 * true_positives + false_positives + false_negatives),
            "macro_f1": _share(sum(scores), len(scores)),
        }
