import msgspec
import pytest

from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.responders import nftables
from edgeids_agent.responders.blocks import Match
from edgeids_agent.responders.gateways import Gateway
from edgeids_agent.responders.policy import Policy, Refusal
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_streams.records.addresses import Networks

NOW = 1_700_000_000
HOST = "10.0.0.66"
TARGET = "10.0.0.7"
ROUTER = "10.0.0.1"
GATEWAY = Gateway.parse("gw net=10.0.0.0/24", Networks([]))
POLICY = Policy(
    protected=Networks([ROUTER]),
    shielded=Networks([]),
    allowed=AllowList([], ["10.0.0.99"]),
    min_severity=Severity.HIGH,
    block_seconds=600,
    max_blocks=4,
    max_blocks_a_minute=2,
)


def decide(blocks=(), victims=(), now=NOW, seen=None, src=HOST, dst=TARGET, port=23, proto=6, **fields):
    usual = {"alert_id": "a", "class_name": "scan", "score": 0.99, "severity": Severity.HIGH}
    alert = Alert(time=seen or now, flow=ExampleFlow(src, dst, dport=port, proto=proto), **usual | fields)
    return POLICY.decide(GATEWAY, alert, blocks, victims, now)


@pytest.mark.parametrize(
    ("fields", "match"),
    [
        ({}, Match(HOST, TARGET, 6, 23)),
        ({"one_target": False}, Match(HOST, None, 6, 23)),
        ({"one_port": False}, Match(HOST, TARGET)),
        ({"one_target": False, "one_port": False}, Match(HOST, TARGET)),
        ({"one_target": False, "one_port": False, "handshake": True}, Match(HOST)),
        ({"proto": 1}, Match(HOST, TARGET, 1)),
    ],
)
def test_a_block_is_as_narrow_as_the_incident(fields, match):
    assert decide(**fields).match == match


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"class_name": "anomaly"}, "no offender"),
        ({"class_name": "flood", "about_victim": True}, "no offender"),
        ({"class_name": "dns-tunnel"}, "no offender"),
        ({"severity": Severity.MEDIUM}, "severity is medium"),
        ({"seen": NOW - 900}, "stale"),
        ({"src": "10.9.9.9", "dst": "10.9.9.8"}, "outside the networks"),
        ({"src": ROUTER}, "address is protected"),
        ({"dst": ROUTER, "one_port": False}, "target is protected"),
        ({"one_target": False, "port": 53}, "service is protected"),
        ({"src": "10.0.0.99"}, "allow-list"),
        ({"victims": [HOST]}, "victim of a flood"),
    ],
)
def test_what_is_never_blocked(given, why):
    with pytest.raises(Refusal, match=why):
        decide(**given)


def test_a_block_may_widen_but_nothing_that_it_causes_renews_it():
    first = decide()
    assert decide([first], now=NOW + 100, one_target=False).until == first.until
    for later in ({"now": NOW + 100}, {"now": NOW + 650}, {"now": NOW + 650, "alert_id": "b"}):
        with pytest.raises(Refusal):
            decide([first], **later)
    assert decide([first], now=NOW + 900).until == NOW + 900 + 1200
    with pytest.raises(Refusal, match="was lifted"):
        decide([msgspec.structs.replace(first, until=NOW + 1, lifted=True)], now=NOW + 900)


def test_each_block_that_ran_out_doubles_the_next_and_a_lifted_one_does_not():
    blocks = []
    now = NOW
    for number in range(6):
        blocks.append(decide(blocks, now=now, alert_id=str(number)))
        now = blocks[-1].until + 200
    assert [block.until - block.since for block in blocks] == [600, 1200, 2400, 4800, 9600, 9600]
    lifted = [msgspec.structs.replace(block, lifted=True) for block in blocks]
    assert decide(lifted, now=now, alert_id="new").until == now + 600


def test_an_alert_is_as_old_as_its_traffic_by_the_agents_clock():
    assert decide(seen=NOW - 3600, clock_offset=3590).until == NOW + 600
    with pytest.raises(Refusal, match="stale"):
        decide(seen=NOW - 3600, clock_offset=600)


def test_blocks_are_capped_in_rate_and_number():
    old, new = ([decide(src=f"10.0.0.{10 + at}", now=when) for at in range(4)] for when in (NOW - 100, NOW))
    assert decide(old[:3])
    for blocks in (old, new[:2]):
        with pytest.raises(Refusal, match="limit"):
            decide(blocks)


def test_alert_text_never_reaches_the_firewall():
    for hostile in ({"src": "10.0.0.66 }; flush ruleset"}, {"dst": "$(reboot)"}):
        with pytest.raises(ValueError):
            decide(**hostile)
    assert "flush" not in nftables.script([decide(alert_id="}; flush ruleset")], NOW)
