"""What a user can choose about training. It imports nothing heavy, so that `--help` is quick."""

from dataclasses import dataclass

RECIPES = ("default", "mdpca-dbn", "dbn", "dt-pca-dnn", "fruitfly-ae", "anfis-resnet")
BALANCING = ("none", "smote", "weights", "sampling")
SCALINGS = ("min-max", "log", "quantile", "robust", "log+quantile")
FALSE_ALARM_RATE = 0.0005
SITES = 600


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the recipe."""

    recipe: str = "default"
    seed: int = 0
    false_alarm_rate: float | None = None
    hidden: tuple[int, ...] | None = None
    epochs: int | None = None
    scaling: str | None = None
    balance: str | None = None
    clusters: int | None = None
    pca: float | None = None
    pretrain: bool = True
    rescale: bool = False  # Pre-train as `default` does, and not as the recipe's paper does.
    imputer: str = "fcmrp"
    head: str = "bpn"
    search: int = 12
    rules: int = 64
    width: int = 8
