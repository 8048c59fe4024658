"""Sets glibc's allocator for a process that makes and frees the same few megabytes for each batch."""

import ctypes
import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_MIN_MAPPED_BYTES = 1 << 15


def share_and_keep_memory() -> None:
    """Threads share one heap, and freed memory is kept, since faulting it in again costs a tenth of the time."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in {_ARENA_MAX: 1, _MMAP_THRESHOLD: 4 << 20, _TRIM_THRESHOLD: 16 << 20}.items():
            mallopt(option, value)


def mapped_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """For an array that outlives many batches.

    It has pages of its own, which take memory only once they are written and go back when it is freed. On the
    heap, each table that grew would leave a hole among the batches' arrays.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _MIN_MAPPED_BYTES:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), dtype).reshape(shape)


def may_reuse(column: np.ndarray, rows: int) -> bool:
    """Whether a column is about the right size for so many rows. To fault in new pages costs more than to copy."""
    return rows <= len(column) <= 2 * rows
