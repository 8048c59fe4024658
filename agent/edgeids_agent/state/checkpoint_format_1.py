"""Converts the windows of a format 1 checkpoint.

Its tables had a slot for each value of a key's first bits, and a tag with 31 more, so the whole keys are not
known. The occupied slots become inherited rows, which a table gives to the first key that has those bits.
"""

from typing import Any

import numpy as np

from edgeids_models.bundle import Arrays

_TABLES = ("service", "pair", "sweep", "source", "target", "evidence")
_TAG_SHIFT = np.uint64(8)
_TAG_BITS = np.uint64(0xFFFFFFFE)  # Its lowest bit marked the slot as occupied.
_PERIOD_SECONDS = {"minute": 60, "period": 3600}
_RENAMED = {"door": "port"}
_DROPPED = ("tag", "era", "hour", *_PERIOD_SECONDS)


def upgrade(tables: dict[str, Arrays], values: dict[str, Any]) -> None:
    eras = tables.get("source", {}).get("era")
    if eras is not None and eras.any():
        tables["inherited_eras"] = {"era": eras}
    evidence = tables.get("evidence", {})
    if "sums" in evidence:  # Weight and count for this period, and then for the last.
        sums = evidence.pop("sums")
        evidence["weight"] = np.ascontiguousarray(sums[:, 0::2])
        evidence["count"] = sums[:, 1::2].sum(axis=1, keepdims=True, dtype=np.int64)
    for name in _TABLES:
        columns = tables.pop(name, {})
        if "tag" in columns:
            tables[name] = {f"inherited/{part}": column for part, column in _occupied_slots(columns).items()}
    values["clocks"] = {
        gateway: {"now": clock["now"], "sources": {"": {"now": clock["now"], "latest": clock["latest"]}}}
        for gateway, clock in values.get("clocks", {}).items()
    }


def _occupied_slots(columns: Arrays) -> Arrays:
    tags = columns["tag"]
    slots = np.flatnonzero(tags)
    slot_shift = np.uint64(64 - (len(tags).bit_length() - 1))
    period_name = next(name for name in _PERIOD_SECONDS if name in columns)
    rows = {_RENAMED.get(name, name): column[slots] for name, column in columns.items() if name not in _DROPPED}
    return rows | {
        "key": slots.astype(np.uint64) << slot_shift | (tags[slots].astype(np.uint64) & _TAG_BITS) << _TAG_SHIFT,
        "mask": np.array([np.uint64(len(tags) - 1) << slot_shift | _TAG_BITS << _TAG_SHIFT]),
        "seen": columns[period_name][slots] * np.uint32(_PERIOD_SECONDS[period_name]),
    }
