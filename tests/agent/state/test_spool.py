import json
import time
from concurrent.futures import Future

from edgeids_agent.state.database import Store
from edgeids_agent.state.spool import Destination, Spool
from edgeids_streams.runtime.errors import DeliveryError, PermanentRefusal
from edgeids_streams.runtime.problems import Problems


class Rig:
    def __init__(self, folder, limit=10**6, up=True):
        self.problems, self.sent, self.up = Problems(), [], up
        self.errors = {}
        self.store = Store(folder / "agent.db", self.problems)
        self.spool = Spool(self.store, [Destination("broker", self._send, lambda: self.up)], limit, self.problems, str)

    def _send(self, channel, name, payload):
        receipt = Future()
        if payload in self.errors:
            receipt.set_exception(self.errors[payload])
        else:
            self.sent.append(payload)
            receipt.set_result(None)
        return receipt

    def add(self, *messages):
        for channel, payload in messages:
            self.spool.add("broker", channel, "gw", payload)
        self.store.commit()
        self.spool.send()
        return self


def test_it_outlasts_a_restart_and_alerts_leave_first_in_order(tmp_path):
    alerts = [("alerts", b"%d" % at) for at in range(200)]
    Rig(tmp_path, up=False).add(("samples", b"s"), ("feedback", b"f"), *alerts)
    assert Rig(tmp_path).add().sent == [payload for _, payload in alerts] + [b"f", b"s"]
    assert Rig(tmp_path).add().sent == []


def test_when_full_it_drops_alerts_last_and_counts(tmp_path):
    rig = Rig(tmp_path, limit=1000, up=False).add(*[("alerts", b"a" * 100), ("samples", b"s" * 100)] * 8)
    rig.up = True
    assert rig.add().sent == [b"a" * 100] * 8 + [b"s" * 100] and rig.problems.counts == {"dropped_samples": 7}


def test_a_damaged_file_is_set_aside(tmp_path):
    (tmp_path / "agent.db").write_bytes(b"rubbish" * 999)
    rig = Rig(tmp_path).add(("alerts", b"a"))
    assert rig.sent == [b"a"] and rig.problems.counts == {"damaged_files": 1} and (tmp_path / "agent.damaged").exists()


def test_a_permanent_refusal_is_counted_and_set_aside_and_the_rest_go_on(tmp_path):
    rig = Rig(tmp_path)
    rig.errors[b'{"n":1}'] = PermanentRefusal("it answered 400")
    rig.add(("alerts", b'{"n":1}'), ("alerts", b'{"n":2}')).add()
    assert rig.sent == [b'{"n":2}']
    assert rig.problems.counts == {"refused_messages": 1}
    assert rig.spool.size == 0
    refusal = json.loads((tmp_path / "refused.json").read_text())
    assert (refusal["message"], refusal["reason"]) == ({"n": 1}, "it answered 400")


def test_retry_after_is_obeyed_and_holds_up_no_other_channel(tmp_path, monkeypatch):
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    rig = Rig(tmp_path)
    rig.errors[b"first"] = DeliveryError("it answered 429", retry_after=120)
    rig.add(("alerts", b"first"), ("alerts", b"second"), ("feedback", b"f"))
    rig.errors.clear()
    now += 119
    assert rig.add().sent == [b"f"]
    assert not rig.spool.busy
    now += 2
    assert rig.add().sent == [b"f", b"first", b"second"]


def test_a_sample_that_leaves_at_once_is_never_written_and_one_that_fails_is_kept(tmp_path):
    rig = Rig(tmp_path).add()
    written = (tmp_path / "agent.db-wal").read_bytes()
    assert rig.add(("samples", b"first")).sent == [b"first"]
    assert (tmp_path / "agent.db-wal").read_bytes() == written

    rig.errors[b"second"] = DeliveryError("not now")
    rig.add(("samples", b"second"))
    assert Rig(tmp_path).add().sent == [b"second"]
