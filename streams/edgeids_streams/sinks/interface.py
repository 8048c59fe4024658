"""What every output offers."""

from abc import ABC, abstractmethod
from concurrent.futures import Future

LOWEST_SEVERITY = 3  # EVE counts down: 1 is high, 2 medium and 3 low.


class Output(ABC):
    """`label` stands for the output in logs and in the spool, and holds no secret."""

    severity = LOWEST_SEVERITY  # The lowest severity that it takes.

    def __init__(self, label: str) -> None:
        self.label = label

    def send(self, alert: bytes) -> Future[None]:
        receipt: Future[None] = Future()
        try:
            self._write(alert)
            receipt.set_result(None)
        except OSError as error:
            receipt.set_exception(error)
        return receipt

    @abstractmethod
    def _write(self, alert: bytes) -> None: ...
