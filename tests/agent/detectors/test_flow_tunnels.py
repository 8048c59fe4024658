"""Tunnels over DNS and ICMP from flows alone, with the built-in model."""

import numpy as np
import pytest

from edgeids_agent.detectors.dns import DNS_TUNNEL
from edgeids_agent.detectors.flow_tunnels import ICMP_TUNNEL
from tests.agent.detectors.quiet_traffic import CAMERA, RESOLVER, TXT, encoded_names, lookups, open_incidents, pieces
from tests.builders import flows, pipeline

DNS = {"src": CAMERA, "dst": RESOLVER, "proto": 17, "dport": 53}
ECHO = {"src": CAMERA, "proto": 1, "sport": 8, "dport": 0}


def long_flow(packets, request, reply, seconds, **given):
    sizes = {"src_bytes": round(packets * request), "dst_bytes": round(packets * reply)}
    return flows(1, duration=seconds, src_packets=packets, dst_packets=packets, **sizes, **given)


def single_questions(count, low, high, gap):
    sizes = np.random.default_rng(0).integers(low, high, count)
    return flows(count, gap, src_packets=1, dst_packets=1, src_bytes=sizes, dst_bytes=sizes + 70, **DNS)


@pytest.mark.parametrize(
    ("kind", "batch"),
    [
        (DNS_TUNNEL, long_flow(600, 231.4, 280.7, 120, **DNS)),
        (DNS_TUNNEL, long_flow(4000, 78.3, 810.2, 300, **DNS)),
        (DNS_TUNNEL, single_questions(200, 200, 280, gap=1)),
        (ICMP_TUNNEL, long_flow(400, 340.6, 701.3, 200, **ECHO)),
    ],
    ids=["upload in one flow", "download in one flow", "a flow for each question", "ICMP"],
)
def test_a_tunnel_is_named_however_its_flows_arrive(kind, batch):
    (whole,) = open_incidents(pipeline(), kind, batch)
    (cut,) = open_incidents(pipeline(), kind, *pieces(batch, 7))
    assert (whole.host, whole.severity.word) == (CAMERA, "medium")
    assert (cut.id, cut.reason) == (whole.id, whole.reason)


HARMLESS = {
    "a forwarder with one port": long_flow(5000, 74.2, 151.8, 7200, **DNS),
    "service records now and then": single_questions(200, 130, 150, gap=90),
    "a ping all day": long_flow(86400, 84, 84, 86400, **ECHO),
    "large pings": long_flow(300, 1500, 1500, 300, **ECHO),
    "large pings with short replies": long_flow(300, 1028, 96, 300, **ECHO),
    "one sampled packet": long_flow(1000, 200, 600, 0, **DNS),
    "errors": long_flow(400, 340.6, 701.3, 200, **ECHO | {"sport": 3}),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_flows_stay_quiet(case):
    result = pipeline().process(HARMLESS[case])
    assert not [event for event in result.events if event.incident.kind in (DNS_TUNNEL, ICMP_TUNNEL)]


def test_a_tunnel_whose_names_were_read_is_one_incident():
    names = lookups(encoded_names(600, 100), gap=0.2, query_type=TXT)
    (incident,) = open_incidents(pipeline(), DNS_TUNNEL, names, long_flow(600, 231.4, 280.7, 120, **DNS))
    assert incident.details["domain"] == "quietpipe.net"


def test_a_gateway_that_forwards_a_named_tunnel_from_its_outside_address_is_not_accused():
    upstream = long_flow(600, 231.4, 280.7, 120, **DNS | {"src": "198.51.100.1", "dst": "203.0.113.53"})
    names = lookups(encoded_names(600, 100), gap=0.2, query_type=TXT)
    assert [incident.host for incident in open_incidents(pipeline(), DNS_TUNNEL, names, upstream)] == [CAMERA]
    assert [incident.host for incident in open_incidents(pipeline(), DNS_TUNNEL, upstream)] == ["198.51.100.1"]
