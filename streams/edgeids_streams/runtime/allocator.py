"""Sets glibc's allocator for a process that makes and frees the same few megabytes for each batch."""

import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def share_and_keep_memory() -> None:
    """Threads share one heap, and freed memory is kept, since faulting it in again costs a tenth of the time."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in {_ARENA_MAX: 1, _MMAP_THRESHOLD: 4 << 20, _TRIM_THRESHOLD: 16 << 20}.items():
            mallopt(option, value)
