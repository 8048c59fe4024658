"""Records each alert, and spools it for the trainer's outputs in the same transaction."""

from collections.abc import Callable, Sequence

import msgspec

from edgeids_agent.state.spool import BROKER, Destination, Spool
from edgeids_streams.brokers.interface import Broker
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.topics import ALERTS
from edgeids_streams.runtime.problems import Problems
from edgeids_streams.sinks.interface import Output
from edgeids_trainer.store import incidents
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.spooling import SpoolTable

SPOOL_BYTES = 64 << 20


class AlertRecorder:
    def __init__(
        self, store: Store, outputs: Sequence[Output], broker: Broker, problems: Problems, wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._outputs = outputs
        destinations = [*map(Destination.for_output, outputs), Destination.for_broker(broker)]
        self.spool = Spool(SpoolTable(store), destinations, SPOOL_BYTES, problems, wake)

    def record(self, sender: str, alert: Alert, body: bytes) -> None:
        """Call it in a transaction. A repeat reaches no output."""
        change = incidents.record(self._store, sender, alert, body)
        if change is None:
            return
        for output in self._outputs:
            if output.wants(alert, change.earlier_severity) and not (output.for_people and change.snoozed):
                self.spool.add(output.label, ALERTS, "", msgspec.json.format(body, indent=-1))

    def raise_own(self, sender: str, body: bytes) -> None:
        """An alert of the trainer's own is recorded at once, and does not wait to come back from the broker."""
        self.record(sender, eve.decode(body), body)
        self.spool.add(BROKER, ALERTS, sender, body)
