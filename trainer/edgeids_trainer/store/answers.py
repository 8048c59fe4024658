"""Takes what agents report about labels, and keeps each agent in step with the labels that stand."""

import hashlib
import time

import msgspec
import numpy as np

from edgeids_models.features.matrix import Features
from edgeids_models.features.registry import PORT_CODE
from edgeids_streams.protocol.commands import Standing, digest_of_labels
from edgeids_streams.protocol.messages import RIGHT, Feedback, Status
from edgeids_streams.records.flows import BENIGN
from edgeids_trainer.store import commands, device_requests, devices, labels
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.corrections import SCAN, Correction

MAX_ROWS_PER_LABEL = 100
MAX_REPLAYED_ROWS_A_DAY = 5000  # From one agent.
MAX_TRIES = 3  # For an agent that answers each label once only, and so cannot repeat a lost answer.


def take_feedback(store: Store, agent: str, feedback: Feedback, replayed: bool = False) -> None:
    """Raises ValueError for feedback that answers no label of this agent's, or says more than the label did."""
    if feedback.label_id:
        device_requests.record_answer(store, agent, feedback)
    if feedback.devices:
        devices.record_report(store, agent, feedback.devices)
        if feedback.label_id is None:
            return
    if feedback.label_id is None:
        if not replayed:
            raise ValueError("it answers no label, and --replayed-labels is off")
        _take_replayed(store, agent, feedback)
        return
    label = labels.stored(store, feedback.label_id)
    if label is None or label["agent"] != agent:
        # Delivery is at least once, so a command's answer, which has no rows, may come again.
        if not commands.record_answer(store, agent, feedback) and feedback.rows.values:
            raise ValueError("it answers no label that was sent to this agent")
        return
    commands.record_answer(store, agent, feedback)
    if label["withdrawn"] or label["state"] not in (labels.WAITING, labels.UNANSWERED):
        return
    correction = Correction(
        id=label["id"],
        label=label["label"],
        agent=agent,
        rows=feedback.rows,
        scopes=feedback.scopes,
        ordinary=feedback.ordinary,
        everywhere=bool(label["everywhere"]),
    )
    if not _is_as_labelled(correction):
        reason = "its rows are too many, or are not labelled as the operator said"
        labels.change_state(store, correction.id, labels.UNANSWERED, reason)
        raise ValueError(reason)
    if refusal := feedback.refusal or _unchosen_conversations(correction, on_host=not label["alert_id"]):
        labels.change_state(store, correction.id, labels.UNANSWERED, refusal)
    else:
        labels.record_answer(store, correction)


def _is_as_labelled(correction: Correction) -> bool:
    said = set(correction.rows.labels)
    if max(len(correction.rows.values), len(correction.scopes)) > MAX_ROWS_PER_LABEL:
        return False
    return BENIGN not in said if correction.label == RIGHT else said <= {correction.label}


def _unchosen_conversations(correction: Correction, on_host: bool) -> str | None:
    """An agent from before scopes answers a missed attack with all of the host's rows, harmless ones too."""
    if not on_host or correction.scopes or correction.label in (BENIGN, SCAN):
        return None
    features = Features.of_message(correction.rows)
    if set(PORT_CODE) <= set(features.names) and np.unique(features.rows(PORT_CODE), axis=1).shape[1] > 1:
        return "the host used several ports, and its agent is too old to choose among them; upgrade it"
    return None


def _take_replayed(store: Store, agent: str, feedback: Feedback) -> None:
    so_far = labels.replayed_rows_since(store, agent, time.time() - 86400)
    if so_far + len(feedback.rows.values) > MAX_REPLAYED_ROWS_A_DAY:
        raise ValueError(f"it is past the limit of {MAX_REPLAYED_ROWS_A_DAY} rows a day")
    if feedback.rows.values:
        label_id = hashlib.sha256(msgspec.json.encode(feedback.rows)).hexdigest()[:12]
        labels.add_replayed(store, label_id, agent, feedback.rows)


def reconcile(store: Store, agent: str, status: Status) -> None:
    """For an agent that is online: asks again for what it has not answered, and mends what it keeps quiet about."""
    if not status.takes_commands:
        for label_id in commands.give_up(store, agent, MAX_TRIES):
            reason = "no answer came, and its agent is too old to repeat one; revoke the label and give it again"
            labels.change_state(store, label_id, labels.UNANSWERED, reason)
    commands.resend(store, agent)
    if status.takes_commands and not commands.any_unanswered(store, agent):
        standing = labels.standing_false_alarms(store, agent)
        if digest_of_labels(standing) != status.quieting:
            commands.send(store, agent, Standing(labels=standing))
