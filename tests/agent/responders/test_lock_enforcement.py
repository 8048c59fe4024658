"""The agent's socket and the responder's side of it, with a firewall that only remembers."""

import pytest

from edgeids_agent.locks import link
from edgeids_agent.locks.link import Lock, LockServer
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.ledger import Ledger
from edgeids_agent.responders.lock_enforcement import LockEnforcement
from edgeids_streams.records.addresses import Networks
from edgeids_streams.runtime.problems import Problems
from tests.services.processes import until

LOCK = Lock(gateway="gw", device="camera", addresses=("192.168.1.40",), permits=())


class Firewall:
    locks = ()

    def apply_locks(self, locks, gateways, seconds):
        self.locks, self.seconds = locks, seconds

    def inspect_locks(self, locks, gateways):
        return {lock.key: "" for lock in locks}, []


@pytest.fixture
def folder(tmp_path):
    (deep := tmp_path / ("longer-than-a-sockets-path" * 5)).mkdir()
    return deep


@pytest.fixture
def server(folder):
    made = LockServer(folder)
    made.publish([LOCK])
    made.start()
    return made


def responder(folder, firewall, gateway="gw"):
    gateways = {gateway: Gateway.parse(gateway, Networks([]))}
    return LockEnforcement(firewall, "test", folder, Ledger(folder, create=True), gateways, Problems())


def test_a_lock_lapses_while_the_agent_hangs_and_returns_with_it(server, folder, monkeypatch):
    firewall = Firewall()
    enforcement = responder(folder, firewall)
    assert server.faults() == {LOCK.key: link.NO_RESPONDER}
    until(lambda: enforcement.step() or server.faults() == {LOCK.key: ""})
    assert firewall.locks == [LOCK] and 0 < firewall.seconds <= link.LEASE_SECONDS
    with monkeypatch.context() as patch:
        patch.setattr(link, "LEASE_SECONDS", 0)
        until(lambda: enforcement.step() or firewall.locks == [])
    server.renew()
    until(lambda: enforcement.step() or firewall.locks == [LOCK])


@pytest.mark.parametrize(
    ("firewall", "gateway", "cause"), [(None, "gw", "only logs"), (Firewall(), "other", "does not obey gw")]
)
def test_the_agent_is_told_why_a_lock_is_not_in_force(server, folder, firewall, gateway, cause):
    enforcement = responder(folder, firewall, gateway)
    until(lambda: enforcement.step() or cause in link.ask(folder, link.Report()).faults[LOCK.key])
