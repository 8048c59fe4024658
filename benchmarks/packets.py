"""Packets a second from a capture file, beside NFStream and Suricata: `python -m benchmarks.packets CAPTURE...`.

Each is a whole process on one core. edgeids reads names and runs every detector; NFStream dissects nothing, and
Suricata has no rules and logs flows alone.
"""

import random
import sys
import tempfile
from pathlib import Path

import dns.message

from benchmarks.measuring import row, whole
from edgeids_streams.packets.pcap import read_frames
from tests import packets
from tests.services.processes import EDGEIDS, ROOT

PACKETS = 2_000_000
HEADINGS = ("Capture", "Packets", "edgeids (M/s)", "NFStream", "Suricata", "Times the faster", "edgeids (MB)")
NFSTREAM = "import nfstream, sys\nfor flow in nfstream.NFStreamer(sys.argv[1], n_meters=1, n_dissections=0): pass"
SURICATA = ["suricata", "-c", ROOT / "edge_config/exporters/suricata.yaml", "-S", "/dev/null", "-k", "none"]


def visit(rng, hello, segments, segment_size):
    """A device looks up a server, and fetches that many segments from it over TLS."""
    client = f"192.168.1.{rng.randrange(10, 110)}"
    site = rng.randrange(1, 200)
    server = f"203.0.113.{site}"
    port = rng.randrange(32768, 61000)
    query = dns.message.make_query(f"www.site{site}.example.com", "A")
    frames = [packets.udp(client, port, packets.RESOLVER, 53, query.to_wire())]
    frames.append(packets.udp(packets.RESOLVER, 53, client, port, packets.answer(query, server)))
    handshake = packets.connection(client, port, server)
    frames += [*handshake[:3], packets.tcp(client, port, server, 443, "PA", hello, sequence=2)]
    for number in range(segments):
        frames.append(packets.tcp(server, 443, client, port, "A", bytes(segment_size), 2 + number * segment_size))
        frames.append(packets.tcp(client, port, server, 443, "A", sequence=2 + len(hello)))
    return [packets.ethernet(frame) for frame in frames + handshake[-3:]]


def write_capture(path, segments, segment_size):
    """Two thousand visits, fifty at a time, over and over."""
    rng = random.Random(0)
    hello = packets.client_hello("www.example.com")
    frames = []
    for _ in range(40):
        together = [visit(rng, hello, segments, segment_size) for _ in range(50)]
        frames += [frame for step in zip(*together, strict=True) for frame in step]
    with path.open("wb") as file:
        for repeat in range(PACKETS // len(frames)):
            capture = packets.pcap(packets.timed(frames, gap=200 / len(frames), start=200 * repeat))
            file.write(capture[24:] if repeat else capture)


def measure(title, path, folder):
    with path.open("rb") as file:
        count = sum(len(frames) for _, frames in read_frames(iter(lambda: file.read(1 << 20), b"")))
    ours, memory = whole(*EDGEIDS, "scan", path, repeats=2)
    nfstream, _ = whole(sys.executable, "-c", NFSTREAM, path)
    suricata, _ = whole(*SURICATA, "--runmode", "single", "-r", path, "-l", folder)
    rates = (f"{count / seconds / 1e6:.2f}" for seconds in (ours, nfstream, suricata))
    row(title, f"{count:,}", *rates, f"{min(nfstream, suricata) / ours:.1f}", f"{memory:.0f}")


def captures(_, folder):
    row(*HEADINGS)
    path = folder / "made-up.pcap"
    for title, segments, size in [("Downloads, 109 packets each", 50, 1400), ("Check-ins, 19 each", 5, 100)]:
        write_capture(path, segments, size)
        measure(title, path, folder)


def main():
    row(*HEADINGS)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:]:
            measure(Path(name).name, Path(name), folder)


if __name__ == "__main__":
    main()
