"""Finds, by their contents, the columns of a table that would teach a model the answers and not the traffic."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edgeids_streams.records.flows import BENIGN
from edgeids_streams.records.table import Rows

MIN_ROWS = 20
MIN_EXPLAINED = 0.95  # The share of a blind guess's errors that a column must remove, to count as giving the answer.
MAX_CODES = 10  # A numeric column with no more values than this, or than twice the classes, may be a code.
MIN_ORDERED = 0.95  # Of the steps from row to row. A counter may start again in each file or class.
MIN_EXPECTED_REPEATS = 12
MIN_DISTINCT_TEXT = 0.5
EPOCH_RANGE = 9e8, 2.5e9  # In seconds: from 1998 to 2049.
MAX_EPOCH_SPAN = 3e8  # About ten years.
TEXT_SAMPLE = 500

_TEXT_PATTERNS = {
    "holds addresses": re.compile(
        r".*\b(\d{1,3}\.){3}\d{1,3}\b.*|([\da-f]{0,4}:){3,7}[\da-f]{0,4}|[\da-f]*::[\da-f:]*|([\da-f]{2}-){5}[\da-f]{2}"
    ),
    "holds times": re.compile(r".*(\b\d\d?:\d\d\b|\b\d{1,4}([/.-])\d\d?\2\d{2,4}(\b|t)).*"),
}


@dataclass(frozen=True)
class ColumnFindings:
    left_out: dict[str, str]  # With the reason for each.
    decisive: list[str]  # Measurements that tell attacks from benign rows by one cut. They stay inputs.


def judge_columns(tables: Sequence[Rows], label: np.ndarray, keep: Collection[str] = ()) -> ColumnFindings:
    """`label` has the class name of each row of all the tables."""
    rows = Rows.join(tables)
    left_out = {}
    for name in rows.columns:
        if name not in keep and (reason := _identifier_kind([table.columns[name] for table in tables])):
            left_out[name] = reason
    labelled = label != ""
    columns = {name: column[labelled] for name, column in rows.columns.items() if name not in (*left_out, *keep)}
    attack = label[labelled] != BENIGN
    if len(attack) < MIN_ROWS or attack.all() or not attack.any():
        return ColumnFindings(left_out, [])
    classes = _codes(label[labelled])
    codes = {name: _codes(column) for name, column in columns.items()}
    telling = [name for name in columns if _gives_answer(columns[name], codes[name], attack, classes)]
    left_out |= dict.fromkeys([*telling, *_class_flags(codes, attack, classes)], "gives the label away")
    decisive = [name for name in columns if name not in left_out and _separates(columns[name], attack)]
    return ColumnFindings(left_out, decisive)


def _identifier_kind(parts: Sequence[np.ndarray]) -> str | None:
    """`parts` are one column of each file."""
    column = np.concatenate(parts)
    if column.dtype == object:
        return _text_kind(column[column != ""])
    longest = max(parts, key=len)
    if _numbers_rows(longest[np.isfinite(longest)]):
        return "numbers the rows"
    return "holds times" if _holds_epoch_times(column[np.isfinite(column)]) else None


def _text_kind(column: np.ndarray) -> str | None:
    sample = column[:: len(column) // TEXT_SAMPLE + 1]
    for kind, pattern in _TEXT_PATTERNS.items():
        if 2 * sum(bool(pattern.fullmatch(cell[:100])) for cell in sample) > len(sample):
            return kind
    if len(column) >= MIN_ROWS and len(set(column)) > MIN_DISTINCT_TEXT * len(column):
        return "names the rows"
    return None


def _numbers_rows(column: np.ndarray) -> bool:
    """It rises or falls with the rows, or it is whole numbers that would repeat if they measured anything."""
    if len(column) < MIN_ROWS:
        return False
    steps = np.diff(column)
    distinct = np.unique(column)
    if max((steps > 0).mean(), (steps < 0).mean()) >= MIN_ORDERED and len(distinct) >= MIN_ROWS:
        return True
    if (column % 1).any() or len(distinct) < MIN_ROWS:
        return False
    # Numbers drawn at random repeat about half as often as they have a neighbour that is greater by one.
    expected_repeats = np.count_nonzero(np.diff(distinct) == 1) / 2
    return bool(expected_repeats >= MIN_EXPECTED_REPEATS and len(column) - len(distinct) <= expected_repeats / 20)


def _holds_epoch_times(column: np.ndarray) -> bool:
    if not len(column):
        return False
    for per_second in (1, 1e3, 1e6, 1e9):
        first = column.min() / per_second
        last = column.max() / per_second
        if EPOCH_RANGE[0] < first < last < min(first + MAX_EPOCH_SPAN, EPOCH_RANGE[1]):
            return True
    return False


def _codes(column: np.ndarray) -> np.ndarray:
    """Each row's value as a number from 0. An empty cell is a value too."""
    if column.dtype != object:
        return np.unique(column, return_inverse=True)[1]
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(cell, len(numbers)) for cell in column])


def _explains(codes: np.ndarray, answer: np.ndarray) -> bool:
    """Whether looking a row's value up gives a yes-or-no answer. A value that occurs once tells nothing."""
    yes = np.bincount(codes, weights=answer)
    rows = np.bincount(codes)
    rarer = yes if answer.mean() < 0.5 else rows - yes
    errors = np.where(rows == 1, rarer, np.minimum(yes, rows - yes)).sum()
    return bool(errors <= (1 - MIN_EXPLAINED) * rarer.sum())


def _gives_answer(column: np.ndarray, codes: np.ndarray, attack: np.ndarray, classes: np.ndarray) -> bool:
    """Text or a code that maps to the answer, or a number that only attacks have."""
    is_code = column.dtype == object or codes.max() < max(MAX_CODES, 2 * (classes.max() + 1))
    if is_code and _explains(codes, attack):
        return True
    unlike_benign = codes != np.bincount(codes[~attack]).argmax()
    return _explains(unlike_benign.astype(int), attack)


def _class_flags(codes: dict[str, np.ndarray], attack: np.ndarray, classes: np.ndarray) -> list[str]:
    """A label that is spread over columns: each has two values and marks one class, and together they give it."""
    flags = []
    marked = np.zeros(len(attack), bool)
    for name, column in codes.items():
        if column.max() == 1:
            is_set = column != np.bincount(column[~attack]).argmax()
            if _explains(column, classes == np.bincount(classes[is_set]).argmax()):
                flags.append(name)
                marked |= is_set
    return flags if _explains(marked.astype(int), attack) else []


def _separates(column: np.ndarray, attack: np.ndarray) -> bool:
    if column.dtype == object:
        return False
    return bool(column[attack].min() > column[~attack].max() or column[attack].max() < column[~attack].min())
