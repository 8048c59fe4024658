"""Class names as people spell them, and the numbers that a flow's `label` column gives them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from edgeids_streams.records.flows import FLOW_CLASSES, SOME_ATTACK, UNLABELLED

ATTACK = "attack"  # The name of SOME_ATTACK.
MAX_CLASSES = 100
MAX_NAME_LENGTH = 100

# Labels past SOME_ATTACK are users' own classes. They are numbered as this process meets them, so that batches
# from different files agree. A model has its own order; `class_numbers` translates.
_names = [*FLOW_CLASSES, ATTACK]


def class_key(name: str) -> str:
    """What two spellings of one class share. CICFlowMeter's files spell one dash in three ways."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\u2010-\u2015\x96\ufffd]+", "-", re.sub(r"^(-?\d+)\.0+$", r"\1", folded))


def own_label(name: str) -> int:
    """The label of a class that is not one of ours. Past the most that a label can number, it is just an attack."""
    keys = list(map(class_key, _names))
    name = name[:MAX_NAME_LENGTH]
    if class_key(name) in keys:
        return keys.index(class_key(name))
    if len(_names) > np.iinfo(np.int8).max:
        return SOME_ATTACK
    _names.append(name)
    return len(_names) - 1


def label_names(label: np.ndarray) -> np.ndarray:
    """Each flow's class name, or None where it has no label."""
    known = np.where(label < len(_names), label, SOME_ATTACK)  # A stored label may come from another process.
    return np.array([*_names, None], object)[known]


def class_numbers(label: np.ndarray, classes: Sequence[str], otherwise: int = UNLABELLED) -> np.ndarray:
    """Each flow's place among a model's classes, or `otherwise` for an attack that the model has no class for."""
    places = {class_key(name): number for number, name in enumerate(classes)}
    numbers = np.full(np.iinfo(np.int8).max + 2, otherwise)
    numbers[: len(_names)] = [places.get(class_key(name), otherwise) for name in _names]
    numbers[UNLABELLED] = UNLABELLED
    return numbers[label]
