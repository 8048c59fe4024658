"""What a table's column is, as far as its name tells. Training also judges the columns by their contents."""

import re
from collections.abc import Sequence

# The most telling first: the first that a table has is its label.
LABEL_COLUMNS = ("attack_cat", "attack_type", "attack", "class", "label", "category", "target")
_BARE_LABELS = [name.replace("_", "") for name in LABEL_COLUMNS]

_SIDE = r"(s|d|ds|src|dst|source|dest|destination|orig|resp|client|server|local|remote)"
_LAYER = r"(ip(v[46])?|l4|tcp|udp|eth|id)"
# Matched against the name without its underscores, so that `Src Pt`, `src_pt` and `SrcPt` are one.
_PATTERNS = {
    "a label": "|".join(_BARE_LABELS)
    + r"|(detailed|sub|binary|attack)(label|category|cat|name)|is(attack|malicious)|difficulty(level)?|level",
    "an identifier": r"|unnamed.*|index|no|row|(flow|row|record|session|device|u|uu)?id",
    "a time": r"ts|[sl]time|(start|end)?(timestamp|date|datetime|time)|(date|time)?(first|last)seen",
    "an address": rf"{_LAYER}?{_SIDE}(ip|ipaddr(ess)?|addr(ess)?|mac)",
    "a port": rf"{_LAYER}?{_SIDE}(port|pt)|id(orig|resp)p",
}


def usual_labels(names: Sequence[str]) -> list[str]:
    """Those of a table's columns that are named as a label, the most telling first."""
    by_bare_name = {name.replace("_", ""): name for name in reversed(names)}
    return [by_bare_name[bare] for bare in _BARE_LABELS if bare in by_bare_name]


def reason_to_leave_out(name: str) -> str | None:
    bare = name.replace("_", "")
    return next((f"named as {what}" for what, pattern in _PATTERNS.items() if re.fullmatch(pattern, bare)), None)
