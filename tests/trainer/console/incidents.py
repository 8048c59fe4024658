"""Incidents put straight into a trainer's store."""

import time

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_trainer.store import incidents


def record(store, alert_id, agent="gw", src="10.0.0.9", dst="203.0.113.5", port=23, age=0, **fields):
    seen = time.time() - age
    flow = ExampleFlow(src=src, dst=dst, start=seen, dport=port, proto=6)
    usual = {"class_name": "scan", "severity": Severity.HIGH, "reason": "why", "flows": 100, "first_seen": seen - 60}
    body = eve.encode(Alert(alert_id=alert_id, time=seen, flow=flow, **usual | {"examples": [flow]} | fields))
    incidents.record(store, agent, eve.decode(body), body)


def record_many(store, count):
    """`a0` is the newest, and so the first in the list."""
    with store:
        for number in range(count):
            record(store, f"a{number}", src=f"10.0.{number // 250}.{number % 250 + 1}", age=10 + number)
