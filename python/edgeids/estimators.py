"""Each recipe as a scikit-learn classifier. It predicts with the int8 model, as an agent would."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from edgeids.columns import Columns, named_columns, rows_of, schema_of
from edgeids.inputs import FilePath, listed
from edgeids.model import Model
from edgeids_models.features import registry
from edgeids_models.features.matrix import Features
from edgeids_models.inference.scorer import Verdicts
from edgeids_streams.formats.labels import RowLabels
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.formats.tables import choose_columns
from edgeids_streams.records.class_names import class_key
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.datasets import examples
from edgeids_trainer.options import Options, need_trainer_extra

need_trainer_extra("An estimator")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402


@dataclass(kw_only=True, eq=False, repr=False)
class RecipeClassifier(ClassifierMixin, BaseEstimator):
    """The parameters are the options of `edgeids train`, and None leaves a choice to the recipe.

    X is a DataFrame, a dict of columns or an array. If its columns are those of `edgeids.features`, the model takes
    flows; otherwise it takes tables with these columns.
    """

    recipe: ClassVar[str]

    benign_label: Any = None  # The value in y that means benign, if it is none of benign, normal, 0 and False.
    keep_columns: Sequence[str] = ()
    drop_columns: Sequence[str] = ()
    false_alarm_rate: float | None = None
    novelty: str | None = None
    epochs: int | None = None
    scaling: str | None = None
    balance: str | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        from edgeids_trainer.training.train import train

        columns = _columns(X)
        y = column_or_1d(y, warn=True)
        check_consistent_length(y, *columns.values())
        if any(value is None for value in y):
            raise ValueError("some rows have no label; leave them out")
        check_classification_targets(y)
        self.classes_, class_of_row = np.unique(y, return_inverse=True)
        names = self._class_names()
        found = self._examples(columns, names[class_of_row])
        bundle, kit = train(found, self._options())
        self.model_ = Model(bundle, kit.to_bytes(bundle))
        self._outputs = found.label[np.unique(class_of_row, return_index=True)[1]]  # The model's, for each of classes_.
        self._column_names = list(columns)
        self.n_features_in_ = len(columns)
        if left_out := [f"{name} ({why})" for name, why in self.model_.left_out.items() if why != "--drop-column"]:
            warnings.warn(f"left out: {', '.join(left_out)}; see keep_columns and drop_columns", stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        verdicts = self._verdicts(X)
        attacks = np.flatnonzero(self._outputs)
        likeliest = attacks[verdicts.probabilities[self._outputs[attacks]].argmax(axis=0)]
        return self.classes_[np.where(verdicts.label > 0, likeliest, self._outputs.argmin())]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. A row that novelty flags has an attack probability of the threshold."""
        verdicts = self._verdicts(X)
        is_attack = self._outputs > 0
        probabilities = verdicts.probabilities[self._outputs].astype(np.float64)
        probabilities[is_attack] += np.finfo(np.float32).tiny
        probabilities[is_attack] *= verdicts.score / probabilities[is_attack].sum(axis=0)
        probabilities[~is_attack] = (1 - verdicts.score) / np.count_nonzero(~is_attack)
        return probabilities.T

    def export(self, path: FilePath) -> None:
        """Writes the bundle, with its kit beside it, for `edgeids scan --model` or `edgeids models publish`."""
        check_is_fitted(self, "model_")
        self.model_.save(path)

    def _benign_labels(self) -> tuple[str, ...]:
        return () if self.benign_label is None else (str(self.benign_label),)

    def _class_names(self) -> np.ndarray:
        """What the bundle calls each of `classes_`."""
        labels = RowLabels(self._benign_labels())
        names = [labels.name(str(value)) or str(value) for value in self.classes_]
        if BENIGN not in names:
            raise ValueError(f"no value of y means benign; set benign_label to one of {self.classes_[:8].tolist()}")
        if "" in names:
            raise ValueError("some rows have no label; leave them out")
        return np.array(names, object)

    def _examples(self, columns: Columns, label: np.ndarray) -> examples.Examples:
        if set(columns) == set(registry.NAMES) and not self.drop_columns:
            rows = replace(rows_of(columns, dict.fromkeys(registry.NAMES, False)), label=label)
            own = sorted(set(label) - set(FLOW_CLASSES), key=class_key)
            return replace(examples.for_classes(rows, (*FLOW_CLASSES, *own)), kind="flows")
        expected = InputSpec(
            benign_labels=self._benign_labels(),
            keep_columns=listed(self.keep_columns),
            drop_columns=listed(self.drop_columns),
        )
        label_columns, left_out = choose_columns(list(columns), expected)
        left_out = dict.fromkeys(label_columns, "named as a label") | left_out
        schema = schema_of({name: column for name, column in columns.items() if name not in left_out})
        return examples.from_tables([replace(rows_of(columns, schema), label=label, left_out=left_out)], expected)

    def _options(self) -> Options:
        chosen = {field.name: getattr(self, field.name) for field in fields(Options) if hasattr(self, field.name)}
        seed = self.random_state
        return Options(seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31 - 1), **chosen)

    def _verdicts(self, X: Any) -> Verdicts:
        check_is_fitted(self, "model_")
        columns = _columns(X)
        if not hasattr(X, "items"):
            if len(columns) != self.n_features_in_:
                raise ValueError(f"X has {len(columns)} features, but the model was fitted to {self.n_features_in_}")
            columns = dict(zip(self._column_names, columns.values(), strict=True))
        scorer = self.model_.scorer
        try:
            return scorer(Features.of_rows(rows_of(columns, scorer.manifest.encoder.schema)))
        except UserError as error:
            raise ValueError(str(error)) from None


def _columns(X: Any) -> Columns:
    """An array's columns are named x0, x1 and so on."""
    if hasattr(X, "items"):
        return named_columns(X)
    array = check_array(X, dtype=None, ensure_all_finite=False)
    return {f"x{number}": column for number, column in enumerate(array.T)}


@dataclass(kw_only=True, eq=False, repr=False)
class DefaultClassifier(RecipeClassifier):
    """The `default` recipe."""

    recipe = "default"

    hidden: Sequence[int] | None = None
    clusters: int | None = None
    pretrain: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class MdpcaDbnClassifier(RecipeClassifier):
    """Density-peak clusters, and a deep belief network for each."""

    recipe = "mdpca-dbn"

    hidden: Sequence[int] | None = None
    clusters: int | None = None
    pretrain: bool = True
    rescale: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class DbnClassifier(RecipeClassifier):
    """A deep belief network with quantile scaling and class balancing."""

    recipe = "dbn"

    hidden: Sequence[int] | None = None
    pca: float | None = None
    pretrain: bool = True
    rescale: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class DtPcaDnnClassifier(RecipeClassifier):
    """A screening tree, then PCA and a network."""

    recipe = "dt-pca-dnn"

    hidden: Sequence[int] | None = None
    pca: float | None = None
    purity: float = Options.purity


@dataclass(kw_only=True, eq=False, repr=False)
class FruitflyAeClassifier(RecipeClassifier):
    """Imputation, and a stacked autoencoder that fruit-fly search sizes."""

    recipe = "fruitfly-ae"

    hidden: Sequence[int] | None = None
    imputer: str = Options.imputer
    head: str = Options.head
    search: int = Options.search


@dataclass(kw_only=True, eq=False, repr=False)
class AnfisResnetClassifier(RecipeClassifier):
    """Fuzzy rules, trained together with a ResNet-18."""

    recipe = "anfis-resnet"

    rules: int = Options.rules
    width: int = Options.width
