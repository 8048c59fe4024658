"""A time as an operator writes it."""

import re
import time
from datetime import UTC, datetime, tzinfo

from edgeids_streams.runtime.errors import UserError

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?", re.ASCII)
_EPOCH = re.compile(r"\d{1,10}(\.\d+)?", re.ASCII)
_LATEST = 1e10


def parse(text: str | None, zone: tzinfo | None = UTC) -> float | None:
    """`now`, an age such as 2h, epoch seconds, or a date and time. With no `zone`, the machine's own is assumed."""
    words = " ".join((text or "").lower().split())
    if not words:
        return None
    if words == "now":
        return time.time()
    if age := _AGE.fullmatch(words):  # One from before 1970 means all that there is.
        return max(time.time() - float(age[1]) * _SECONDS_IN[age[2][0]], 1)
    moment = float(words) if _EPOCH.fullmatch(words) else _date_and_time(words, zone)
    if not 0 <= moment < _LATEST:
        raise UserError(f"{words[:40]!r} is too far in the {'past' if moment < 0 else 'future'}")
    return moment


def _date_and_time(words: str, zone: tzinfo | None) -> float:
    if words.endswith("utc"):
        words = words.removesuffix("utc").rstrip()
        zone = UTC
    try:
        moment = datetime.fromisoformat(words.upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise UserError(
            f"{words[:40]!r} is no time; write now, an age such as 2h, 2024-01-31 12:00:00, or epoch seconds"
        ) from None
