"""Rows for the beacon model: generated conversations, as gateways with more or less sight of names see them."""

from typing import Any

import numpy as np

from edgeids_models.features import beacons
from edgeids_models.features.beacons import CHECKPOINTS, WINDOW, Connections, Context
from edgeids_models.features.matrix import Features
from edgeids_trainer.datasets.generators.conversations import HARMLESS, HOSTILE, Conversation
from edgeids_trainer.datasets.generators.draws import Draws

_CHECKPOINT_SHARE = 0.25
# By port, how often a client that has a name for its server sends it. Many small TLS libraries send none.
_SENDS_NAME = {80: 0.98, 8080: 0.95, 443: 0.88, 8443: 0.85}


def generate(draws: Draws, count: int) -> tuple[Features, np.ndarray, np.ndarray]:
    """The rows of so many conversations, with each row's class and conversation."""
    windows = []
    contexts: list[dict[str, Any]] = []
    labels = []
    groups = []
    for number in range(count):
        family = draws.weighted(HARMLESS | HOSTILE)
        conversation = family(draws)
        context = _as_seen(draws, conversation, hostile=family in HOSTILE)
        series = np.array([conversation.gaps.cumsum(), conversation.duration, conversation.sent, conversation.received])
        earlier = draws.log_uniform(10, 100_000) if draws.chance(0.25) else 0  # It was used before, in some other way.
        if draws.chance(0.1):  # An exporter that counts in whole seconds.
            series[:2] = series[:2].round()
        reached = [checkpoint for checkpoint in CHECKPOINTS if checkpoint <= len(conversation.gaps)]
        for connections in (
            [checkpoint for checkpoint in reached if draws.chance(_CHECKPOINT_SHARE)] if reached else [1]
        ):
            window = np.full((len(series), WINDOW), np.nan)
            latest = series[:, :connections][:, -WINDOW:]
            window[:, -latest.shape[1] :] = latest
            windows.append(window)
            contexts.append(context | {"connections": connections, "age": latest[0, -1] - series[0, 0] + earlier})
            labels.append(int(family in HOSTILE))
            groups.append(number)
    names = [context.pop("name") for context in contexts]
    columns = {key: np.array([context[key] for context in contexts]) for key in contexts[0]}
    features = beacons.describe(Connections(*np.stack(windows, axis=1)), Context(**columns, names=names))
    return features, np.array(labels), np.array(groups)


def _as_seen(draws: Draws, conversation: Conversation, *, hostile: bool) -> dict[str, Any]:
    sight = draws.weighted({"flows": 35, "lookups": 25, "both": 35, "server names": 5})
    period = float(np.quantile(conversation.gaps, 0.65))
    # A harmless habit is mostly older than the agent. So is its look-up, which a device may never repeat.
    already_running = draws.chance(0.3 if hostile else 0.55)
    lead_seconds = draws.uniform(0, max(period, 1)) if already_running else draws.log_uniform(10, 400_000)
    lookup_share = 0.7 if already_running else 0.993
    if conversation.held_packets and already_running:
        lookup_share = 0.1
    has_name = conversation.name is not None
    looked_up = has_name and sight in ("lookups", "both") and draws.chance(lookup_share)
    sees_server_names = sight in ("both", "server names")
    announced = has_name and sees_server_names and draws.chance(_SENDS_NAME.get(conversation.port, 0.25))
    sees_lookups = looked_up or (sight in ("lookups", "both") and draws.chance(0.8))
    # A vendor's dispatch server hands out its neighbours' addresses, and a name's addresses rotate in one network.
    may_be_beside = sees_lookups and not (looked_up or announced) and conversation.place == "outside"
    shared = draws.chance(0.12 if hostile else 0.4)
    return {
        "name": conversation.name if looked_up or announced else None,
        "port": conversation.port,
        "outside": conversation.place == "outside",
        "same_range": conversation.place == "same range",
        "clients": int(draws.log_uniform(2, 6 if hostile and draws.chance(0.7) else 14)) if shared else 1,
        "sees_lookups": sees_lookups,
        "beside_named": may_be_beside and draws.chance(0.01 if hostile else 0.25),
        "sees_server_names": sees_server_names,
        "lead_seconds": 0 if sight == "flows" else lead_seconds,
        "held_packets": conversation.held_packets,
    }
