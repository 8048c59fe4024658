"""Times, states and services in the words that pages use."""

import time
from collections.abc import Mapping
from typing import Any

from edgeids_agent.devices.descriptions import duration_text
from edgeids_streams.protocol.alert import OPEN, UPDATE, Severity
from edgeids_streams.protocol.messages import RIGHT
from edgeids_streams.records.flows import BENIGN

_LATEST_TIME = 1e11
_LABEL_WORDS = {BENIGN: "false alarm", RIGHT: "confirmed"}


def utc(seconds: float, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(layout, time.gmtime(seconds)) if abs(seconds) <= _LATEST_TIME else ""


def relative_time(seconds: float) -> str:
    """A clock that is a little ahead of this one gives no time in the future."""
    age = time.time() - seconds
    if age < -60:
        return time_left(seconds)
    return f"{duration_text(max(age, 0))} ago"


def time_left(until: float) -> str:
    return f"in {duration_text(max(until - time.time(), 0))}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def severity_word(level: int) -> str:
    return Severity(level).word


def label_word(label: str) -> str:
    return _LABEL_WORDS.get(label, label)


def state_word(state: str) -> str:
    """To an operator, an incident that has been updated is still open."""
    return OPEN if state == UPDATE else state


def handling(incident: Mapping[str, Any]) -> list[str]:
    """What an operator has done about it."""
    words = []
    if incident.get("verdict"):
        words.append(label_word(incident["verdict"]))
    if incident.get("acknowledged"):
        words.append("acknowledged")
    if incident.get("snoozed_until", 0) > time.time():
        words.append("snoozed")
    return words
