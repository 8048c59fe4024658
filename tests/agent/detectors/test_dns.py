"""Tunnels and generated domains in DNS questions, with the built-in models."""

import base64
import itertools
import random
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeids_agent.detectors import dns
from edgeids_agent.detectors.dns import DNS_TUNNEL, GENERATED_DOMAINS
from edgeids_agent.state import checkpoint
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems
from tests.agent.detectors.quiet_traffic import (
    CAMERA,
    RESOLVER,
    TXT,
    encoded_names,
    lookups,
    open_incidents,
    pieces,
    random_labels,
)
from tests.builders import START, pipeline

RNG = random.Random(3)
WORDS = "river stone window garden yellow market silver animal bridge winter letter forest simple travel".split()
TUNNELS = {
    "base32 in TXT questions": lookups(encoded_names(60, 100), query_type=TXT),
    "hex in address questions": lookups(encoded_names(60, 50, encode=base64.b16encode), gap=0.2),
    "a file over two hours": lookups(encoded_names(60, 90), gap=120, missing=True),
    "an idle tunnel's short polls": lookups(encoded_names(60, 5), query_type=10),
}
GENERATORS = {
    "letters": lookups([f"{label}.biz" for label in random_labels(40)], missing=True),
    "hex": lookups([f"{RNG.randbytes(16).hex()}.info" for _ in range(40)], missing=True),
    "words": lookups(RNG.sample([f"{a}{b}.net" for a, b in itertools.permutations(WORDS, 2)], 60), missing=True),
    "under dynamic DNS": lookups([f"{label}.ddns.net" for label in random_labels(40)], missing=True),
    "answered by a sinkhole": lookups([f"{label}.com" for label in random_labels(60, 16)]),
}
ADDRESSES = [".".join(str(RNG.randrange(256)) for _ in range(4)) for _ in range(600)]
HARMLESS = {
    "a block list": lookups([f"{address}.bl.mailcheck.org" for address in ADDRESSES], missing=True),
    "a list of domains": lookups([f"{a}{b}.com.dbl.mailcheck.org" for a in WORDS for b in WORDS], missing=True),
    "reverse look-ups": lookups([f"{address}.in-addr.arpa" for address in ADDRESSES], 0.01, missing=True),
    "a CDN's hashes": lookups([f"{RNG.randbytes(16).hex()}.frames.mediacdn.com" for _ in range(100)], gap=20),
    "a CDN's tenants": lookups([f"d{label}.cloudfront.net" for label in random_labels(200)]),
    "measurements": lookups([f"{uuid.UUID(int=RNG.getrandbits(128))}.rum.probes.net" for _ in range(60)], gap=30),
    "a browser's probes": lookups(random_labels(300, 10), gap=2, missing=True),
    "its probes with a suffix": lookups([f"{label}.lan" for label in random_labels(300, 10)], gap=2, missing=True),
    "and with a real one": lookups([f"{label}.fritz.box" for label in random_labels(90, 10)], gap=20, missing=True),
    "hosts' short names": lookups([f"cam{number:02}" for number in range(200)], missing=True),
    "addresses asked for as names": lookups(ADDRESSES, missing=True),
    "video calls' random names": lookups([f"{uuid.UUID(int=RNG.getrandbits(128))}.local" for _ in range(200)], gap=5),
    "one name all day": lookups(encoded_names(1, 100) * 2000, missing=True),
    "no uplink": lookups([f"api.{a}{b}.com" for a in WORDS for b in WORDS], gap=3, missing=True),
}


@pytest.mark.parametrize("case", TUNNELS)
def test_a_tunnel_is_named_with_its_domain_and_resolver(case):
    (incident,) = open_incidents(pipeline(), DNS_TUNNEL, TUNNELS[case])
    assert (incident.flow.src, incident.flow.dst, incident.flow.dport) == (CAMERA, RESOLVER, 53)
    assert incident.details["domain"] == "quietpipe.net"
    assert incident.severity == Severity.MEDIUM


