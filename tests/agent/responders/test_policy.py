from datetime import UTC, datetime

import msgspec
import pytest

from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.responders import nftables
from edgeids_agent.responders.policy import Gateway, Match, Policy, Refusal
from edgeids_streams.protocol.messages import Alert, AlertBody
from edgeids_streams.records.addresses import Networks

NOW, HOST, TARGET, ROUTER = 1_700_000_000, "10.0.0.66", "10.0.0.7", "10.0.0.1"
GATEWAY = Gateway.parse("gw net=10.0.0.0/24", Networks([]))
POLICY = Policy(
    Networks([ROUTER]), AllowList([], ["10.0.0.99"]), seconds=600, most=4, most_a_minute=2, shielded=Networks([])
)


def decide(blocks=(), victims=(), now=NOW, seen=None, src=HOST, dst=TARGET, port=23, proto="TCP", **metadata):
    usual = {"alert_id": "a", "class": "scan", "score": "0.99", "targets": "one", "ports": "one", "handshake": "no"}
    body = AlertBody(1, {key: [value] for key, value in (usual | metadata).items()})
    alert = Alert(datetime.fromtimestamp(seen or now, UTC).isoformat(), body, "gw", src, dst, port, proto)
    return POLICY.decide(GATEWAY, alert, blocks, victims, now)


@pytest.mark.parametrize(
    ("metadata", "match"),
    [
        ({}, Match(HOST, TARGET, 6, 23)),
        ({"targets": "many"}, Match(HOST, None, 6, 23)),
        ({"ports": "many"}, Match(HOST, TARGET)),
        ({"targets": "many", "ports": "many"}, Match(HOST, TARGET)),
        ({"targets": "many", "ports": "many", "handshake": "yes"}, Match(HOST)),
        ({"proto": "ICMP"}, Match(HOST, TARGET, 1)),
    ],
)
def test_a_block_is_as_narrow_as_the_incident(metadata, match):
    assert decide(**metadata).match == match


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"class": "anomaly"}, "no offender"),
        ({"class": "flood", "subject": "victim"}, "no offender"),
        ({"score": "0.7"}, "too low"),
        ({"score": "nan"}, "too low"),
        ({"seen": NOW - 900}, "stale"),
        ({"src": "10.9.9.9", "dst": "10.9.9.8"}, "outside the networks"),
        ({"src": ROUTER}, "address is protected"),
        ({"dst": ROUTER, "ports": "many"}, "target is protected"),
        ({"targets": "many", "port": 53}, "service is protected"),
        ({"src": "10.0.0.99"}, "allow-list"),
        ({"victims": [HOST]}, "victim of a flood"),
    ],
)
def test_what_is_never_blocked(given, why):
    with pytest.raises(Refusal, match=why):
        decide(**given)


def test_a_block_may_widen_but_nothing_that_it_causes_renews_it():
    first = decide()
    assert decide([first], now=NOW + 100, targets="many").until == first.until
    for later in ({"now": NOW + 100}, {"now": NOW + 650}, {"now": NOW + 650, "alert_id": "b"}):
        with pytest.raises(Refusal):
            decide([first], **later)
    assert decide([first], now=NOW + 900).until == NOW + 1500
    with pytest.raises(Refusal, match="was lifted"):
        decide([msgspec.structs.replace(first, until=NOW + 1, lifted=True)], now=NOW + 900)


def test_blocks_are_capped_in_rate_and_number():
    old, new = ([decide(src=f"10.0.0.{10 + at}", now=when) for at in range(4)] for when in (NOW - 100, NOW))
    assert decide(old[:3])
    for blocks in (old, new[:2]):
        with pytest.raises(Refusal, match="limit"):
            decide(blocks)


def test_alert_text_never_reaches_the_firewall():
    for hostile in ({"src": "10.0.0.66 }; flush ruleset"}, {"proto": "6; flush ruleset"}, {"dst": "$(reboot)"}):
        with pytest.raises(ValueError):
            decide(**hostile)
    assert "flush" not in nftables.script([decide(alert_id="}; flush ruleset")], NOW)
