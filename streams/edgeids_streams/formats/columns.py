"""Reads the cells of one chunk as typed columns, by our names for them, and checks each value."""

from collections.abc import Container

import numpy as np

from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Cells, Codebook
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import MAX_COUNT

MAX_PORT = 65535

_NO_ADDRESS = b"\xff" * 16
_ADDRESSES = Codebook(addresses.pack, addresses.ADDRESS, _NO_ADDRESS)


class Columns:
    """`bound` names the field that holds each column. A wrong value is noted as its record's fault."""

    def __init__(self, cells: Cells, bound: dict[str, str], fractional: Container[str]) -> None:
        self.cells = cells
        self.bound = bound
        self._fractional = fractional

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column in self.bound

    def refuse(self, column: str, wrong: np.ndarray, reason: str) -> None:
        self.cells.refuse(self.bound[column], wrong, reason)

    def coded(self, column: str, codebook: Codebook, default: int = 0) -> np.ndarray:
        if column in self.bound:
            return self.cells.coded(self.bound[column], codebook)
        return np.full(len(self), default, codebook.dtype)

    def number(self, column: str, highest: float = MAX_COUNT, required: bool = False) -> np.ndarray:
        """Numbers from 0 to `highest`. An empty cell is 0, or a fault if the column is required."""
        if column not in self.bound:
            return np.zeros(len(self))
        parse = values.port if column.endswith("port") else values.number
        found = self.cells.numbers(self.bound[column], parse)
        if column not in self._fractional:
            self.refuse(column, found > np.floor(found), "is not a whole number")
        in_range = (found >= 0) & (found <= highest)
        if in_range.all():
            return found
        wrong = ~in_range if required else ~in_range & ~np.isnan(found)
        self.refuse(column, wrong, "is out of range")
        return np.where(in_range, found, 0)

    def port(self, column: str) -> np.ndarray:
        return self.number(column, MAX_PORT).astype(np.uint16)

    def time(self, column: str, unit: float | None) -> np.ndarray:
        """Epoch seconds, with NaN for an empty cell."""
        found = self.cells.times(self.bound[column])
        if unit:
            return np.where(found > 0, found * unit, found)
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            too_large = found > values.MAX_EPOCH_SECONDS
            if too_large.any():
                found = np.where(too_large, found / 1000, found)
        return found

    def optional_address(self, column: str) -> np.ndarray:
        """Addresses, with all bits set where a cell holds none."""
        return self.cells.coded(self.bound[column], _ADDRESSES)

    def address(self, column: str) -> np.ndarray:
        """Addresses from the column, or from its twin for IPv6 if the format has one."""
        found = self.optional_address(column)
        absent = _is_absent(found)
        if f"{column}6" in self.bound and absent.any():
            found = np.where(absent[:, None], self.optional_address(f"{column}6"), found)
            absent = _is_absent(found)
        self.refuse(column, absent, "is not an IP address")
        return found


def _is_absent(column: np.ndarray) -> np.ndarray:
    return column[:, 0] == np.uint64(2**64 - 1)
