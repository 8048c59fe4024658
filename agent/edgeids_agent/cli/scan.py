"""`edgeids scan`: files in, alerts or verdicts out."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.incidents.findings import ScoredRows
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.readers.files import read_file
from edgeids_streams.readers.reader import Batch
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.problems import Problems, log

_SEVERITY_STYLES = {Severity.HIGH: "bold red", Severity.MEDIUM: "yellow", Severity.LOW: ""}


class _Verdict(msgspec.Struct, gc=False):
    label: str
    score: float
    novel: bool


def scan_files(files: Sequence[str], verdicts: bool, detection: DetectionSettings, expected: InputSpec) -> None:
    """The files are one gateway's, in order, as rotated logs are."""
    share_and_keep_memory()
    problems = Problems()
    pipeline = build_pipeline(detection, Scorer(Bundle.load(detection.model)), problems)
    input_spec = pipeline.main.input_spec(expected)
    count = 0

    def batches() -> Iterator[Batch]:
        nonlocal count
        for path in files:
            for batch in read_file(path, input_spec, problems):
                count += len(batch)
                yield batch

    if verdicts:
        _write(_verdict_lines(pipeline.process(batch).scored[0]) for batch in batches())
    elif sys.stdout.isatty():
        _print_table({event.incident.id: event.incident for event in _events(pipeline, batches())}.values())
    else:
        _write(eve.encode(event.to_alert(pipeline.model_version)) + b"\n" for event in _events(pipeline, batches()))
    log.info("scored %d %s; %s", count, pipeline.main.unit, problems.summary())


def _events(pipeline: Pipeline, batches: Iterable[Batch]) -> Iterator[Event]:
    for batch in batches:
        yield from pipeline.process(batch).events
        yield from pipeline.tick()
    yield from pipeline.finish()


def _write(texts: Iterable[bytes]) -> None:
    for text in texts:
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()


def _verdict_lines(scored: ScoredRows) -> bytes:
    labels = np.array(scored.scorer.manifest.classes, object)[scored.verdicts.label]
    scores = scored.verdicts.score.astype(float).round(4)
    lines = map(_Verdict, labels.tolist(), scores.tolist(), scored.verdicts.novel.tolist())
    return msgspec.json.Encoder().encode_lines(list(lines))


def _print_table(incidents: Iterable[Incident]) -> None:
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
    for incident in sorted(incidents, key=lambda incident: (incident.severity, incident.first_seen)):
        table.add_row(
            eve.timestamp(incident.first_seen).partition(".")[0].replace("T", " "),
            Text(incident.severity.word, _SEVERITY_STYLES[incident.severity]),
            Text(incident.class_name),
            f"{incident.host} (victim)" if incident.about_victim else incident.host,
            f"{incident.flows:,}",
            Text(incident.reason),
        )
    Console().print(table if table.row_count else "No incidents.")
