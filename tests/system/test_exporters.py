"""The same packets through each real exporter."""

import contextlib
import fcntl
import gzip
import socket
import struct
import sys
import time
from pathlib import Path

import pytest
from nfstream import NFStreamer

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.writer import address_texts
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.packets.pcap import read_frames
from edgeids_streams.protocol.alert import Severity
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from tests.builders import incidents, read
from tests.services.gateway import SETTINGS, Watcher, inside
from tests.services.network import ATTACKER, BYSTANDER, SERVER, Lab
from tests.services.processes import ROOT, Process, need, run

TUNSETIFF = 0x400454CA
IFF_TUN = 0x0001
IFF_NO_PI = 0x1000


@pytest.fixture(scope="module")
def lab():
    made = Lab()
    made.bridge()
    yield made
    made.close()


@pytest.fixture(scope="module")
def recording(lab, tmp_path_factory):
    """One host scans another, which a third uses as it should."""
    need("tcpdump")
    folder = tmp_path_factory.mktemp("recording")
    server = Process([*lab.inside("victim"), sys.executable, "-u", *SERVER[1:]], folder / "server.log")
    dump = Process(
        [*lab.inside("hub"), "tcpdump", "-Z", "root", "-U", "-i", "victim", "-w", folder / "lab.pcap"],
        folder / "dump.log",
    )
    try:
        server.says("Serving")
        dump.says("listening on")
        lab.browse()
        lab.scan()
        lab.reaches("bystander")
        lab.browse()
        time.sleep(1.5)
        dump.stop()
    finally:
        dump.kill()
        server.kill()
    return folder / "lab.pcap"


def softflowd(version):
    def export(packets, folder):
        need("softflowd")
        with socket.socket(type=socket.SOCK_DGRAM) as collector:
            collector.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
            collector.bind(("127.0.0.1", 0))
            address = "{}:{}".format(*collector.getsockname())
            run("softflowd", "-d", "-r", packets, "-v", version, "-n", address, "-c", "none", "-p", folder / "pid")
            collector.setblocking(False)
            datagrams = []
            with pytest.raises(BlockingIOError):
                while True:
                    datagrams.append(collector.recv(65535))
        assembly = Assembly()
        return Flows.join([assembly.add(Exporter("softflowd", Problems()).decode(datagrams)), assembly.release(0)])

    return export


def suricata(packets, folder):
    """Debian's configuration with the shipped file included, which must leave Suricata's own alerts on."""
    need("suricata")
    (folder / "rules").write_text('alert ip any any -> any any (msg:"any"; sid:1;)\n')
    config = ["-c", "/etc/suricata/suricata.yaml", "--include", ROOT / "edge_config/exporters/suricata.yaml"]
    options = ["--set", "unix-command.enabled=no", "-k", "none", "--runmode", "single"]
    run("suricata", *config, *options, "-S", folder / "rules", "-r", packets, "-l", folder)
    assert '"event_type":"alert"' in (folder / "eve.json").read_text()
    return read(folder / "eve.json")


def pmacct(packets, folder):
    need("pmacctd")
    fields = "src_host,dst_host,src_port,dst_port,proto,tcpflags"
    settings = {
        "pcap_savefile": packets,
        "plugins": "print",
        "aggregate": fields,
        "print_output": "json",
        "print_output_file": folder / "out",
    }
    settings |= {
        "pmacctd_stitching": "true",
        "pcap_savefile_delay": 0,
        "timestamps_since_epoch": "true",
        "print_cache_entries": 997,
    }
    (folder / "conf").write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
    run("pmacctd", "-f", folder / "conf", start_new_session=True)
    return read(folder / "out")


def argus(packets, folder):
    need("argus", "ra")
    run("argus", "-F", "/dev/null", "-r", packets, "-w", folder / "flows")
    fields = "stime dur proto saddr sport dir daddr dport state pkts bytes sbytes spkts".split()
    (folder / "out").write_text(run("ra", "-r", folder / "flows", "-n", "-u", "-Zb", "-c", ",", "-s", *fields).stdout)
    return read(folder / "out")


def nfstream(packets, folder):
    NFStreamer(source=str(packets), n_meters=1, n_dissections=0).to_csv(folder / "out")
    return read(folder / "out")


def capture(packets, folder):
    return read(packets)


def conntrack(packets, folder):
    """Plays the packets into a router of our own, which has no link but a tunnel device that leads back to us."""
    need("nft", "sysctl")
    with contextlib.closing(Lab()) as router, inside(router, "hub"), Path("/dev/net/tun").open("r+b", 0) as device:
        fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"replay", IFF_TUN | IFF_NO_PI))
        router.run("hub", "ip link set replay up", "ip route add default dev replay")
        router.run("hub", "sysctl -w net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0")
        router.run("hub", "sysctl -w net.ipv4.conf.replay.rp_filter=0 net.ipv4.conf.replay.send_redirects=0")
        router.run("hub", f"sysctl -p {SETTINGS}/sysctl.conf", f"nft -f {SETTINGS}/edgeids.nft")
        watcher = Watcher(router, "conntrack://")
        for buffer, frames in read_frames([packets.read_bytes()]):
            for start, end in zip(frames.start, frames.end, strict=True):
                if buffer.data[start + 12 : start + 14] == b"\x08\x00":
                    device.write(buffer.data[start + 14 : end])
        return watcher.stop().flows()


EXPORTERS = {f"softflowd v{version}": softflowd(version) for version in (5, 9, 10)}
EXPORTERS |= {export.__name__: export for export in (suricata, pmacct, argus, nfstream, capture)}


@pytest.mark.parametrize("name", [*EXPORTERS, "conntrack"])
def test_each_names_the_scanner_and_nobody_else(name, recording, tmp_path):
    found = EXPORTERS.get(name, conntrack)(recording, tmp_path)
    assert [(incident.host, incident.class_name) for incident in incidents(found)] == [(ATTACKER, "scan")]
    web = found[(found.dport == 8000) & ~found.continued]
    assert address_texts(web.src) == [BYSTANDER] * 12 and web.dst_packets.all()


@pytest.mark.parametrize("name", EXPORTERS)
def test_devices_being_set_up_raise_nothing(name, data, tmp_path):
    paths = sorted(data.glob("captures/benign/device-setup/*"))
    for path in paths[:: 6 if name == "pmacct" else 1]:  # pmacctd sleeps for seconds on each file.
        (folder := tmp_path / path.name).mkdir()
        (folder / "packets.pcap").write_bytes(gzip.decompress(path.read_bytes()))
        found = EXPORTERS[name](folder / "packets.pcap", folder)
        assert len(found) and incidents(found[found.start.argsort(kind="stable")]) == [], path.name
        # At a capture's end an exporter empties its table in any order. `scan` sorts that, and an agent cannot.
        assert {incident.severity for incident in incidents(found)} <= {Severity.LOW}, path.name
