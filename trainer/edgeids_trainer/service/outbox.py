"""Signs and sends what the store holds for agents and the broker has not had."""

from concurrent.futures import Future

from edgeids_models import signing
from edgeids_streams.brokers.interface import Broker
from edgeids_streams.protocol.topics import LABELS, MODELS
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import commands, versions
from edgeids_trainer.store.database import Store


def send(store: Store, broker: Broker) -> list[Future[None]]:
    outgoing = commands.take_unsent(store)
    bundle = versions.take_unsent(store)
    if not outgoing and not bundle:
        return []
    key = signing_key(store.folder)
    receipts = []
    for message in outgoing:
        purpose = signing.label_purpose if message.kind == commands.LABEL else signing.command_purpose
        receipts.append(
            broker.publish(LABELS, message.agent, signing.sign(key, purpose(message.agent), message.payload))
        )
    if bundle:
        signed = signing.sign(key, signing.model_purpose(store.group), bundle)
        receipts.append(broker.publish(MODELS, store.group, signed, retain=True))
    return receipts


def send_bundle(store: Store, broker: Broker, agent: str, purpose: str, number: int) -> Future[None]:
    """To one agent alone, on its own topic."""
    bundle = versions.find(store, number).bundle.to_bytes()
    return broker.publish(LABELS, agent, signing.sign(signing_key(store.folder), purpose, bundle))
