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
        right, true, given = self.matrix.diagonal(), self.matrix.sum(axis=1), self.matrix.sum(axis=0)
        return {
            name: {
                "rows": int(true[at]),
                "precision": _share(right[at], given[at]),
                "recall": _share(right[at], true[at]),
                "f1": _share(2 * right[at], true[at] + given[at]),
            }
            for at, name in enumerate(self.classes)
        }

    def summary(self) -> dict[str, float | None]:
        matrix = self.matrix
        passed, false, missed, caught = (
            matrix[0, 0],
            matrix[0, 1:].sum(),
            matrix[1:, 0].sum(),
            matrix[1:, 1:].sum(),
        )
        scores = [one["f1"] or 0 for one in self.by_class().values() if one["rows"]]
        return {
            "accuracy": _share(passed + caught, matrix.sum()),
            "class_accuracy": _share(matrix.trace(), matrix.sum()),
            "detection_rate": _share(caught, caught + missed),
            "false_alarm_rate": _share(false, false + passed),
            "precision": _share(caught, caught + false),
            "f1": _share(2 * caught, 2 * caught + false + missed),
            "macro_f1": _share(sum(scores), len(scores)),
        }
