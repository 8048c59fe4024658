"""Real exporters' files, against counts and values taken from them by other means."""

import csv
import gzip
import json
import socket
import time

import dpkt
import numpy as np
import pytest

from edgeids_streams.formats.writer import address_texts
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.runtime.problems import Problems
from tests.builders import read
from tests.services.processes import free_port, need, run


def lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def test_every_zeek_argus_and_nfstream_row_is_a_flow(data):
    paths = [*data.glob("formats/zeek/*"), *data.glob("formats/argus/*"), *data.glob("formats/nfstream/*")]
    for path in [*paths, *data.glob("captures/attacks/*"), *data.glob("captures/benign/*.gz")]:
        rows = [line for line in lines(path) if not line.startswith(("#", "ts|", "timestamp,", "StartTime,", "id,"))]
        problems, not_ip = Problems(), sum(",arp," in line or ",llc," in line for line in rows)
        assert (len(read(path, problems)), problems.counts) == (len(rows) - not_ip, {}), path.name


def test_suricata_flow_events(data):
    for path in (data / "formats/suricata/eve-slips-test6.json.gz", data / "formats/suricata/eve-test7.json.gz"):
        events, found = [one["flow"] for one in map(json.loads, lines(path)) if one["event_type"] == "flow"], read(path)
        assert len(found) == len(events)
        fresh = [one for one, continued in zip(events, found.continued, strict=True) if not continued]
        packets = sum(one["pkts_toserver"] + one["pkts_toclient"] for one in fresh)
        total = sum(one["bytes_toserver"] + one["bytes_toclient"] for one in fresh) - 14 * packets
        assert (found.src_bytes + found.dst_bytes)[~found.continued].sum() == total


def test_nfdump_files_keep_every_byte_and_agree(data):
    table, document = (read(data / f"formats/nfdump/nfdump-1.7.1.{kind}.gz") for kind in ("csv", "json"))
    rows = [row for row in csv.DictReader(lines(data / "formats/nfdump/nfdump-1.7.1.csv.gz")) if row["ibyt"]]
    assert len(table) == len({frozenset([(row["sa"], row["sp"]), (row["da"], row["dp"])]) for row in rows})
    assert (table.src_bytes + table.dst_bytes).sum() == sum(int(row["ibyt"]) for row in rows)
    np.testing.assert_array_equal(table.dport, document.dport)


def test_pmacct_and_goflow2(data):
    for path in data.glob("formats/pmacct/*"):
        assert len(read(path)) == len(lines(path))
    sampled = read(data / "formats/goflow2/readme-example.txt.gz")
    assert (sampled.src_bytes + sampled.dst_bytes).tolist() == [1500]  # One sample is not multiplied.


def test_packet_captures(data):
    for path in data.glob("formats/pcap/*"):
        found = read(path)
        assert found.src_packets.sum() > 0, path.name


def test_tables(data):
    rows = read(data / "nsl-kdd/KDDTest+.txt.gz")
    counts = dict(zip(*np.unique(rows.label, return_counts=True), strict=True))
    assert counts == {"benign": 9711, "probe": 2421, "dos": 7458, "u2r": 200, "r2l": 2754} and len(rows.columns) == 41
    for path in data.glob("formats/cicflowmeter/*"):
        found = read(path)
        assert (len(found), found.schema) == (len(lines(path)) - 1, read(data / "cicids2017/test.csv.gz").schema)


def datagrams(path):
    with gzip.open(path) as file:
        return [bytes(dpkt.ethernet.Ethernet(frame).data.data.data) for _, frame in dpkt.pcap.UniversalReader(file)]


@pytest.mark.parametrize(
    "names",
    ["akv-nfv5", "akv-template akv-data", "akv-data+templates", "akv-icmp-template akv-icmp-data",
     "akv-ipfixprobe-templates akv-ipfixprobe-data", "akv-options-template akv-options-data akv-template akv-data",
     "pmacct-100-*", "pmacct-101-*", "pmacct-104-*"],
)  # fmt: skip
def test_export_packets_decode_as_nfdump_decodes_them(names, data, spawn, tmp_path):
    need("nfcapd", "nfdump")
    packets = [
        one for name in names.split() for one in datagrams(next(data.glob(f"formats/netflow-pcap/{name}.pcap.gz")))
    ]
    port = free_port()
    collector = spawn("nfcapd", "-b", "127.0.0.1", "-p", port, "-w", tmp_path).says("Startup")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for packet in packets:
            sender.sendto(packet, ("127.0.0.1", port))
    time.sleep(0.3)
    collector.stop()
    theirs = json.loads(run("nfdump", "-r", next(tmp_path.glob("nfcapd.2*")), "-o", "json").stdout)
    ours = Exporter("test", Problems()).decode(packets)
    if names == "akv-data+templates":  # nfdump loses what comes before its template, and the sampling rate of 100.
        assert len(ours) > len(theirs)
        ours, theirs = ours[-len(theirs) :], [one | {"in_bytes": 100 * one["in_bytes"]} for one in theirs]
    if names == "pmacct-104-*":  # Nor does it apply this sampling option, as pmacct does.
        sizes = [json.loads(line)["bytes"] for line in lines(next(data.glob("formats/pmacct/104-*")))]
        theirs = [one | {"in_bytes": size} for one, size in zip(theirs, sizes, strict=True)]
    assert address_texts(ours.src) == [one.get("src4_addr") or one["src6_addr"] for one in theirs]
    assert ours.proto.tolist() == [one["proto"] for one in theirs]
    assert ours.sport[ours.has_ports].tolist() == [one["src_port"] for one in theirs if one["proto"] in (6, 17)]
    assert (ours.src_bytes * ours.sampling).tolist() == [one["in_bytes"] for one in theirs]
