"""An exporter that misses one direction."""

import pytest

from edgeids_streams.runtime.problems import Problems
from tests.datagrams import FINISHED, collected, datagram, flows_of, record, reply

DNS = record(proto=17, dport=53, packets=1, start=99, end=99)


def requests(count, **given):
    return [record(dst=f"198.51.100.{host}", start=host, end=host, **given) for host in range(1, count + 1)]


@pytest.mark.parametrize("flags", [FINISHED, None], ids=["with flags", "without"])
def test_it_raises_a_health_alert_and_only_failed_handshakes_stay_unanswered(flags):
    problems = Problems()
    syn = record(dport=23, flags=flags and 2, packets=2) | {1: 120}
    found = flows_of(*requests(20, flags=flags), DNS, syn, problems=problems)
    assert found.failed.tolist() == [False] * 21 + [True]
    assert "only one direction" in problems.conditions["the replies in the exporter"]


def test_the_alert_ends_once_records_pair():
    problems = Problems()
    pairs = [half for port in range(40000, 40100) for half in (record(sport=port), reply(dport=port))]
    found = collected([datagram(*requests(20))], [datagram(*pairs)], [datagram(DNS)], problems=problems)
    assert not problems.conditions and found.failed[-1]


@pytest.mark.parametrize(
    "attack",
    [
        [record | {1: 120} for record in requests(100, flags=2, packets=2)],
        requests(100, proto=17),
        requests(100, flags=0x18),
        [record(sport=port, flags=None) for port in range(40000, 40100)],
    ],
    ids=["SYN sweep", "UDP sweep", "ACK flood", "flood of data with no flags"],
)
def test_an_attack_that_nobody_answers_is_no_missing_direction(attack):
    problems = Problems()
    assert flows_of(*attack, problems=problems).failed.all() and not problems.conditions
