"""Release 0.1.0's own code, from the repository's history, and made-up traffic that it is known to flag."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

from tests.services.processes import ROOT, lacking

COMMIT = "19b9df5"
PACKAGES = ("streams", "models", "agent", "trainer")
FIXTURES = Path(__file__).with_name("release-0.1.0.tar.xz")
START = 1_700_000_000.0

QUIETED_METER = "192.168.1.23"
WAITING_METER = "192.168.1.25"
OPEN_BOT = "192.168.1.77"
SPOOLED_SCANNER = "192.168.1.66"
HALF_COUNTED_SCANNER = "192.168.1.67"


def release_environment(folder):
    """Unpacks the release, and gives the environment in which `EDGEIDS` runs it and not the working tree."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, *PACKAGES], capture_output=True)
    if archive.returncode:
        lacking(f"commit {COMMIT} is not in this clone")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(folder / package) for package in PACKAGES)}


def _connection(start, src, dst, port, **columns):
    ends = {"id.orig_h": src, "id.orig_p": 40000 + int(start * 8) % 20000, "id.resp_h": dst, "id.resp_p": port}
    return json.dumps({"ts": start, "uid": "C1", **ends, "proto": "tcp", **columns}).encode() + b"\n"


def _unanswered(start, src, dst, port, packets):
    sizes = {"orig_pkts": packets, "orig_ip_bytes": 60 * packets, "resp_pkts": 0, "resp_ip_bytes": 0}
    return _connection(start, src, dst, port, duration=1.5 * (packets - 1), conn_state="S0", **sizes)


def meter(src, port, start):
    """Ten minutes of harmless polling that the release's model takes for a beacon."""
    sizes = {"orig_pkts": 5, "orig_ip_bytes": 380, "resp_pkts": 4, "resp_ip_bytes": 270}
    return b"".join(
        _connection(start + 15 * index, src, "198.51.100.40", port, duration=0.25, conn_state="SF", **sizes)
        for index in range(40)
    )


def bot(src, start, count=30):
    return b"".join(_unanswered(start + 10 * index, src, "203.0.113.66", 4444, 3) for index in range(count))


def sweep(src, start, hosts):
    return b"".join(_unanswered(start + host / 8, src, f"198.18.0.{host + 1}", 23, 1) for host in hosts)


def browsing(src, start):
    lines = []
    for index in range(100):
        packets = 8 + index * 37 % 190
        sent = {"orig_pkts": packets, "orig_ip_bytes": 130 * packets}
        received = {"resp_pkts": 2 * packets, "resp_ip_bytes": 2100 * packets}
        server = f"203.0.113.{100 + index * 7 % 40}"
        lines.append(
            _connection(start + 2 * index, src, server, 443, duration=index % 9, conn_state="SF", **sent, **received)
        )
    return b"".join(lines)
