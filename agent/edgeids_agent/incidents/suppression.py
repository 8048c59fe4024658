"""Holds back the behaviours that an operator has labelled benign, until a retrained model knows them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from edgeids_agent.state.database import Store

MAX_BEHAVIOURS = 4096
_STORED_AS = "quieting"


class Suppressed(NamedTuple):
    """Why a behaviour is held back, and whose it is."""

    label_id: str
    gateway: str
    host: str


class Suppression:
    """A behaviour is a 64-bit hash that its detector chooses. With no store, nothing outlasts the process."""

    def __init__(self, store: Store | None = None, enabled: bool = True) -> None:
        self._store = store if enabled else None
        self._enabled = enabled
        self._behaviours = self._store.note(_STORED_AS, dict[int, Suppressed], {}) if self._store else {}

    def __contains__(self, behaviour: int) -> bool:
        return behaviour in self._behaviours

    def __len__(self) -> int:
        return len(self._behaviours)

    def covers(self, behaviours: np.ndarray) -> np.ndarray:
        return np.isin(behaviours, np.fromiter(self._behaviours, np.uint64, len(self._behaviours)))

    def add(self, behaviours: Iterable[int], cause: Suppressed) -> None:
        if not self._enabled:
            return
        self._behaviours.update(dict.fromkeys(filter(None, behaviours), cause))
        self.remove(list(self._behaviours)[:-MAX_BEHAVIOURS])

    def remove(self, behaviours: Iterable[int]) -> None:
        for behaviour in behaviours:
            self._behaviours.pop(behaviour, None)
        if self._store:
            self._store.set_note(_STORED_AS, self._behaviours)

    def remove_if(self, matches: Callable[[Suppressed], bool]) -> None:
        self.remove([behaviour for behaviour, cause in self._behaviours.items() if matches(cause)])
