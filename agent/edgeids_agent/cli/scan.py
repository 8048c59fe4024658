"""`edgeids scan`: files in, alerts or verdicts out."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from edgeids_agent.cli.verdicts import verdict_lines
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.detectors.registry import build_pipeline
from edgeids_agent.devices.site import Devices
from edgeids_agent.devices.summaries import devices_with_flows
from edgeids_agent.incidents.incident import Event, Incident
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.protocol.devices import MAX_HOURS
from edgeids_streams.readers.files import NO_FLOWS, read_paths
from edgeids_streams.readers.ordered import read_in_order
from edgeids_streams.readers.reader import AnyBatch
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, log

_SEVERITY_STYLES = {Severity.HIGH: "bold red", Severity.MEDIUM: "yellow", Severity.LOW: ""}


def scan_files(files: Sequence[str], verdicts: bool, detection: DetectionSettings, expected: InputSpec) -> None:
    """The files are one gateway's. Verdicts are in the order of the input, and incidents in the order of time."""
    share_and_keep_memory()
    problems = Problems()
    pipeline = build_pipeline(detection, Scorer(Bundle.load(detection.model)), problems)
    input_spec = pipeline.main.input_spec(expected)
    count = 0
    alerts = 0

    def batches() -> Iterator[AnyBatch]:
        nonlocal count
        for batch in (read_paths if verdicts else read_in_order)(files, input_spec, problems):
            if not isinstance(batch, Names):
                count += len(batch)
            yield batch

    def events() -> Iterator[Event]:
        nonlocal alerts
        for event in _events(pipeline, batches()):
            alerts += 1
            yield event
        if NO_FLOWS in problems.conditions and not alerts:  # Names alone are no ground for an all-clear.
            raise UserError(problems.conditions[NO_FLOWS])

    if verdicts:
        _write(_verdicts(pipeline, batches()))
        if NO_FLOWS in problems.conditions:
            raise UserError(problems.conditions[NO_FLOWS])
    elif sys.stdout.isatty():
        _print_table({event.incident.id: event.incident for event in events()}.values())
    else:
        _write(eve.encode(event.to_alert(pipeline.model_version)) + b"\n" for event in events())
    log.info("scored %d %s; %s", count, pipeline.main.unit, problems.summary())


def learn_devices(paths: Sequence[str], detection: DetectionSettings, expected: InputSpec) -> Devices:
    """The profiles that a scan of these files ends with."""
    problems = Problems()
    pipeline = build_pipeline(detection, Scorer(Bundle.load(detection.model)), problems)
    pipeline.context.devices.limits.traffic_hours = MAX_HOURS
    for _ in _events(pipeline, read_in_order(paths, pipeline.main.input_spec(expected), problems)):
        pass
    if NO_FLOWS in problems.conditions:
        raise UserError(problems.conditions[NO_FLOWS])
    log.info("found %d devices; %s", len(devices_with_flows(pipeline.context.devices.site(""))), problems.summary())
    return pipeline.context.devices


def _events(pipeline: Pipeline, batches: Iterable[AnyBatch]) -> Iterator[Event]:
    for batch in batches:
        yield from pipeline.process(batch).events
        yield from pipeline.tick()
    yield from pipeline.finish()


def _verdicts(pipeline: Pipeline, batches: Iterable[AnyBatch]) -> Iterator[bytes]:
    for batch in batches:
        result = pipeline.process(batch)
        if not isinstance(batch, Names) and len(batch):
            yield verdict_lines(batch, result.scored[0])


def _write(texts: Iterable[bytes]) -> None:
    for text in texts:
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()


def _print_table(incidents: Iterable[Incident]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        "First seen (UTC)",
        "Severity",
        Column("Class", no_wrap=True),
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
