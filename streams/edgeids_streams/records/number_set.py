"""A set of ports or ICMP types that tests whole columns."""

from collections.abc import Iterable

import numpy as np


class NumberSet:
    """For numbers of 16 bits. Its table is several times faster than `np.isin`, on one row and on many."""

    def __init__(self, numbers: Iterable[int]) -> None:
        members = list(numbers)
        self._table = np.zeros(max(members) + 2, bool)  # The last entry stands for all higher numbers.
        self._table[members] = True

    def holds(self, column: np.ndarray) -> np.ndarray:
        return self._table.take(column, mode="clip")
