"""Between the batches that the detector works on, and plain named columns such as a DataFrame's."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from edgeids_streams.formats import tables
from edgeids_streams.parsing import values
from edgeids_streams.records import addresses
from edgeids_streams.records.class_names import label_names
from edgeids_streams.records.flows import DTYPES, UNLABELLED, Flows, State
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError

Columns = dict[str, np.ndarray]

_STATE_NAMES = np.array([state.name.lower() for state in State], object)
_ADDRESSES = ("src", "dst")


class Frame(Protocol):
    """A dict of columns, or a pandas DataFrame."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


def columns_of(batch: Flows | Rows) -> Columns:
    """Addresses, states and labels become text. A missing label is None."""
    if isinstance(batch, Rows):
        name = batch.label_column if "label" in batch.columns else "label"
        return batch.columns | {name: np.where(batch.label == "", np.array(None), batch.label)}
    columns = {name: np.array(column) for name, column in vars(batch).items()}
    columns |= {end: np.array(addresses.texts(columns[end]), object) for end in _ADDRESSES}
    return columns | {"state": _STATE_NAMES[batch.state], "label": label_names(batch.label)}


def named_columns(frame: Frame) -> Columns:
    """Under the names that a file's headings would get. As in a file, the first of two with one name counts."""
    columns: Columns = {}
    for heading, column in frame.items():
        columns.setdefault(values.name(str(heading)), np.asarray(column))
    if any(column.ndim != 1 for column in columns.values()) or len(set(map(len, columns.values()))) > 1:
        raise UserError("the columns must each be one-dimensional, and all of one length")
    return columns


def flows_of(frame: Frame) -> Flows:
    """The reverse of `columns_of`, without the labels."""
    columns = named_columns(frame)
    count = len(next(iter(columns.values()), ()))
    columns = {"continued": np.zeros(count, bool)} | columns
    _require(columns, [name for name in DTYPES if name != "label"])
    converted = {"label": np.full(count, UNLABELLED, np.int8)}
    for name in DTYPES.keys() - converted.keys():
        try:
            converted[name] = _flow_column(name, columns[name])
        except (ValueError, TypeError) as error:
            raise UserError(f"a value in the column {name!r} cannot be used: {error}") from None
    return Flows(**converted)


def _flow_column(name: str, column: np.ndarray) -> np.ndarray:
    if name in _ADDRESSES:
        return addresses.column(map(str, column))
    if name == "state":
        states = {state: values.state(str(state)) for state in set(column)}
        if values.NO_STATE in states.values():
            raise ValueError("is empty")
        return np.array([states[state] for state in column], np.uint8)
    if column.dtype.kind in "mM":
        raise ValueError("is not a number of seconds")
    numbers = column.astype(np.float64)
    converted = np.nan_to_num(numbers).astype(DTYPES[name])
    if (converted != numbers).any() or (numbers < 0).any():
        raise ValueError("is missing or out of range")
    return converted


def rows_of(columns: Columns, schema: Mapping[str, bool]) -> Rows:
    """`schema` names the columns to take, and says whether each is categorical."""
    _require(columns, schema)
    taken = {}
    for name, is_categorical in schema.items():
        column = columns[name]
        if is_categorical:
            taken[name] = np.array([tables.category(_text(cell)) for cell in column], object)
        elif column.dtype.kind in "biuf":
            taken[name] = column.astype(np.float64)
        else:
            taken[name] = _parsed_numbers(name, column)
    return Rows(taken, np.full(len(next(iter(columns.values()), ())), "", object))


def schema_of(columns: Columns) -> dict[str, bool]:
    return {
        name: column.dtype.kind not in "biuf" and tables.is_categorical(list(map(_text, column[: tables.TYPED_ROWS])))
        for name, column in columns.items()
    }


def _text(cell: object) -> str:
    text = str(cell).strip()
    return "" if text in ("<NA>", "NaT") else text


def _parsed_numbers(name: str, column: np.ndarray) -> np.ndarray:
    numbers = np.empty(len(column))
    for row, cell in enumerate(map(_text, column)):
        try:
            numbers[row] = tables.number(cell)
        except ValueError as error:
            raise UserError(f"row {row} of the column {name!r}: {cell[:60]!r} {error}") from None
    return numbers


def _require(columns: Columns, names: Iterable[str]) -> None:
    if absent := [name for name in names if name not in columns]:
        raise UserError(f"the data lacks {len(absent)} of the columns that the model takes, such as {absent[0]!r}")
