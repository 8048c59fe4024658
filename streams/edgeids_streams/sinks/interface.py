"""What every output offers."""

import hashlib
from abc import ABC, abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor

from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_streams.runtime.errors import DeliveryError

TIMEOUT_SECONDS = 10


class Output(ABC):
    """`label` stands for the output in logs and in the spool, and holds no secret."""

    severity = Severity.LOW  # The lowest that it takes.
    for_people = False
    batch = 100  # The most alerts that one `send` may be given.

    def __init__(self, label: str) -> None:
        self.label = label

    def wants(self, alert: Alert, earlier: Severity | None) -> bool:
        """`earlier` is the highest severity of the incident's earlier alerts.

        An output that heard of an incident also hears of its end, even if it has become milder.
        """
        return min(alert.severity, earlier or Severity.LOW) <= self.severity

    def ready(self) -> bool:
        return True

    def send(self, lines: bytes) -> Future[None]:
        """Takes alerts as lines of EVE. The future may end with an OSError or a DeliveryError."""
        receipt: Future[None] = Future()
        try:
            self._write(lines.split(b"\n"))
            receipt.set_result(None)
        except (OSError, DeliveryError) as error:
            receipt.set_exception(error)
        return receipt

    @abstractmethod
    def _write(self, alerts: list[bytes]) -> None: ...

    def check(self) -> str | None:
        """Tries the output without sending an alert, and may say what that showed. Raises as `send` does."""
        return None


class NetworkOutput(Output):
    """Writes in a thread of its own, so that a slow server or resolver never holds up detection."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._worker = ThreadPoolExecutor(1)

    def send(self, lines: bytes) -> Future[None]:
        return self._worker.submit(self._write, lines.split(b"\n"))


def fingerprint(url: str) -> str:
    """Tells two URLs apart in a label, without showing either."""
    return hashlib.sha256(url.encode()).hexdigest()[:8]
