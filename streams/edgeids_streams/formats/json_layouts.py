"""Finds the layout of JSON records from a sample of them."""

import contextlib
from typing import Any

import msgspec

from edgeids_streams.formats.format import Format
from edgeids_streams.formats.layouts import FlowLayout, Layout, TableLayout
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.formats.tables import NSL_KDD_FEATURES, Table, not_flows
from edgeids_streams.parsing import jsonlines, values


def json_objects(lines: list[bytes]) -> list[dict[str, Any]]:
    records = []
    for line in lines:
        if line.lstrip().startswith(b"{"):
            with contextlib.suppress(ValueError, RecursionError):
                records.append(msgspec.json.decode(line))
    return records


def json_layout(records: list[dict[str, Any]], expected: InputSpec) -> Layout | None:
    keys = list(dict.fromkeys(path for record in records for path in jsonlines.paths(record)))
    for form in expected.formats():
        if form.matches(keys) or expected.format:
            return _flow_layout(form, keys)
    if expected.kind == "flows":
        if set(NSL_KDD_FEATURES) <= set(keys):
            raise not_flows(keys, [])
        return None
    if expected.schema:
        names = set(map(values.name, keys))
        if names.isdisjoint(expected.schema):
            return None
        keys += [name for name in (*expected.schema, "label") if name not in names]
    if not keys:
        return None
    return TableLayout(jsonlines.Shape(keys), Table(keys, expected))


def _flow_layout(form: Format, keys: list[str]) -> FlowLayout:
    """Exporters leave out the keys that a record does not need, so the sample may lack some."""
    seen = form.bind(keys)
    upper_case = all(key.isupper() for key in keys)
    has_flows = "src_packets" in seen
    bound = {}
    for column in form.fields:
        if column in seen:
            bound[column] = seen[column]
        elif column == "duration" and "end" in form.fields:
            continue
        elif column not in form.optional or not has_flows:  # Each key costs time, even where it is absent.
            bound[column] = form.usual_field(column).upper() if upper_case else form.usual_field(column)
    usual_values = {bound[column]: strings for column, strings in form.usual_values.items()}
    layout = FlowLayout(jsonlines.Shape(dict.fromkeys(bound.values()), usual_values), form, bound)
    if form.fallback:
        layout.fallback = _flow_layout(form.fallback, keys)
    return layout
