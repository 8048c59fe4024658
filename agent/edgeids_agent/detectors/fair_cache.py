"""A bounded cache that several hosts share, in which a host that fills it loses only its own entries."""

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Generic, TypeVar

Owner = TypeVar("Owner", bound=Hashable)
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_KEPT_SHARE = 0.9  # It makes room for many entries at once, since that takes a look at every owner.


class FairCache(Generic[Owner, Key, Value]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        # Both the owners and each owner's entries have the least recently used first.
        self._entries: dict[Owner, dict[Key, Value]] = {}

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[tuple[Owner, Key, Value]]:
        return ((owner, key, value) for owner, own in self._entries.items() for key, value in own.items())

    def get(self, owner: Owner, key: Key) -> Value | None:
        own = self._entries.get(owner)
        if own is None or key not in own:
            return None
        value = own.pop(key)
        own[key] = value
        self._entries[owner] = self._entries.pop(owner)
        return value

    def add(self, owner: Owner, key: Key, value: Value) -> Value:
        if self._size >= self._capacity:
            self._make_room()
        own = self._entries.setdefault(owner, {})
        if key not in own:
            self._size += 1
        own[key] = value
        return value

    def drop(self, owner: Owner) -> None:
        self._size -= len(self._entries.pop(owner, ()))

    def _make_room(self) -> None:
        """Small owners keep all that they have, and the rest share what is left equally."""
        room = int(self._capacity * _KEPT_SHARE)
        by_size = sorted(self._entries.items(), key=lambda pair: len(pair[1]))
        for position, (owner, own) in enumerate(by_size):
            share = min(len(own), room // (len(by_size) - position))
            room -= share
            self._size -= len(own) - share
            if share == 0:
                del self._entries[owner]
            else:
                for key in list(islice(own, len(own) - share)):
                    del own[key]
