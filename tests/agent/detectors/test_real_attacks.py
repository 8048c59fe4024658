"""Real scans, floods and guessers that the built-in model was not trained on."""

import pytest

from edgeids_streams.protocol.alert import Severity
from tests.builders import pipeline, read, together

VICTIM = "10.10.10.10"


def serious_incidents(path):
    """Each as it stood at each of its alerts."""
    running = pipeline()
    events = running.process(together(read(path))).events + running.finish()
    return [event.incident for event in events if event.incident.severity <= Severity.MEDIUM]


@pytest.mark.parametrize(
    ("capture", "class_name", "offender"),
    [
        ("brute-ftp-zeek", "brute-force", "192.168.56.1"),
        ("brute-ssh-zeek", "brute-force", "192.168.56.1"),
        ("brute-ssh-jaswal", "brute-force", "192.168.153.130"),
        ("scan-pcaphunt-hs-icmpScan", "scan", "10.0.0.128"),
        ("scan-pcaphunt-ps-udp", "scan", "10.0.0.135"),
    ],
)
def test_the_offender_alone_is_named(data, capture, class_name, offender):
    found = serious_incidents(data / f"field/{capture}.pcap.gz")
    assert {(incident.class_name, incident.host) for incident in found} == {(class_name, offender)}


@pytest.mark.parametrize("capture", ["ddos-dns-amp", "ddos-synack-reflection", "ddos-snmp-amp", "ddos-syn-ecn"])
def test_a_flood_from_many_sources_is_about_its_victim(data, capture):
    found = [incident for incident in serious_incidents(data / f"field/{capture}.pcap.gz") if incident.host == VICTIM]
    assert {(incident.class_name, incident.about_victim) for incident in found} == {("flood", True)}
