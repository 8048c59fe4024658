"""The console's pages on a large store, each over HTTP."""

import socket
import time
import urllib.request

import msgspec
import numpy as np

from benchmarks.measuring import row
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_streams.protocol.blocks import BlockReport, ReportedBlock
from edgeids_streams.protocol.devices import DeviceReport, DeviceSummary, ServiceSummary, TrafficHour
from edgeids_streams.protocol.group_settings import SettingsStatus
from edgeids_streams.protocol.messages import Label, Status
from edgeids_trainer.console import access, serve
from edgeids_trainer.store import agents, devices, group_settings, imports, incidents, labels, responders, versions
from edgeids_trainer.store.database import Store
from edgeids_trainer.training.roles import ENTRIES, Holding

GATEWAYS = 500
DEVICES_EACH = 100
INCIDENTS = 100_000
BLOCKS_EACH = 20
LABELS = 5000
VERSIONS = 20
REQUESTS = 5
FULL_DEVICE = "/devices/gateway-0/00:17:88:00:00:00"  # The one with the most services and hours that are kept.
PAGES = (
    "/",
    "/?state=all&page=2000",
    "/?gateway=gateway-7&class=scan",
    "/?host=10.0.0.0/8&page=1000",
    "/?host=camera-9&hours=168",
    f"/incidents/{0:016x}",
    "/devices",
    "/devices?page=1000",
    "/devices?search=philips+camera&order=last+seen",
    "/devices?search=10.0.0.0/9&page=500",
    FULL_DEVICE,
    "/fleet",
    "/blocks",
    "/blocks?search=scan",
    "/labels?page=100",
    "/models",
    "/models/2/rollback",
    "/settings",
    "/api/incidents",
    "/api/devices",
    "/api/blocks",
    "/api/settings",
)


def _device(gateway, number, now):
    is_full = gateway == number == 0
    times = {"first_seen": now - 30 * 86400 + number, "last_seen": now - (gateway * 7 + number * 13) % 3600}
    services = [
        ServiceSummary(protocol=6, port=443 + port, destination=f"cloud-{port}.example", flows=900, **times)
        for port in range(64 if is_full else 5)
    ]
    hours = range(devices.MAX_TRAFFIC_HOURS if is_full else 48)
    mac = f"00:17:88:{gateway // 256:02x}:{gateway % 256:02x}:{number:02x}"
    return DeviceSummary(
        id=mac,
        mac=mac,
        hostname=f"camera-{gateway * DEVICES_EACH + number}",
        addresses=[f"10.{gateway // 256}.{gateway % 256}.{number + 1}", f"fd00:{gateway:x}::{number + 1:x}"],
        state="settled",
        services=services,
        traffic=[TrafficHour(now // 3600 * 3600 - 3600 * hour, 60, 90_000, 40_000) for hour in reversed(hours)],
        **times,
    )


def _alert(number, device, seen):
    flows = [
        ExampleFlow(device.addresses[0], f"198.18.{number % 250}.{target}", seen, dport=23, proto=6)
        for target in range(5)
    ]
    return Alert(
        alert_id=f"{number:016x}",
        class_name=("scan", "flood", "deviation")[number % 3],
        severity=Severity(number // 3 % 3 + 1),
        state="closed" if number % 20 else "open",
        time=seen,
        reason="212 hosts on TCP port 23 within 2 min, 98% unanswered or refused",
        flow=flows[0],
        examples=flows,
        mac=device.mac,
        device=device.hostname,
    )


def _add_gateway(store, gateway, now):
    name = f"gateway-{gateway}"
    agents.record_status(store, name, Status(model_version=1, takes_models=True, settings=SettingsStatus()))
    summaries = [_device(gateway, number, now) for number in range(DEVICES_EACH)]
    devices.record_report(store, name, DeviceReport(gateway=name, time=now, devices=summaries))
    for number in range(gateway, INCIDENTS, GATEWAYS):
        alert = _alert(number, summaries[number // GATEWAYS % DEVICES_EACH], now - 70 * number)
        incidents.record(store, name, alert, eve.encode(alert))
    block = {"gateway": name, "class_name": "scan", "src": "10.0.0.1", "match": "from 10.0.0.1", "state": "in force"}
    blocks = [
        ReportedBlock(alert_id=f"{number:016x}", since=now - number, until=now + 86400, **block)
        for number in range(BLOCKS_EACH)
    ]
    report = BlockReport(group="default", kind="nftables", time=now, mode="enforcing", total=len(blocks), blocks=blocks)
    responders.record_report(store, name, msgspec.structs.replace(report, settings=SettingsStatus()))


def fill(folder):
    store = Store(folder, create=True)
    imports.start_from(store, "builtin")
    now = time.time()
    with store:
        for gateway in np.random.default_rng(0).permutation(GATEWAYS).tolist():
            _add_gateway(store, gateway, now)
        held = {}
        for number in range(LABELS):
            label = Label(format=1, id=f"{number:012x}", issued=now, label="benign", alert_id=f"{number + 1:016x}")
            labels.add(store, f"gateway-{(number + 1) % GATEWAYS}", label, "10.0.0.1", everywhere=False)
            labels.change_state(store, label.id, labels.TAKEN)
            held[label.id] = Holding(ENTRIES)
        bundle = versions.current(store).bundle
        for parent in range(1, VERSIONS):
            versions.add(store, versions.Draft(bundle, "corrections", base=1, parent=parent, labels=held))
        group_settings.publish(store, "10.0.0.1 class=scan", "")
    store.close()


def time_pages(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    serve(address, folder)
    headers = {"Authorization": f"Bearer {access.token(folder)}"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    row("Page", f"Slowest of {REQUESTS}, ms", "In CPU time")
    for path in PAGES:
        times = []
        for _ in range(REQUESTS):
            began = np.array([time.perf_counter(), time.process_time()])
            opener.open(urllib.request.Request(f"http://{address}{path}", headers=headers)).read()
            times.append(np.array([time.perf_counter(), time.process_time()]) - began)
        row(path, *(f"{1000 * seconds:.0f}" for seconds in np.max(times, axis=0)))


def console(_, folder):
    """The first request for a page, which compiles its templates, counts too."""
    fill(folder)
    time_pages(folder)
