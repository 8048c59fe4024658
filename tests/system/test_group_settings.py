"""Settings go from the trainer to agents and responders, and blocks come back, on real brokers."""

import time
from contextlib import closing

from edgeids_trainer.store import blocks, group_settings
from edgeids_trainer.store.database import Store
from tests.builders import SCANNER, flows, sweep, zeek_json
from tests.services.processes import EDGEIDS, edgeids, until

OTHER_SCANNER = "192.168.1.77"


def test_an_allow_list_a_rule_and_a_lift_reach_the_fleet_and_outlast_restarts(bus, agent, trainer, spawn, tmp_path):
    centre = trainer(bus)
    watcher = bus.watch("alerts")
    gateway = agent(*centre.trust, bus=bus)
    identity = ["--name", bus.name, "--group", bus.group, "--state-dir", tmp_path / "responder"]
    responder = spawn(*EDGEIDS, "respond", "nftables", *bus.flags, *centre.trust, *identity).says("connected to")

    def publish(text):
        (tmp_path / "settings.toml").write_text(text)
        return edgeids("settings", "publish", tmp_path / "settings.toml", *centre.flags, "--wait", 60).stdout

    def send(traffic):
        watcher.send("flows", bus.name, zeek_json(traffic))

    with closing(Store(centre.folder)) as store:

        def blocked():
            return {row["src"] for row in blocks.listing(store)}

        for host in (SCANNER, OTHER_SCANNER):
            send(sweep(host, start=time.time() - 100))
        until(lambda: blocked() == {SCANNER, OTHER_SCANNER}, explain=lambda: responder.log)
        until(lambda: len(group_settings.holders(store)) == 2)

        assert "Applied by 2 of 2" in publish(f'lift = "{SCANNER}"')
        assert blocked() == {OTHER_SCANNER}

        assert "Applied by 2 of 2" in publish('allow = ["192.168.1.77,192.168.1.78"]\nrule = ["deny port=502"]')
        until(lambda: watcher.alerts(src_ip=OTHER_SCANNER, state="allowed") and not blocked())

    centre.kill()
    gateway.kill()
    gateway.start().says("connected to")
    send(sweep("192.168.1.78", start=time.time()))
    send(flows(1, src="192.168.1.30", dport=502, start=time.time() + 100))
    until(lambda: watcher.alerts(src_ip="192.168.1.30", **{"class": "policy"}))
    assert not watcher.alerts(src_ip="192.168.1.78")
    assert "refused" not in gateway.log + responder.log
