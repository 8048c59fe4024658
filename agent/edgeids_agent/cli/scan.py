"""`edgeids scan`: files in, alerts or verdicts out."""

import sys
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from edgeids_agent.detectors.pipeline import Detector
from edgeids_agent.incidents import eve
from edgeids_agent.incidents.tracker import Event, Incident
from edgeids_agent.settings import Detection
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.files import read_file
from edgeids_streams.readers.reader import Batch
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.problems import Problems, log

SEVERITIES = {1: "[bold red]high", 2: "[yellow]medium", 3: "low"}


class _Verdict(msgspec.Struct, gc=False):
    label: str
    score: float
    novel: bool


def scan_files(files: Sequence[str], verdicts: bool, detection: Detection, expected: InputSpec) -> None:
    """The files are one gateway's, in order, as rotated logs are."""
    share_and_keep_memory()
    scorer, problems, out = Scorer(Bundle.load(detection.model)), Problems(), sys.stdout.buffer
    detector, expected, count = (
        detection.detector(scorer, problems, updates=False),
        scorer.expects(expected),
        0,
    )

    def batches() -> Iterator[Batch]:
        nonlocal count
        for path in files:
            for batch in read_file(path, expected, problems):
                count += len(batch)
                yield batch

    if verdicts:
        for batch in batches():
            out.write(_verdict_lines(detector.process(batch).verdicts, scorer.manifest.classes))
            out.flush()
    elif sys.stdout.isatty():
        _print_table(list({event.incident.id: event.incident for event in _events(detector, batches())}.values()))
    else:
        for event in _events(detector, batches()):
            out.write(msgspec.json.encode(eve.record(event, scorer.manifest.version)) + b"\n")
            out.flush()
    log.info("scored %d %s; %s", count, "flows" if expected.kind == "flows" else "rows", problems.summary())


def _events(detector: Detector, batches: Iterator[Batch]) -> Iterator[Event]:
    for batch in batches:
        yield from detector.process(batch).events
        yield from detector.incidents.tick(detector.clock)
    yield from detector.finish()


def _verdict_lines(verdicts: Verdicts, classes: tuple[str, ...]) -> bytes:
    columns = np.array(classes, object)[verdicts.label], verdicts.score.astype(float).round(4), verdicts.novel
    return msgspec.json.Encoder().encode_lines(list(map(_Verdict, *(column.tolist() for column in columns))))


def _print_table(incidents: list[Incident]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        "First seen (UTC)",
        "Severity",
        "Class",
        Column("Host", overflow="fold"),
        Column("Flows", justify="right"),
        "Why",
        box=None,
    )
    for one in sorted(incidents, key=lambda one: (one.severity, one.first_seen)):
        when, host = (
            eve.timestamp(one.first_seen)[:19].replace("T", " "),
            one.host + " (victim)" * one.about_victim,
        )
        table.add_row(when, SEVERITIES[one.severity], Text(one.label), host, f"{one.flows:,}", Text(one.reason))
    Console().print(table if incidents else "No incidents.")
