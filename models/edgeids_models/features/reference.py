"""Writes the tables of docs/features.md: `python -m edgeids_models.features.reference docs/features.md`."""

import sys
from pathlib import Path

from edgeids_models.features.registry import FEATURES, Group

MARKER = "<!-- The rest is written by edgeids_models.features.reference. -->\n"


def page(old_page: str) -> str:
    """The page's introduction, followed by a table for each group of features."""
    lines = [old_page.partition(MARKER)[0] + MARKER]
    for group in Group:
        lines += [f"## {group.value}", "", "| Feature | Meaning | In older rows |", "|---|---|---|"]
        for feature in FEATURES:
            if feature.group is group:
                in_older_rows = "present" if feature.version == 1 else f"{feature.default:g}"
                lines.append(f"| `{feature.name}` | {feature.description} | {in_older_rows} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(page(path.read_text()))
