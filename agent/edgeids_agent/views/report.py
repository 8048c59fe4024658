"""`edgeids scan --report`: a capture's devices and incidents as one HTML file, which loads nothing from elsewhere."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import jinja2
import msgspec

from edgeids_agent.devices import summaries
from edgeids_agent.devices.device import GENERAL_PURPOSE, Device
from edgeids_agent.incidents.explanations import explain
from edgeids_agent.incidents.history import IncidentHistory
from edgeids_agent.incidents.incident import Event
from edgeids_agent.scanning import Scan
from edgeids_agent.state.database import Store
from edgeids_agent.views import environment, wording
from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.devices import MAX_HOURS, MAX_SERVICES, DeviceSummary, Surroundings
from edgeids_streams.records.vendors import vendor_of
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import log
from edgeids_streams.runtime.storage import replacing

MAX_INCIDENTS = 2000  # The most severe are shown, and the report says how many more there were.


def reporting(events: Iterable[Event], scan: Scan, files: Sequence[str], path: Path) -> Iterator[Event]:
    """Passes the scan's events on, and writes the report after the last."""
    if not path.parent.is_dir():
        raise UserError(f"cannot write the report: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise UserError(f"cannot write the report: {path} is no ordinary file")
    if path.exists() and any(Path(file).exists() and path.samefile(file) for file in files):
        raise UserError(f"the report would replace {path}, which is one of the files to scan")
    scan.pipeline.context.devices.limits.traffic_hours = MAX_HOURS
    with TemporaryDirectory() as folder, closing(Store(Path(folder, "incidents.db"), scan.problems)) as store:
        report = _Report(scan, IncidentHistory(store))
        for event in events:
            report.add(event)
            yield event
    report.write(path, files, f"scored {scan.count:,} {scan.pipeline.main.unit}; {scan.problems.summary()}")
    log.info("wrote the report %s", path)


class _Report:
    """Takes each event as it happens, since a device's profile moves on."""

    def __init__(self, scan: Scan, history: IncidentHistory) -> None:
        self._pipeline = scan.pipeline
        self._site = scan.pipeline.context.devices.site("")
        self._history = history  # It keeps the example flows, and is never saved.
        scan.on_result = lambda result: self._history.add(result.assigned)
        self._alerts: dict[str, Alert] = {}
        self._surroundings: dict[str, Surroundings | None] = {}

    def add(self, event: Event) -> None:
        alert = event.to_alert(self._pipeline.model_version)
        self._alerts[alert.alert_id] = alert
        earlier = self._surroundings.get(alert.alert_id)
        start = event.incident.first_seen
        is_complete = earlier and earlier.until >= start + summaries.SURROUNDING_SECONDS
        if alert.flow and not is_complete:
            around = summaries.surroundings(self._site, alert.alert_id, alert.flow, start, alert.about_victim)
            self._surroundings[alert.alert_id] = around or earlier

    def write(self, path: Path, files: Sequence[str], summary: str) -> None:
        devices = {device.identity: self._summary(device) for device in summaries.devices_with_flows(self._site)}
        alerts = sorted(self._alerts.values(), key=lambda alert: (alert.severity, alert.first_seen or alert.time))
        shown = alerts[:MAX_INCIDENTS]
        records = ((alert, self._history.find(alert.alert_id)) for alert in shown)
        explain([(alert, record) for alert, record in records if record], self._pipeline.scorer)
        incidents = [self._incident_row(alert, devices) for alert in shown]
        incidents_of = defaultdict(list)
        for incident in incidents:
            incidents_of[incident["summary"] and incident["summary"].id].append(incident)
        device_rows = [_device_row(device) for device in devices.values()]
        script = (environment.STATIC / "report.js").read_text("utf-8")
        page = _template().stream(
            files=[Path(file).name or file for file in files],
            summary=summary,
            alerts=alerts,
            incidents=incidents,
            incidents_of=incidents_of,
            devices=sorted(device_rows, key=lambda row: (row["id"] not in incidents_of, row["label"].casefold())),
            style=(environment.STATIC / "views.css").read_text("utf-8"),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        try:
            with replacing(path) as file:
                page.dump(file, encoding="utf-8", errors="replace")
        except OSError as error:
            raise UserError(f"cannot write the report {path}: {error.strerror}") from None

    def _summary(self, device: Device) -> DeviceSummary:
        """In a short capture every device is still learning, so only those known to browse leave destinations out."""
        browses = self._site.status(device) == GENERAL_PURPOSE
        return summaries.summarize(self._site, device, stays_on_gateway=not browses)

    def _incident_row(self, alert: Alert, devices: dict[str, DeviceSummary]) -> dict[str, Any]:
        around = self._surroundings.get(alert.alert_id)
        device = _device_of(alert, around, devices)
        if around and device and not device.services_left_out:
            around = _with_all_services(around, device)
        return {
            "id": alert.alert_id,
            "class": alert.class_name,
            "severity": alert.severity,
            "host": alert.host,
            "device": alert.device,
            "reason": alert.reason,
            "started": alert.time if alert.first_seen is None else alert.first_seen,
            "seen": alert.time,
            "alert": alert,
            "around": around,
            "summary": device,
        }


def _with_all_services(around: Surroundings, device: DeviceSummary) -> Surroundings:
    used = [service for service in device.services if service.last_seen >= around.since]
    used = [service for service in used if service.first_seen <= around.until]
    shown = used[:MAX_SERVICES]
    return msgspec.structs.replace(around, services=shown, services_left_out=len(used) - len(shown))


def _device_of(alert: Alert, around: Surroundings | None, devices: dict[str, DeviceSummary]) -> DeviceSummary | None:
    """A device that was known by its address at the time may have been given its MAC since."""
    device_id = around.device if around else alert.mac
    if device_id in devices or not device_id:
        return devices.get(device_id)
    return next((device for device in devices.values() if device_id in device.addresses), None)


def _device_row(device: DeviceSummary) -> dict[str, Any]:
    return {
        "id": device.id,
        "label": device.name or device.hostname or next(iter(device.addresses), device.id),
        "vendor": vendor_of(device.mac),
        "mac": device.mac,
        "addresses": device.addresses,
        "state": device.state,
        "first_seen": device.first_seen,
        "last_seen": device.last_seen,
        "changes": sum(service.is_change for service in device.services),
        "silent": device.silent,
        "summary": device,
    }


def _template() -> jinja2.Template:
    jinja = jinja2.Environment(loader=jinja2.FileSystemLoader(environment.TEMPLATES), autoescape=True)
    environment.prepare(jinja)
    jinja.globals.update(
        when=lambda seconds: wording.utc(seconds, "%Y-%m-%d %H:%M"),
        incident_url=lambda alert_id: f"#incident-{quote(alert_id)}",
        device_url=lambda _, device_id: f"#device-{quote(device_id, safe=':')}",
    )
    return jinja.get_template("views/report.html")