def test_a_tunnel_with_no_domain_at_all_is_named():
    names = ["data." + name for name in encoded_names(60, 70, domain="", encode=base64.b16encode)]
    (incident,) = open_incidents(pipeline(), DNS_TUNNEL, lookups(names, query_type=TXT))
    assert "no registered domain" in incident.reason


@pytest.mark.parametrize("case", GENERATORS)
def test_a_generator_is_named(case):
    (incident,) = open_incidents(pipeline(), GENERATED_DOMAINS, GENERATORS[case])
    assert (incident.host, incident.class_name) == (CAMERA, "generated-domains")


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_names_stay_quiet(case):
    assert pipeline().process(HARMLESS[case]).events == []


def test_a_long_tunnel_is_high_but_a_resolver_that_forwards_one_is_not():
    names = encoded_names(200, 100)
    (direct,) = open_incidents(pipeline(), DNS_TUNNEL, lookups(names, query_type=TXT))
    forwarded = lookups(names, client=RESOLVER, resolver="198.51.100.53", query_type=TXT)
    (resolver,) = open_incidents(pipeline(), DNS_TUNNEL, lookups(["example.org"]), forwarded)
    assert (direct.severity, resolver.severity) == (Severity.HIGH, Severity.MEDIUM)


def test_a_resolver_is_not_named_beside_its_client():
    names = encoded_names(60, 100)
    both = lookups(names).lookups + lookups(names, client=RESOLVER, resolver="198.51.100.53", start=START + 0.1).lookups
    batch = Names(sorted(both, key=lambda lookup: lookup.time))
    assert [incident.host for incident in open_incidents(pipeline(), DNS_TUNNEL, batch)] == [CAMERA]


@settings(max_examples=10)
@given(st.integers(1, 70))
def test_incidents_do_not_depend_on_batches(size):
    for kind, batch in ((DNS_TUNNEL, TUNNELS["base32 in TXT questions"]), (GENERATED_DOMAINS, GENERATORS["words"])):
        (whole,) = open_incidents(pipeline(), kind, batch)
        (cut,) = open_incidents(pipeline(), kind, *pieces(batch, size))
        assert (cut.id, cut.flows, cut.reason, cut.last_seen) == (whole.id, whole.flows, whole.reason, whole.last_seen)


def test_a_flood_of_names_does_not_hide_another_hosts_slow_tunnel(monkeypatch):
    monkeypatch.setattr(dns, "MAX_DOMAINS", 200)
    flood = lookups([f"www.{label}.com" for label in random_labels(3000)], 0.001, client="192.168.1.99")
    batches = itertools.chain(*zip(pieces(TUNNELS["a file over two hours"], 6), pieces(flood, 300), strict=True))
    assert [incident.host for incident in open_incidents(pipeline(), DNS_TUNNEL, *batches)] == [CAMERA]


@pytest.mark.parametrize(
    ("kind", "batch"), [(DNS_TUNNEL, TUNNELS["a file over two hours"]), (GENERATED_DOMAINS, GENERATORS["letters"])]
)
def test_evidence_outlasts_a_restart(kind, batch, tmp_path):
    before, after = pipeline(), pipeline()
    first, second = pieces(batch, 10)[:2]
    assert not open_incidents(before, kind, first)
    assert not open_incidents(pipeline(), kind, second)
    checkpoint.save(tmp_path / "saved", before.save(), Problems())
    after.restore(checkpoint.load(tmp_path / "saved", Problems()))
    assert open_incidents(after, kind, second)


@given(
    st.lists(st.text(st.sampled_from("a0.-\\é\0\ud800"), max_size=300), max_size=30), st.sampled_from(["", ".x.com"])
)
@settings(max_examples=30)
def test_no_name_stops_the_stream(texts, suffix):
    result = pipeline().process(lookups([text + suffix for text in texts], missing=True))
    assert all(event.incident.host == CAMERA for event in result.events)
