"""What a user can choose about training. It imports nothing heavy, so that `--help` is quick."""

import math
from dataclasses import dataclass
from importlib.util import find_spec

from edgeids_streams.runtime.errors import UserError, missing_extra

RECIPES = ("default", "mdpca-dbn", "dbn", "dt-pca-dnn", "fruitfly-ae", "anfis-resnet")
BALANCING = ("none", "smote", "weights", "sampling")
SCALINGS = ("min-max", "log", "quantile", "robust", "log+quantile")
IMPUTERS = ("fcmrp", "rkmc", "median")
NOVELTIES = ("centres", "autoencoder")
HEADS = ("bpn", "softmax")
FALSE_ALARM_RATE = 0.0005
SITES = 600
MAX_FALSE_ALARM_RATE = 0.5
MAX_CLUSTERS = 16
MAX_LAYER_WIDTH = 4096
MAX_RULES = 1024
MAX_CHANNELS = 64

_CHOICES = {
    "recipe": RECIPES,
    "balance": BALANCING,
    "scaling": SCALINGS,
    "imputer": IMPUTERS,
    "head": HEADS,
    "novelty": NOVELTIES,
}
_RANGES = {
    "seed": (0, 2**31 - 1),
    "false_alarm_rate": (0, MAX_FALSE_ALARM_RATE),
    "epochs": (1, math.inf),
    "clusters": (1, MAX_CLUSTERS),
    "pca": (0, 1),
    "purity": (0, 1),
    "search": (1, math.inf),
    "rules": (0, MAX_RULES),
    "width": (1, MAX_CHANNELS),
}


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the recipe."""

    recipe: str = "default"
    seed: int = 0
    false_alarm_rate: float | None = None
    novelty: str | None = None
    hidden: tuple[int, ...] | None = None
    epochs: int | None = None
    scaling: str | None = None
    balance: str | None = None
    clusters: int | None = None
    pca: float | None = None
    pretrain: bool = True
    rescale: bool = False  # Pre-train as `default` does, and not as the recipe's paper does.
    purity: float = 0.998
    imputer: str = "fcmrp"
    head: str = "bpn"
    search: int = 12
    rules: int = 192
    width: int = 8

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UserError(f"{name} is one of {', '.join(choices)}, and not {getattr(self, name)!r}")
        for name, (lowest, highest) in _RANGES.items():
            if getattr(self, name) is not None and not lowest <= getattr(self, name) <= highest:
                raise UserError(f"{name} must be from {lowest} to {highest}")
        if not all(0 < width <= MAX_LAYER_WIDTH for width in self.hidden or ()):
            raise UserError(f"hidden layers must be from 1 to {MAX_LAYER_WIDTH} wide")


def need_trainer_extra(purpose: str) -> None:
    if not all(map(find_spec, ("tensorflow", "sklearn", "flask"))):
        raise missing_extra("trainer", purpose)
