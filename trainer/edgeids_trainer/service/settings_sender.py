"""Sends the group's settings to each agent and responder until it reports that it follows them."""

from collections.abc import Iterable
from concurrent.futures import Future

import msgspec
from cachetools import TTLCache

from edgeids_models import signing
from edgeids_streams.brokers.interface import Broker
from edgeids_streams.protocol.group_settings import SettingsStatus, purpose
from edgeids_streams.protocol.topics import LABELS
from edgeids_trainer.keys import signing_key
from edgeids_trainer.store import group_settings
from edgeids_trainer.store.agents import MAX_AGENTS
from edgeids_trainer.store.commands import RESEND_SECONDS
from edgeids_trainer.store.database import Store

MAX_BYTES_A_TICK = 4 << 20  # Well under the broker client's queue.


class SettingsSender:
    def __init__(self, store: Store, broker: Broker) -> None:
        self._store = store
        self._broker = broker
        self._issued = 0.0
        self._owed: set[str] = set()
        self._sent_lately: TTLCache[tuple[str, str], None] = TTLCache(2 * MAX_AGENTS, RESEND_SECONDS)

    def take_status(self, name: str, role: str, status: SettingsStatus | None) -> None:
        """One that is behind has just started, or the message was lost."""
        if status and status.issued < self._issued and (name, role) not in self._sent_lately:
            self._sent_lately[name, role] = None
            self._owed.add(name)

    def tick(self) -> list[Future[None]]:
        issued = group_settings.last_issued(self._store)
        if issued != self._issued:
            self._issued = issued
            self._owed = group_settings.lagging_names(self._store, issued)
        if not self._owed:
            return []
        message = _signed(self._store)
        return [self._broker.publish(LABELS, name, message) for name in self._take_names(len(message))]

    def _take_names(self, size: int) -> Iterable[str]:
        if self._broker.settings.is_kafka:  # There everyone reads every name's messages.
            name = self._owed.pop()
            self._owed.clear()
            return [name]
        return [self._owed.pop() for _ in range(min(len(self._owed), MAX_BYTES_A_TICK // size + 1))]


def _signed(store: Store) -> bytes:
    payload = msgspec.json.encode(group_settings.current(store).message(store.group))
    return signing.sign(signing_key(store.folder), purpose(store.group), payload)
