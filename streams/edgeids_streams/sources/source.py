"""What the sources share: a thread that feeds the inbox, and state that the agent keeps for it."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from edgeids_streams.brokers.interface import FLOWS
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.reader import AnyBatch
from edgeids_streams.runtime.inbox import Delivery, Inbox
from edgeids_streams.runtime.problems import Problems

_BYTES_A_ROW = 256  # Counted as if it were still text, so that the inbox holds about one batch.


@dataclass(frozen=True)
class SourceContext:
    name: str
    expected: InputSpec
    inbox: Inbox
    problems: Problems


class Source(ABC):
    def __init__(self, url: str, context: SourceContext, state: bytes | None) -> None:
        self.url, self._context = url, context
        self.state = state  # Given back after a restart.
        self.heard: float | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._guarded, daemon=True)

    def check(self) -> str | None:
        """Called in place of `start`. Raises UserError for what would keep it from working, and may return a note."""
        return None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns once all that it held back is in the inbox."""
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(3)

    @abstractmethod
    def _run(self) -> None: ...

    def _guarded(self) -> None:
        try:
            self._run()
        except Exception as error:
            self._context.inbox.wake(error)

    def _deliver(
        self, batch: AnyBatch, gateway: str = "", done: Callable[[], None] | None = None, wait: bool = True
    ) -> None:
        if len(batch):
            self.heard = time.monotonic()
        if len(batch) or done:
            delivery = Delivery(FLOWS, gateway or self._context.name, batch, done, self.url)
            if not self._context.inbox.put(delivery, len(batch) * _BYTES_A_ROW, wait):
                message = f"{self.url}: flows come faster than they are scored"
                self._context.problems.report("dropped_flows", message, len(batch))
