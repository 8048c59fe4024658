"""Alerts as text for people: a sentence for one, and a digest for several.

Names and reasons come from the network, so they are kept from being markup, a mention or a link in a chat.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from edgeids_streams.protocol.alert import HEALTH_CLASS, ONGOING_STATES, Alert, Severity

DIGEST_LINES = 10
MAX_NAME_LENGTH = 64
MAX_REASON_LENGTH = 300

_UNSAFE = re.compile(r"(?:[^\w.,:;%()/'+=-]|_{2,})+")
# The dots that a chat service would make a link of: in a public name, or in an address with a path.
_LINKING_DOT = re.compile(r"(?<=\w)\.(?=[^\W\d])(?!(?:lan|local|home|internal)\b(?![.-]))|(?<=\d)\.(?=\d+(?::\d+)?/\D)")


class Notice(NamedTuple):
    title: str
    body: str


def describe(alerts: Sequence[Alert], console_url: str | None) -> Notice:
    if len(alerts) == 1:
        (alert,) = alerts
        return Notice(f"edgeids: {_headline(alert)}", _line(alert, console_url))
    counts = Counter(alert.severity for alert in alerts)
    summary = ", ".join(f"{counts[severity]} {severity.word}" for severity in Severity if counts[severity])
    # Within a severity the order is that of time, so that "heard again" follows "silent".
    lines = [_line(alert, console_url) for alert in sorted(alerts, key=lambda alert: alert.severity)[:DIGEST_LINES]]
    if len(alerts) > DIGEST_LINES:
        lines.append(f"And {len(alerts) - DIGEST_LINES} more. {console_url or ''}".strip())
    return Notice(f"edgeids: {len(alerts)} alerts ({summary})", "\n".join(lines))


def _headline(alert: Alert) -> str:
    what = _name(alert.signature.removeprefix("edgeids: ") or alert.class_name)
    return f"{what} at {_name(alert.gateway)}" if alert.gateway else what


def _line(alert: Alert, console_url: str | None) -> str:
    if console_url:
        reference = f"{console_url.rstrip('/')}/incidents/{quote(alert.alert_id, safe='')}"
    else:
        reference = f"(alert {_name(alert.alert_id)})"
    return f"{_sentence(alert)} {reference}"


def _sentence(alert: Alert) -> str:
    opening = alert.severity.word.capitalize() if alert.state in ONGOING_STATES else "Over"
    reason = _without_markup(alert.reason[:MAX_REASON_LENGTH])
    if alert.class_name != HEALTH_CLASS:  # There the names are the operator's own files and sources.
        reason = _without_links(reason)
    if alert.domain and alert.domain not in alert.reason:
        reason = f"{reason}, to {_name(alert.domain)}"
    return f"{opening}: {_headline(alert)}{_subject(alert)}: {reason}."


def _subject(alert: Alert) -> str:
    name = _name(alert.device or alert.hostname)
    address = _name(alert.host)
    who = f"{name} ({address})" if name and address and name != address else name or address
    if not who:
        return ""
    return f", against {who}" if alert.about_victim else f", from {who}"


def _name(text: str) -> str:
    return _without_links(_without_markup(text[:MAX_NAME_LENGTH]))


def _without_markup(text: str) -> str:
    return _UNSAFE.sub(" ", text).replace("://", "[:]//").strip()


def _without_links(text: str) -> str:
    return _LINKING_DOT.sub("[.]", text)
