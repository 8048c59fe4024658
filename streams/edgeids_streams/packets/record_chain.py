"""Finds where the records of a capture file begin, when each gives only its own size.

Stepping from one to the next in Python would be the slowest part of reading a capture. So the buffer is cut into
lanes, the first record of each is guessed from its timestamp, and numpy steps through all lanes at once. A lane counts
only if the true chain arrives exactly at its guess; any other is stepped through in Python. A wrong guess therefore
costs time, and changes no result.
"""

import struct
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer

LANES = 256
MAX_LANE_STEPS = 400
MIN_ACTIVE_LANES = 32  # Python finishes fewer than these sooner than numpy would.
MIN_BYTES_FOR_LANES = 1 << 16


@dataclass(frozen=True)
class RecordChain:
    """A record has a 32-bit number at `size_offset`, and takes that many bytes and `extra_size` more.

    Records that are close in time have the same bytes at `stamp`.
    """

    byte_order: str
    header_size: int
    size_offset: int
    extra_size: int
    stamp: slice

    def offsets(self, buffer: Buffer, position: int, end: int) -> np.ndarray:
        """Where each record begins, from the one at `position` to the last whose header lies before `end`."""
        stop = end - self.header_size + 1
        if stop - position < MIN_BYTES_FOR_LANES:
            stepped: list[int] = []
            self._step(buffer.data, position, stop, stepped)
            return np.array(stepped, np.intp)
        starts = self._guess_starts(buffer.data, position, stop)
        stops = [*starts[1:], stop]
        visited = self._step_lanes(buffer, np.array(starts, np.int64), np.array(stops, np.int64))
        stepped = []
        is_true = np.zeros(len(starts), bool)
        for lane, (start, lane_stop, reached) in enumerate(zip(starts, stops, visited[-1].tolist(), strict=True)):
            if position == start:
                is_true[lane] = True
                position = reached
            if position < lane_stop:
                position = self._step(buffer.data, position, lane_stop, stepped)
        found = visited[:-1].T[((visited[:-1] < stops) & is_true).T].astype(np.intp)
        return np.sort(np.concatenate([found, stepped]).astype(np.intp)) if stepped else found

    def _guess_starts(self, data: bytes, position: int, stop: int) -> list[int]:
        stamp = data[position + self.stamp.start : position + self.stamp.stop]
        width = (stop - position) // LANES
        lanes = range(position + width + self.stamp.start, stop - width, width)
        found = [data.find(stamp, lane, lane + width) for lane in lanes]
        return [position, *(offset - self.stamp.start for offset in found if offset >= 0)]

    def _step_lanes(self, buffer: Buffer, positions: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Each lane's position after each step. One that has passed its stop stays there."""
        sizes = np.ndarray(int(stops[-1]), f"{self.byte_order}u4", buffer.data, self.size_offset, strides=(1,))
        last = stops - 1
        visited = [positions]
        for _ in range(MAX_LANE_STEPS):
            is_active = positions < stops
            if np.count_nonzero(is_active) < MIN_ACTIVE_LANES:
                break
            following = positions + sizes[np.minimum(positions, last)] + self.extra_size
            positions = np.where(is_active, following, positions)
            visited.append(positions)
        return np.array(visited)

    def _step(self, data: bytes, position: int, stop: int, offsets: list[int]) -> int:
        size_at = struct.Struct(f"{self.byte_order}{self.size_offset}xI").unpack_from
        extra_size = self.extra_size
        while position < stop:
            offsets.append(position)
            position += size_at(data, position)[0] + extra_size or len(data)  # A size of zero would never move on.
        return position
