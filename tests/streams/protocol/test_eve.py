import json

import communityid
import pytest

from edgeids_streams.protocol import eve
from edgeids_streams.protocol.alert import Alert, ExampleFlow, Severity
from edgeids_streams.protocol.community_id import community_id
from edgeids_streams.records import addresses

START = 1_700_000_000.0
FLOW = ExampleFlow("10.0.0.9", "10.0.0.1", START, 2.5, 40000, 23, 6, 3, 1, 180, 40)
PING = ExampleFlow("fd00::2", "fd00::1", START, 2.5, 128, 0, 58, 1, 0, 104, 0)


def alert(**fields):
    return Alert(alert_id="a1", class_name="scan", severity=Severity.HIGH, time=START + 2.5, first_seen=START, **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"flow": FLOW, "about_victim": True, "inbound": True, "one_port": False, "technique": "T1046"},
        {"flow": PING, "examples": [FLOW, PING], "class_scores": {"a=b": 0.25}, "memberships": [0.5, 0.5]},
        {"scope": "fleet", "gateways": ["east", "west"], "shared_address": "203.0.113.9", "group": "shops"},
        {"gateway": "east", "agent": "east", "device": "camera", "domain": "example.com", "state": "closed"},
    ],
)
def test_an_alert_is_read_as_it_was_written(fields):
    assert eve.decode(eve.encode(alert(**fields))) == alert(**fields)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("alert_id", "", "lacks alert_id"),
        ("score", "nan", "not a finite number"),
        ("flows", "9" * 30, "out of range"),
        ("examples", "too few", "not enough values"),
        ("reason", "x" * 40_000, "over the limit"),
    ],
    ids=["id", "score", "flows", "examples", "size"],
)
def test_a_malformed_alert_is_refused(key, value, cause):
    record = json.loads(eve.encode(alert()))
    record["alert"]["metadata"][key] = [value]
    with pytest.raises(ValueError, match=cause):
        eve.decode(json.dumps(record).encode())


@pytest.mark.parametrize(
    ("protocol", "src", "dst", "sport", "dport"),
    [
        (6, "10.0.0.9", "10.0.0.1", 5, 80),
        (17, "fd00::2", "fd00::1", 9, 53),
        (1, "10.0.0.9", "10.0.0.1", 8, 0),
        (1, "10.0.0.9", "10.0.0.1", 3, 3),
        (58, "fd00::2", "fd00::1", 128, 0),
        (47, "10.0.0.9", "10.0.0.1", None, None),
    ],
)
def test_community_id_is_that_of_the_reference_library(protocol, src, dst, sport, dport):
    expected = communityid.CommunityID().calc(communityid.FlowTuple(protocol, src, dst, sport, dport))
    assert community_id(addresses.pack(src), addresses.pack(dst), sport or 0, dport or 0, protocol) == expected
