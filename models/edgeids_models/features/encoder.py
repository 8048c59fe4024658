"""From named values to the network's inputs: whole numbers from -128 to 127, which stand for 0 to 1."""

from functools import cached_property
from itertools import repeat

import msgspec
import numpy as np

from edgeids_models.features.matrix import Features

LOWEST = -128
HIGHEST = 127


class Scale(msgspec.Struct, frozen=True):
    """One input. Its `knots` are the values that map to evenly spaced int8 values; two make it linear."""

    name: str
    knots: tuple[float, ...]
    log: bool = False
    fill: int = LOWEST  # The quantized value of an empty cell.


class Encoder(msgspec.Struct, frozen=True, dict=True):
    scales: tuple[Scale, ...]
    categories: dict[str, tuple[str, ...]] = {}  # One input for each; an unseen one sets none.

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(scale.name for scale in self.scales)

    @property
    def inputs(self) -> list[str]:
        return [*self.names, *(f"{name}={value}" for name, values in self.categories.items() for value in values)]

    @property
    def schema(self) -> dict[str, bool]:
        return dict.fromkeys(self.names, False) | dict.fromkeys(self.categories, True)

    @cached_property
    def _plan(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
        """Each input's lowest value and slope, the inputs on a log scale, and those with more than two knots."""
        lows = np.array([[scale.knots[0]] for scale in self.scales], np.float64)
        highs = np.array([[scale.knots[-1]] for scale in self.scales], np.float64)
        curved = [row for row, scale in enumerate(self.scales) if len(scale.knots) > 2]
        lows[curved] = 0
        highs[curved] = HIGHEST - LOWEST
        slopes = (HIGHEST - LOWEST) / np.maximum(highs - lows, 1e-9)
        logged = np.flatnonzero([scale.log for scale in self.scales])
        return (
            lows.reshape(-1, 1).astype(np.float32),
            slopes.reshape(-1, 1).astype(np.float32),
            logged,
            curved,
        )

    def encode(self, features: Features) -> np.ndarray:
        """A row for each input, as floats, with NaN for an empty cell."""
        lows, slopes, logged, curved = self._plan
        numbers = features.copy_of_rows(self.names).astype(np.float32, copy=False)
        numbers[logged] = signed_log(numbers[logged])
        for row in curved:
            knots = self.scales[row].knots
            numbers[row] = np.interp(numbers[row], knots, np.linspace(0, HIGHEST - LOWEST, len(knots)))
        with np.errstate(over="ignore"):
            numbers -= lows
            numbers *= slopes
        numbers += LOWEST
        np.rint(numbers.clip(LOWEST, HIGHEST, out=numbers), out=numbers)
        categories = [_one_hot(features.categoricals[name], values) for name, values in self.categories.items()]
        return np.concatenate([numbers, *categories]) if categories else numbers

    def fill(self, quantized: np.ndarray) -> None:
        """Fills empty cells in place, each with its input's median in training."""
        numbers = quantized[: len(self.scales)]
        np.copyto(numbers, np.array([scale.fill for scale in self.scales])[:, None], where=np.isnan(numbers))


def _one_hot(cells: np.ndarray, values: tuple[str, ...]) -> np.ndarray:
    rows = {value: row for row, value in enumerate(values)}
    found = np.fromiter(map(rows.get, cells, repeat(-1)), np.intp, len(cells))
    quantized = np.full((len(values), len(cells)), LOWEST, np.float32)
    quantized[found[found >= 0], np.flatnonzero(found >= 0)] = HIGHEST
    return quantized


def signed_log(values: np.ndarray) -> np.ndarray:
    if values.min(initial=0) >= 0:
        return np.log(values + 1)
    return np.copysign(np.log(np.abs(values) + 1), values)
