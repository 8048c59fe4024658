"""Three made-up days of a small office, with names and leases. In the last hour, its camera and its plug misbehave."""

from typing import NamedTuple

import numpy as np

from edgeids_streams.records.addresses import pack
from edgeids_streams.records.names import AddressClaim, Lookup, Names
from tests.builders import flows, sweep, together

HOUR = 3600
HOURS = 72
ROUTER = "192.168.1.1"
NEW_NAME = "telemetry.unknown-cloud.net"


class Host(NamedTuple):
    address: str
    mac: str
    hostname: str


CAMERA = Host("192.168.1.30", "00:40:8c:12:34:56", "lobby-camera")
PLUG = Host("192.168.1.31", "50:c7:bf:0a:0b:0c", "kitchen-plug")
BRIDGE = Host("192.168.1.32", "00:17:88:aa:bb:cc", "light-bridge")
PRINTER = Host("192.168.1.33", "3c:d9:2b:01:02:03", "printer")
HOSTS = (CAMERA, PLUG, BRIDGE, PRINTER)
# A host, the name and address of a server, its port, and the bytes sent in a flow.
HABITS = (
    (CAMERA, "video.camera-maker.com", "203.0.113.10", 443, 900_000),
    (CAMERA, "time.clock-pool.org", "203.0.113.11", 123, 76),
    (PLUG, "mqtt.plug-maker.com", "203.0.113.20", 8883, 2400),
    (BRIDGE, "api.light-maker.com", "203.0.113.30", 443, 5200),
    (PRINTER, "updates.printer-maker.com", "203.0.113.40", 443, 1800),
)


def _lookup(time, host, name, address):
    client = pack(host.address)
    return Lookup(time=time, client=client, resolver=pack(ROUTER), name=name, response_code=0, answers=(pack(address),))


def habits(end):
    """Names, and then flows, for all but the last hour."""
    rng = np.random.default_rng(0)
    start = end - HOURS * HOUR
    names = Names(
        claims=[
            AddressClaim(time=start, address=pack(host.address), mac=host.mac, origin="dhcp", hostname=host.hostname)
            for host in HOSTS
        ],
        lookups=[_lookup(start, host, name, address) for host, name, address, _, _ in HABITS],
    )
    parts = []
    for host, _, address, port, size in HABITS:
        starts = np.sort(rng.uniform(start + 1, end - HOUR, 6 * HOURS))
        sent = size * rng.uniform(0.6, 1.4, len(starts)) * (1.3 + np.sin(starts * 2 * np.pi / (24 * HOUR)))
        ends = {"src": host.address, "dst": address, "dport": port, "proto": 17 if port == 123 else 6}
        parts.append(flows(len(starts), gap=0, start=starts, src_bytes=sent, dst_bytes=sent // 4 + 60, **ends))
    return [names, together(*parts)]


def mischief(end):
    """The camera looks up a new name and connects to it, and the plug scans."""
    start = end - HOUR / 2
    names = Names(lookups=[_lookup(start, CAMERA, NEW_NAME, "198.51.100.77")])
    calls = flows(3, gap=70, start=start + 1, src=CAMERA.address, dst="198.51.100.77", dport=8443)
    return [names, together(calls, sweep(PLUG.address, start=start + 900))]


def batches(end):
    return [*habits(end), *mischief(end)]
