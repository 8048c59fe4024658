"""Are slow attackers still caught on a large site, or beside a loud scanner? And in how much memory?

    python -m benchmarks.busy_site DATA/captures --devices 20000
    python -m benchmarks.busy_site DATA/captures --scanner 1000

Each device replays one of three real harmless captures for two hours, at its own phase. The attackers are made up.
"""

import argparse
import resource
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeids_agent.scanning import Scan
from edgeids_agent.settings import DetectionSettings
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.files import read_file
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.problems import QuietProblems
from tests.builders import START, calling_home, flows, sweep, together, unanswered

SECONDS = 7200
STEP_SECONDS = 10
BATCH_ROWS = 10_000
HOSTS = {"hue": "192.168.1.132", "echo": "192.168.2.3", "ubuntu": "192.168.1.109"}
FIRST_DEVICE = 0x0A000001
SCANNER = "10.250.0.1"
LOGIN = {"dport": 22, "src_packets": 14, "dst_packets": 14, "src_bytes": 1900, "dst_bytes": 2900, "duration": 3}


def ipv4(numbers: np.ndarray) -> np.ndarray:
    return addresses.from_octets(numbers.astype(">u4").view(np.uint8).reshape(-1, 4))


class Copies:
    """Devices that replay one capture in a loop."""

    def __init__(self, path: Path, host: str, numbers: np.ndarray) -> None:
        capture = Flows.join(list(read_file(str(path), InputSpec(), QuietProblems())))  # type: ignore[arg-type]
        own = together(capture[addresses.equal(capture.src, addresses.column([host]))])
        self._flows = replace(own, start=own.start - own.end[0])
        self._ends = self._flows.end
        self._lap = self._ends[-1] + 1
        self._numbers = numbers
        self._phases = np.random.default_rng(0).uniform(0, self._lap, len(numbers))

    def between(self, begin: float, end: float) -> Flows:
        first = self._count_before(begin + self._phases)
        counts = self._count_before(end + self._phases) - first
        device = np.arange(len(counts)).repeat(counts)
        laps, rows = np.divmod(np.arange(counts.sum()) + (first - counts.cumsum() + counts)[device], len(self._ends))
        found = self._flows[rows]
        found.start += START + laps * self._lap - self._phases[device]
        found.src = ipv4(FIRST_DEVICE + self._numbers[device])
        return found

    def _count_before(self, times: np.ndarray) -> np.ndarray:
        laps, within = np.divmod(times, self._lap)
        return laps.astype(int) * len(self._ends) + self._ends.searchsorted(within)


class Site:
    def __init__(self, captures: Path, devices: int) -> None:
        self._groups = [
            Copies(captures / f"benign/{name}.conn.log.gz", host, np.arange(index, devices, len(HOSTS)))
            for index, (name, host) in enumerate(HOSTS.items())
        ]

    def between(self, begin: float, end: float) -> Flows:
        """The flows that end in that span, in seconds from the start."""
        return together(*(group.between(begin, end) for group in self._groups))


def slow_attacks() -> Flows:
    """Twenty each of three attacks at two paces."""
    parts = []
    for number in range(40):
        gap = (60, 300)[number % 2]
        pace = {"gap": gap, "count": (SECONDS - 600) // gap, "start": START + 300 + 7 * number}
        parts.append(sweep(f"10.200.1.{number + 1}", prefix=f"{20 + number}.9.", **pace))
        parts.append(calling_home(f"10.200.2.{number + 1}", dst=f"185.{number}.7.9", **pace))
        parts.append(flows(src=f"10.200.3.{number + 1}", dst=f"10.201.0.{number + 1}", **LOGIN, **pace))
    return together(*parts)


def traffic(captures: Path, devices: int, scanner_rate: int, attacks: Flows) -> Iterator[Flows]:
    site = Site(captures, devices)
    rng = np.random.default_rng(0)
    for begin in range(0, SECONDS, STEP_SECONDS):
        parts = [site.between(begin, begin + STEP_SECONDS)]
        parts.append(attacks[(attacks.end - START) // STEP_SECONDS == begin // STEP_SECONDS])
        if scanner_rate:
            probes = unanswered(
                scanner_rate * STEP_SECONDS, gap=1 / scanner_rate, start=START + begin, src=SCANNER, dport=23
            )
            parts.append(replace(probes, dst=ipv4(rng.integers(11 << 24, 100 << 24, len(probes)))))
        step = together(*parts)
        yield from (step[first : first + BATCH_ROWS] for first in range(0, len(step), BATCH_ROWS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path)
    parser.add_argument("--devices", type=int, default=200)
    parser.add_argument("--scanner", type=int, default=0, help="Its flows a second.")
    options = parser.parse_args()
    share_and_keep_memory()
    attacks = slow_attacks()
    attackers = set(addresses.texts(attacks.src))
    scan = Scan(DetectionSettings())
    events = scan.events(traffic(options.captures, options.devices, options.scanner, attacks))
    opened = [event.incident for event in events if event.state == "open"]
    caught = attackers & {incident.host for incident in opened}
    false = [incident for incident in opened if incident.host not in {*attackers, SCANNER}]
    print(f"caught {len(caught)} of {len(attackers)} slow attackers")
    print(
        f"{len(false)} other incidents: {sorted({(incident.kind.name, incident.severity.word) for incident in false})}"
    )
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB; {scan.problems.summary()}")


if __name__ == "__main__":
    main()
