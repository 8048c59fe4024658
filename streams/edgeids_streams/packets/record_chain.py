"""Finds where the records of a capture file begin, when each gives only its own size.

Stepping from one to the next in Python would be the slowest part of reading a capture. So the buffer is cut into
lanes, the first record of each is guessed from its header, and numpy steps through all lanes at once. A lane counts
only if the true chain arrives exactly at its guess; any other is stepped through in Python. A wrong guess therefore
costs time, and changes no result.
"""

import re
import struct
from dataclasses import dataclass

import numpy as np

from edgeids_streams.packets.frames import Buffer

LANES = 128
MAX_LANE_STEPS = 800
STEPS_BETWEEN_CHECKS = 8
MIN_ACTIVE_LANES = 16  # Python finishes fewer than these sooner than numpy would.
MIN_BYTES_FOR_LANES = 1 << 16


@dataclass(frozen=True)
class RecordChain:
    """A record has a 32-bit number at `size_offset`, and takes that many bytes and `extra_size` more.

    Records that are close in time have the same bytes at the positions in `steady_bytes`, which ascend.
    """

    byte_order: str
    header_size: int
    size_offset: int
    extra_size: int
    steady_bytes: tuple[int, ...]

    def offsets(self, buffer: Buffer, position: int, end: int) -> np.ndarray:
        """Where each record begins, from the one at `position` to the last whose header lies before `end`."""
        stop = end - self.header_size + 1
        if stop - position < MIN_BYTES_FOR_LANES:
            stepped: list[int] = []
            self._step(buffer, position, stop, stepped)
            return np.array(stepped, np.intp)
        starts = self._guess_starts(buffer, position, stop)
        stops = [*starts[1:], stop]
        visited, reached = self._step_lanes(buffer, np.array(starts, np.int64), np.array(stops, np.int64))
        stepped = []
        true_stops = []  # Zero for a lane that does not count.
        for start, lane_stop, lane_reached in zip(starts, stops, reached.tolist(), strict=True):
            if position == start:
                true_stops.append(lane_stop)
                position = lane_reached
            else:
                true_stops.append(0)
            if position < lane_stop:
                position = self._step(buffer, position, lane_stop, stepped)
        found = visited[visited < np.array(true_stops)[:, None]].astype(np.intp)
        # This sort merges two sorted runs in one pass.
        return np.sort(np.concatenate([found, np.array(stepped, np.intp)]), kind="stable")

    def _guess_starts(self, buffer: Buffer, position: int, stop: int) -> list[int]:
        """The first place in each lane that looks like the record at `position`."""
        first = self.steady_bytes[0]
        pattern = b"".join(
            b"\\x%02x" % buffer.data[position + offset] if offset in self.steady_bytes else b"."
            for offset in range(first, self.steady_bytes[-1] + 1)
        )
        search = re.compile(pattern, re.DOTALL).search
        width = (stop - position) // LANES
        lanes = range(position + width + first, stop - width, width)
        matches = [search(buffer.data, lane, lane + width) for lane in lanes]
        return [position, *(match.start() - first for match in matches if match)]

    def _step_lanes(self, buffer: Buffer, positions: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each lane, with its records and then its stop, and the position after each lane's last record."""
        sizes = np.ndarray(int(stops[-1]) + 1, f"{self.byte_order}u4", buffer.data, self.size_offset, strides=(1,))
        extra_size = np.full(len(positions), self.extra_size)  # Adding an array takes less time than adding a number.
        steps = [positions]
        while len(steps) < MAX_LANE_STEPS and np.count_nonzero(positions < stops) >= MIN_ACTIVE_LANES:
            for _ in range(STEPS_BETWEEN_CHECKS):
                positions = np.minimum(positions + sizes[positions] + extra_size, stops)
                steps.append(positions)
        visited = np.array(steps).T
        last = np.where(visited < stops[:, None], visited, 0).max(axis=1)
        return visited, last + sizes[last] + extra_size

    def _step(self, buffer: Buffer, position: int, stop: int, offsets: list[int]) -> int:
        size_at = struct.Struct(f"{self.byte_order}{self.size_offset}xI").unpack_from
        data = buffer.data
        extra_size = self.extra_size
        while position < stop:
            offsets.append(position)
            position += size_at(data, position)[0] + extra_size or len(data)  # A size of zero would never move on.
        return position
