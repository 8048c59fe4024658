"""`edgeids scan`: files in, alerts or verdicts out."""

import gc
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from edgeids_agent.cli.verdicts import verdict_lines
from edgeids_agent.devices.site import Devices
from edgeids_agent.devices.summaries import devices_with_flows
from edgeids_agent.incidents.incident import Incident
from edgeids_agent.scanning import Scan
from edgeids_agent.settings import DetectionSettings
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.protocol.devices import MAX_HOURS
from edgeids_streams.runtime.allocator import share_and_keep_memory
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log

_SEVERITY_STYLES = {Severity.HIGH: "bold red", Severity.MEDIUM: "yellow", Severity.LOW: ""}


def scan_files(
    files: Sequence[str], verdicts: bool, report: Path | None, detection: DetectionSettings, expected: InputSpec
) -> None:
    """The files are one gateway's. Verdicts are in the order of the input, and incidents in the order of time."""
    if verdicts and report:
        raise UserError("--report shows incidents, so it cannot go with --verdicts")
    share_and_keep_memory()
    scan = Scan(detection)
    gc.freeze()  # Otherwise each full collection, and the one at exit, walks every imported module.
    batches = scan.read(files, expected, by_time=not verdicts)
    events = scan.events(batches)
    if report:
        from edgeids_agent.views.report import reporting

        events = reporting(events, scan, files, report)
    if verdicts:
        _write(verdict_lines(batch, scored) for batch, scored in scan.scored(batches))
    elif sys.stdout.isatty():
        _print_table({event.incident.id: event.incident for event in events}.values())
    else:
        _write(eve.encode(event.to_alert(scan.pipeline.model_version)) + b"\n" for event in events)
    log.info("scored %d %s; %s", scan.count, scan.pipeline.main.unit, scan.problems.summary())


def learn_devices(paths: Sequence[str], detection: DetectionSettings, expected: InputSpec) -> Devices:
    """The profiles that a scan of these files ends with."""
    scan = Scan(detection)
    devices = scan.pipeline.context.devices
    devices.limits.traffic_hours = MAX_HOURS
    for _ in scan.events(scan.read(paths, expected, by_time=True)):
        pass
    scan.require_flows()
    log.info("found %d devices; %s", len(devices_with_flows(devices.site(""))), scan.problems.summary())
    return devices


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
