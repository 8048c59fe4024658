"""Sends the labels and the model that the store holds and the broker has not had."""

import time
from concurrent.futures import Future

from edgeids_models import signing
from edgeids_streams.brokers.interface import LABELS, MODELS, Broker
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.labels import WAITING

LABEL_AGAIN, MODEL_AGAIN = 60, 600  # Seconds after which an agent that lacks one is sent it again.
_LATEST = "version = (SELECT max(version) FROM models)"


def send(store: Store, broker: Broker) -> list[Future[None]]:
    """Marking comes first, so that of the service and a command only one sends each."""
    unsent_labels, unsent_model = f"state = '{WAITING}' AND sent IS NULL", f"sent IS NULL AND {_LATEST}"
    if not store.value(
        f"SELECT EXISTS (SELECT 1 FROM labels WHERE {unsent_labels}) "
        f"OR EXISTS (SELECT 1 FROM models WHERE {unsent_model})"
    ):
        return []
    with store:
        labels = store.rows(f"SELECT agent, message FROM labels WHERE {unsent_labels} ORDER BY rowid")
        bundle = store.value(f"SELECT bundle FROM models WHERE {unsent_model}")
        store.run(f"UPDATE labels SET sent = ? WHERE {unsent_labels}", time.time())
        store.run(f"UPDATE models SET sent = ? WHERE {unsent_model}", time.time())
    receipts = [broker.publish(LABELS, label["agent"], label["message"]) for label in labels]
    if bundle:
        signed = signing.sign(signing_key(store.folder), signing.model_purpose(store.group), bundle)
        receipts.append(broker.publish(MODELS, store.group, signed, retain=True))
    return receipts


def model_again(store: Store, after: float = 0) -> None:
    """A broker may have lost its retained message, or let it age out."""
    store.run(f"UPDATE models SET sent = NULL WHERE {_LATEST} AND sent BETWEEN 0 AND ?", time.time() - after)


def labels_again(store: Store, agent: str, after: float = LABEL_AGAIN) -> None:
    store.run(
        "UPDATE labels SET sent = NULL WHERE state = ? AND agent = ? AND sent < ?",
        WAITING,
        agent,
        time.time() - after,
    )
