"""A model: loaded from a bundle or newly trained, and ready to predict or to be saved."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeids.inputs import FilePath, Paths, Source, batches_of, listed, path_texts
from edgeids_agent.scanning import Scan
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.options import SITES, Options, need_trainer_extra
from edgeids_trainer.training import kit


@dataclass(frozen=True)
class Predictions:
    """Each array has an entry for each flow or table row."""

    label: np.ndarray  # Class names.
    score: np.ndarray  # The probability of an attack.
    novel: np.ndarray  # Whether it is flagged only for being unlike benign traffic.
    probabilities: np.ndarray  # A column for each of the model's classes.


class Model:
    """An int8 model, run by the same code as on a gateway. Get one from `load`, `train` or an estimator."""

    def __init__(self, bundle: Bundle, kit_bytes: bytes | None = None) -> None:
        self.scorer = Scorer(bundle)
        self._kit_bytes = kit_bytes

    def __reduce__(self) -> tuple[type, tuple[Bundle, bytes | None]]:
        """The interpreter cannot be pickled, so it is made again."""
        return Model, (self.scorer.bundle, self._kit_bytes)

    def __repr__(self) -> str:
        return f"Model(recipe={self.recipe!r}, kind={self.kind!r}, classes={self.classes!r})"

    @property
    def recipe(self) -> str:
        return self.scorer.manifest.recipe

    @property
    def kind(self) -> str:
        """What it takes: "flows" or "table"."""
        return self.scorer.manifest.kind

    @property
    def classes(self) -> tuple[str, ...]:
        """The first is "benign"."""
        return self.scorer.manifest.classes

    @property
    def inputs(self) -> tuple[str, ...]:
        """The features or columns that it reads."""
        return tuple(self.scorer.manifest.encoder.schema)

    @property
    def left_out(self) -> dict[str, str]:
        """The columns of its training table that it does not read, each with the reason."""
        source = self.scorer.manifest.source
        return dict(source.left_out) if source else {}

    def predict(self, source: Source, *, local: Sequence[str] = (), format: str | None = None) -> Predictions:
        """The verdicts of `edgeids scan --verdicts`. Each call starts with no history of earlier flows."""
        run = Scan(DetectionSettings(local=listed(local)), self.scorer)
        none = self.scorer.predict(np.empty((len(self.scorer.manifest.encoder.inputs), 0), np.float32))
        found = Verdicts.join([none, *(scored.verdicts for _, scored in run.scored(batches_of(source, run, format)))])
        return Predictions(
            label=np.array(self.classes, object)[found.label],
            score=found.score,
            novel=found.novel,
            probabilities=found.probabilities.T,
        )

    def save(self, path: FilePath) -> None:
        """Writes the bundle, and beside it the kit that further training needs."""
        kit.write(Path(path), self.scorer.bundle, self._kit_bytes)


def load(path: FilePath = "builtin") -> Model:
    """The model in a bundle file, or the built-in one."""
    name = os.fspath(path)
    return Model(Bundle.load(name), kit.read_bytes(name))


def train(
    paths: Paths,
    *,
    start: FilePath | None = None,
    simulate: int = SITES,
    format: str | None = None,
    label_column: str | None = None,
    benign_labels: Sequence[str] = (),
    keep_columns: Sequence[str] = (),
    drop_columns: Sequence[str] = (),
    **options: Any,
) -> Model:
    """What `edgeids train` does. `start` is its `--from`, and `options` are its others, such as `recipe` and `seed`."""
    need_trainer_extra("Training")
    from edgeids_trainer.training.from_files import train_on_files

    expected = InputSpec(
        format=format,
        label_column=label_column,
        benign_labels=listed(benign_labels),
        keep_columns=listed(keep_columns),
        drop_columns=listed(drop_columns),
    )
    base = None if start is None else os.fspath(start)
    bundle, made = train_on_files(
        path_texts(paths), Options(**options), expected, Problems(), start=base, sites=simulate
    )
    return Model(bundle, made.to_bytes(bundle))
