import time

import msgspec
import pytest

from edgeids_agent.state.database import Store
from edgeids_agent.telemetry import health
from edgeids_agent.telemetry.gateways import GatewayWatch
from edgeids_agent.telemetry.health import Faults, Silences
from edgeids_streams.runtime.problems import Problems

LIMIT = 60
GATEWAYS = [f"g{number}" for number in range(200)]


class Agent:
    def __init__(self, folder):
        self.now = 0.0
        self.store = Store(folder / "agent.db", Problems())
        self.silences = Silences(LIMIT)
        self.partitions = {0}

    def start(self, kafka=False):
        self.store.commit()
        self.watch = GatewayWatch(LIMIT, self.store, self if kafka else None)

    def partition_of(self, gateway):
        return 0 if gateway == "g0" else 1

    def reads_partition(self, partition):
        return partition in self.partitions

    def hears(self, gateways, seconds):
        """Returns the state and the gateway of each alert."""
        events = []
        for _ in range(0, seconds, 10):
            self.now += 10
            for gateway in gateways:
                self.watch.hear(gateway)
                if gateway == gateways[0]:  # The check may fall between any two messages.
                    events += self.silences.check(self.watch.silences(self.silences.open))
        return [(event.state, event.incident.gateway) for event in events]


@pytest.fixture
def agent(tmp_path, monkeypatch):
    agent = Agent(tmp_path)
    monkeypatch.setattr(time, "monotonic", lambda: agent.now)
    agent.start()
    return agent


def test_each_silent_gateway_has_an_alert_which_outlasts_a_restart_and_closes_when_it_is_heard(agent):
    assert not agent.hears(GATEWAYS, 100)
    assert agent.hears(["g0"], 80) == [("open", gateway) for gateway in GATEWAYS[1:]]
    agent.start()
    assert agent.hears(["g0", "g7"], 100) == [("closed", "g7")]


def test_a_gateway_that_stops_while_the_agent_is_down_is_missed(agent):
    agent.hears(["g0", "g1"], 20)
    agent.start()
    assert agent.hears(["g0"], 100) == [("open", "g1")]


def test_an_outage_of_the_source_is_blamed_on_no_gateway(agent):
    agent.hears(GATEWAYS, 20)
    agent.now += 3600
    assert not agent.hears(GATEWAYS, 20)


@pytest.mark.parametrize(("partitions", "alerts"), [({0}, []), ({0, 1}, [("open", "g1")])])
def test_on_kafka_a_gateway_that_moved_to_another_agent_is_not_silent(agent, partitions, alerts):
    agent.partitions = {0, 1}
    agent.start(kafka=True)
    agent.hears(["g0", "g1"], 20)
    agent.partitions = partitions
    assert agent.hears(["g0"], 100) == alerts


def test_a_fault_keeps_its_alert_over_a_restart_until_it_is_seen_to_end(agent):
    fault = {("gw", "exporter"): "it shows one direction"}
    before = Faults()
    (opened,) = before.check(fault)
    state = msgspec.to_builtins(before.state())
    found_again, not_found = Faults(), Faults()
    for faults in (found_again, not_found):
        faults.restore(state)
        assert not faults.check({})
    assert not found_again.check(fault)
    assert [event.incident.id for event in found_again.check({})] == [opened.incident.id]
    agent.now += health.RESTART_GRACE_SECONDS + 1
    assert [event.state for event in not_found.check({})] == ["closed"]
