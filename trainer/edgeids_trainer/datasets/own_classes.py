"""Classes of flows that users name themselves, beside our four."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeids_streams.records.class_names import MAX_CLASSES, class_key, class_numbers, label_names
from edgeids_streams.records.flows import SOME_ATTACK, UNLABELLED, Flows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log
from edgeids_trainer.datasets.examples import Examples

MIN_FLOWS = 10
MIN_SHARE = 0.01  # Of the training rows. A rarer class is repeated, or the simulated sites would drown it.


def extended_classes(classes: tuple[str, ...], captures: Sequence[Flows]) -> tuple[str, ...]:
    """A model's classes, and after them each that the captures name and it lacks."""
    labels, counts = np.unique(np.concatenate([capture.label for capture in captures]), return_counts=True)
    is_new = (labels > SOME_ATTACK) & (class_numbers(labels, classes) == UNLABELLED)
    new = dict(zip(label_names(labels[is_new]), counts[is_new].tolist(), strict=True))
    if len(classes) + len(new) > MAX_CLASSES:
        raise UserError(f"the flows have over {MAX_CLASSES} different labels; the limit is {MAX_CLASSES} classes")
    for name, count in new.items():
        if count < MIN_FLOWS:
            raise UserError(
                f"only {count} flows are labelled {name!r}, and a new class needs {MIN_FLOWS}; "
                "if it is a slip, correct it, and if it means benign, name it with --benign-label"
            )
        log.info("new attack class %r, from %d flows", name, count)
    return (*classes, *sorted(new, key=class_key))


def with_classes(examples: Examples, classes: tuple[str, ...]) -> Examples:
    """The examples, which have flows' labels, numbered for a model with these classes."""
    if classes == examples.classes:
        return examples
    label = class_numbers(examples.label, classes)
    rows = [np.arange(len(label))]
    for number in range(len(examples.classes), len(classes)):
        members = np.flatnonzero(label == number)
        rows.append(np.resize(members, max(int(MIN_SHARE * len(label)) - len(members), 0) if len(members) else 0))
    return replace(examples, classes=classes, label=label).take(np.concatenate(rows))
