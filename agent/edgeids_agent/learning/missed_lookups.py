"""Chooses the rows for a report of a missed DNS tunnel or domain generator. No I/O."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edgeids_agent.learning.companion_rows import CompanionRows, Row, SeriesKey, features_of
from edgeids_agent.learning.conversations import MAX_NAMED_IN_A_REFUSAL, is_destination
from edgeids_models.companions import COMPANIONS
from edgeids_streams.protocol.messages import MAX_CONVERSATIONS, Conversation, FeatureRows, Label
from edgeids_streams.records.flows import BENIGN, UDP
from edgeids_streams.runtime.errors import UserError

MAX_ORDINARY_ROWS = 200
_DNS = UDP << 16 | 53


class MissedLookups(NamedTuple):
    rows: FeatureRows
    ordinary: FeatureRows
    conversations: list[Conversation]
    refusal: str | None


def choose(kept: CompanionRows, label: Label, host: str, gateways: Sequence[str]) -> MissedLookups:
    """From the first companion that has the label's class and has scored the host. Raises UserError if none has."""
    for model in (name for name, companion in COMPANIONS.items() if label.label in companion.classes):
        series = kept.series(model)
        own = {key: _in_range(rows, label) for key, rows in series.items() if key.host == host}
        if own := {key: rows for key, rows in own.items() if rows and key.gateway in gateways}:
            others = [rows[-1] for key, rows in series.items() if key.host != host]
            return _choose_among(model, own, others[-MAX_ORDINARY_ROWS:], label)
    raise UserError(f"the agent has scored no look-ups by {host} in that time: they were too few, or it saw none")


def _choose_among(model: str, own: dict[SeriesKey, list[Row]], others: list[Row], label: Label) -> MissedLookups:
    def is_named(key: SeriesKey) -> bool:
        if not (label.to and key.destination):
            return True
        # Rows are kept by registered domain, and an operator may name the tunnel's own zone below that.
        return is_destination(label.to, key.destination, key.destination) or label.to.endswith(f".{key.destination}")

    named = list(filter(is_named, own))
    refusal = None
    if len(named) != 1:
        choices = ", ".join(key.destination for key in list(own)[:MAX_NAMED_IN_A_REFUSAL])
        refusal = f"choose one of the host's destinations with --to; it asked for names under {choices}"
    chosen = None if refusal else named[0]
    conversations = [
        Conversation(destination=key.destination, protocol_and_port=_DNS, flows=len(rows), chosen=key == chosen)
        for key, rows in list(own.items())[:MAX_CONVERSATIONS]
    ]
    if chosen is None:
        return MissedLookups(FeatureRows(), FeatureRows(), conversations, refusal)
    others = others + [rows[-1] for key, rows in own.items() if key != chosen]
    return MissedLookups(
        _message(model, own[chosen], label.label), _message(model, others, BENIGN), conversations, None
    )


def _in_range(rows: list[Row], label: Label) -> list[Row]:
    return [row for row in rows if (label.since or -math.inf) <= row.time <= (label.until or math.inf)]


def _message(model: str, rows: list[Row], class_name: str) -> FeatureRows:
    message = features_of(model, rows).to_message([class_name] * len(rows))
    message.model = model
    return message
