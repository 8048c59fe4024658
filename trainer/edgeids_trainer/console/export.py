"""Incidents as CSV, in the words of the list."""

import csv
import io
import time
from collections.abc import Iterable, Iterator
from typing import Any

from edgeids_agent.options import printable
from edgeids_agent.views import wording

_ISO_TIME = "%Y-%m-%dT%H:%M:%S+00:00"
_CHUNK_CHARACTERS = 1 << 16
_FORMULA_STARTS = ("=", "+", "-", "@")
_HEADINGS = "id gateway class host severity state seen flows reason verdict started device acknowledged snoozed_until"


def csv_chunks(incidents: Iterable[dict[str, Any]]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, _HEADINGS.split())
    writer.writeheader()
    for incident in incidents:
        writer.writerow(_cells(incident))
        if buffer.tell() > _CHUNK_CHARACTERS:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _cells(incident: dict[str, Any]) -> dict[str, object]:
    is_snoozed = incident["snoozed_until"] > time.time()
    return {name: _inert(incident[name]) for name in ("id", "gateway", "class", "host", "reason", "device")} | {
        "severity": wording.severity_word(incident["severity"]),
        "state": _inert(wording.state_word(incident["state"])),
        "seen": wording.utc(incident["seen"], _ISO_TIME),
        "flows": incident["flows"],
        "verdict": _inert(wording.label_word(incident["verdict"] or "")),
        "started": wording.utc(incident["started"], _ISO_TIME),
        "acknowledged": "yes" if incident["acknowledged"] else "no",
        "snoozed_until": wording.utc(incident["snoozed_until"], _ISO_TIME) if is_snoozed else "",
    }


def _inert(text: str) -> str:
    """A terminal would obey an escape sequence, and a spreadsheet would run a cell that starts like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
