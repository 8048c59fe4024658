"""Gathers a file's blocks in the same memory, batch after batch."""

import mmap

from edgeids_streams.packets.frames import PADDING, Buffer


class ReusedBuffer:
    """Joining the blocks would hold each byte twice. Pages that are never written take no memory."""

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self._memory = mmap.mmap(-1, capacity + len(PADDING), flags=mmap.MAP_PRIVATE)

    def append(self, block: bytes) -> None:
        end = self.size + len(block)
        if end + len(PADDING) > len(self._memory):
            larger = mmap.mmap(-1, 2 * end + len(PADDING), flags=mmap.MAP_PRIVATE)
            larger[: self.size] = self._memory[: self.size]
            self._memory = larger
        self._memory[self.size : end] = block
        self.size = end

    def padded(self) -> Buffer:
        """It is valid until the next change."""
        self._memory[self.size : self.size + len(PADDING)] = PADDING
        return Buffer(self._memory)

    def drop_first(self, count: int) -> None:
        self.size -= count
        self._memory.move(0, count, self.size)
