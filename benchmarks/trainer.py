"""The console's pages on a large store."""

import json
import time

import numpy as np

from benchmarks.measuring import row
from edgeids_streams.protocol import eve
from edgeids_streams.protocol.messages import Status
from edgeids_trainer.console import access, create_app
from edgeids_trainer.store import agents, imports, incidents
from edgeids_trainer.store.database import Store


def console(_, folder):
    store, rng = Store(folder, create=True), np.random.default_rng(0)
    imports.start_from(store, "builtin")
    with store:
        for at in range(500):
            agents.record_status(store, f"gateway-{at}", Status(model_version=1, flows=at))
        for at in range(100_000):
            facts = {
                "alert_id": f"{at:016x}",
                "class": rng.choice(["scan", "flood"]),
                "state": "closed" if at % 20 else "open",
            }
            facts |= {
                "reason": "212 hosts on TCP port 23 within 2 min, 98% unanswered or refused",
                "padding": "x" * 1000,
            }
            alert = {"severity": at % 3 + 1, "metadata": {key: [value] for key, value in facts.items()}}
            body = json.dumps(
                {"timestamp": "2024-01-01T00:00:00Z", "src_ip": f"10.0.0.{at % 250}", "alert": alert}
            ).encode()
            incidents.record(store, f"gateway-{at % 500}", eve.decode(body), body)
        store.run("UPDATE incidents SET received = received - (100000 - rowid) * 70")
    client = create_app(folder).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {access.token(folder)}"
    row("Page", "Slowest of 5, ms")
    pages = ["/", "/?state=all&page=1000", "/?gateway=gateway-7&class=scan", "/?host=10.0.0.9&hours=168"]
    for path in [*pages, f"/incidents/{7:016x}", "/fleet", "/models", "/labels", "/api/incidents"]:
        times = []
        for _ in range(5):
            began = time.perf_counter()
            assert client.get(path).status_code == 200
            times.append(time.perf_counter() - began)
        row(path, f"{1000 * max(times):.0f}")
