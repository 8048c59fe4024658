"""What the readers of name logs share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable

from edgeids_streams.records.names import Lookup, Names

MAX_UNANSWERED = 1024


class NameReader(ABC):
    """Reads a line at a time. A question that is logged apart from its answer waits for it."""

    def __init__(self) -> None:
        self._names = Names()
        self._unanswered: dict[Hashable, tuple[float, Lookup]] = {}

    @property
    def waiting(self) -> int:
        return len(self._unanswered)

    def read(self, lines: Iterable[tuple[int, bytes]], faults: dict[int, str]) -> Names:
        """Takes numbered lines, and notes in `faults` why any cannot be read."""
        for number, line in lines:
            try:
                self._read_line(line)
            except KeyError as error:
                faults[number] = f"field {error.args[0]} is missing"
            except ValueError as error:
                faults[number] = str(error)
            except (TypeError, AttributeError, IndexError, OverflowError, RecursionError):
                faults[number] = "a field is of the wrong type"
        return self._take()

    def release(self, waited: float) -> Names:
        """The questions that have had no answer for that many seconds."""
        asked_by = time.monotonic() - waited
        for key in [key for key, (asked, _) in self._unanswered.items() if asked <= asked_by]:
            self._give_up(key)
        return self._take()

    @abstractmethod
    def _read_line(self, line: bytes) -> None:
        """Adds to `_names`, or raises ValueError."""

    def _await_answer(self, key: Hashable, question: Lookup) -> None:
        if key in self._unanswered:
            self._give_up(key)
        elif len(self._unanswered) >= MAX_UNANSWERED:
            self._give_up(next(iter(self._unanswered)))
        self._unanswered[key] = (time.monotonic(), question)

    def _answered(self, key: Hashable) -> Lookup | None:
        waiting = self._unanswered.pop(key, None)
        return waiting[1] if waiting else None

    def _give_up(self, key: Hashable) -> None:
        self._names.lookups.append(self._unanswered.pop(key)[1])

    def _take(self) -> Names:
        names = self._names
        self._names = Names()
        names.sort()
        return names
