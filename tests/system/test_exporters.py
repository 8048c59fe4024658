"""The same packets through each real exporter."""

import gzip
import json
import socket
import sys
import time

import pytest
from nfstream import NFStreamer

from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.writer import address_texts
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from tests.builders import incidents, read
from tests.services.network import ATTACKER, BYSTANDER, HOSTS, SERVER, Lab
from tests.services.processes import EDGEIDS, ROOT, Process, need, run, until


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
    need("suricata")
    run(
        "suricata",
        "-c",
        ROOT / "edge_config/exporters/suricata.yaml",
        "-S",
        "/dev/null",
        "-k",
        "none",
        "--runmode",
        "single",
        "-r",
        packets,
        "-l",
        folder,
    )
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


EXPORTERS = {f"softflowd v{version}": softflowd(version) for version in (5, 9, 10)}
EXPORTERS |= {one.__name__: one for one in (suricata, pmacct, argus, nfstream)} | {
    "packets": lambda packets, _: read(packets)
}


@pytest.mark.parametrize("name", EXPORTERS)
def test_each_names_the_scanner_and_nobody_else(name, recording, tmp_path):
    found = EXPORTERS[name](recording, tmp_path)
    assert [(one.host, one.label) for one in incidents(found)] == [(ATTACKER, "scan")]
    web = found[(found.dport == 8000) & ~found.continued]
    assert address_texts(web.src) == [BYSTANDER] * 12 and web.dst_packets.all()


@pytest.mark.parametrize("name", EXPORTERS)
def test_devices_being_set_up_raise_nothing(name, data, tmp_path):
    paths = sorted(data.glob("captures/benign/device-setup/*"))
    for path in paths[:: 6 if name == "pmacct" else 1]:  # pmacctd sleeps for seconds on each file.
        (folder := tmp_path / path.name).mkdir()
        (folder / "packets.pcap").write_bytes(gzip.decompress(path.read_bytes()))
        found = EXPORTERS[name](folder / "packets.pcap", folder)
        assert len(found) and incidents(found) == [], path.name


def test_a_scan_on_a_live_interface_alerts_though_no_packet_follows_it(lab, spawn, tmp_path):
    for name in ("hub", *HOSTS):  # Or router solicitations would follow.
        lab.run(name, "sysctl -w net.ipv6.conf.all.disable_ipv6=1")
    words = [
        "--source",
        "interface://victim",
        "--output",
        tmp_path / "eve.json",
        "--state-dir",
        tmp_path,
        "--metrics",
        "off",
    ]
    agent = spawn(*lab.inside("hub"), *EDGEIDS, "agent", *words).says("is running")
    time.sleep(2)
    lab.scan()
    line = until(lambda: (tmp_path / "eve.json").read_text(), 60, lambda: agent.log).splitlines()[0]
    assert json.loads(line)["src_ip"] == ATTACKER
    assert agent.stop() == 0
