"""Writes batches as JSON lines that the readers take back unchanged."""

from typing import Any

import msgspec
import numpy as np

from edgeids_streams.formats.names.native import name_lines
from edgeids_streams.records import addresses
from edgeids_streams.records.class_names import label_names
from edgeids_streams.records.flows import Flows, State
from edgeids_streams.records.names import Names
from edgeids_streams.records.table import Rows

address_texts = addresses.texts

_STATE_NAMES = np.array([state.name.lower() for state in State], object)


def json_lines(batch: Flows | Rows | Names) -> list[bytes]:
    if isinstance(batch, Names):
        return name_lines(batch)
    columns = _flow_columns(batch) if isinstance(batch, Flows) else _table_columns(batch)
    optional = {"continued": False, "label": None}
    fields = [(f"f{at}", Any, optional.get(name, msgspec.UNSET)) for at, name in enumerate(columns)]
    names = {f"f{at}": name for at, name in enumerate(columns)}
    record = msgspec.defstruct("Record", fields, rename=names, omit_defaults=True, gc=False)
    return msgspec.json.Encoder().encode_lines(list(map(record, *columns.values()))).splitlines()


def _flow_columns(flows: Flows) -> dict[str, list[Any]]:
    columns = vars(flows) | {"state": _STATE_NAMES[flows.state], "label": label_names(flows.label)}
    columns |= {name: columns[name].astype(np.int64) for name in columns if name.endswith(("packets", "bytes"))}
    return {
        name: addresses.texts(column) if name in ("src", "dst") else column.tolist() for name, column in columns.items()
    }


def _table_columns(rows: Rows) -> dict[str, list[Any]]:
    # JSON has no infinity, and the largest float is encoded alike.
    finite = {
        name: column if column.dtype == object else np.nan_to_num(column, nan=np.nan)
        for name, column in rows.columns.items()
    }
    return {name: column.tolist() for name, column in (finite | {"label": rows.label}).items()}
