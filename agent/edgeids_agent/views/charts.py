"""The bars of a device's traffic chart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgeids_agent.devices.device import HOUR
from edgeids_streams.protocol.devices import TrafficHour

MIN_BARS = 12
MAX_BARS = 120


@dataclass(frozen=True)
class TrafficChart:
    start: float
    step: float
    bars: list[TrafficHour]

    @property
    def end(self) -> float:
        return self.start + self.step * len(self.bars)

    @property
    def peak_sent(self) -> int:
        return max(bar.bytes_sent for bar in self.bars)

    @property
    def peak_received(self) -> int:
        return max(bar.bytes_received for bar in self.bars)

    def bar_at(self, seconds: float) -> int | None:
        return int((seconds - self.start) // self.step) if self.start <= seconds < self.end else None


def traffic_chart(hours: Sequence[TrafficHour], until: float | None = None) -> TrafficChart | None:
    """Hours with no traffic get empty bars, up to `until`. Over a long time, a bar stands for several hours."""
    if not hours:
        return None
    first = min(hour.start for hour in hours)
    end = max(*(hour.start for hour in hours), (until or first) // HOUR * HOUR) + HOUR
    step = HOUR * math.ceil((end - first) / HOUR / MAX_BARS)
    count = max(math.ceil((end - first) / step), MIN_BARS)
    start = end - count * step
    bars = [TrafficHour(start + step * number, 0, 0, 0) for number in range(count)]
    for hour in hours:
        bar = bars[min(max(int((hour.start - start) // step), 0), count - 1)]
        bar.flows += hour.flows
        bar.bytes_sent += hour.bytes_sent
        bar.bytes_received += hour.bytes_received
    return TrafficChart(start, step, bars)
