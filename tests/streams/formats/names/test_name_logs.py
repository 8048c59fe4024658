"""Every log of names tells the same story: a camera gets a lease, looks two names up, and connects."""

import json
import socket
import struct
from datetime import UTC, datetime

import numpy as np
import pytest

from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.formats.writer import json_lines
from edgeids_streams.readers.files import read_paths
from edgeids_streams.readers.reader import Reader
from edgeids_streams.records.addresses import pack
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import AddressClaim, ArpMessage, Lookup, Names, ServerName
from edgeids_streams.runtime.problems import Problems, QuietProblems
from tests.builders import START, flows, json_text, zeek_json, zeek_records, zeek_tsv
from tests.formats import suricata
from tests.services.processes import free_port, need

CAMERA = "192.168.1.10"
RESOLVER = "192.168.1.1"
CLOUD = "203.0.113.5"
MAC = "02:00:00:00:00:0a"
LONG_NAME = ".".join(["x" * 60] * 3) + ".example"

ASKED = {"client": pack(CAMERA), "resolver": pack(RESOLVER), "query_type": 1}
LOOKUPS = [
    Lookup(time=START + 1, name="api.example", response_code=0, answers=(pack(CLOUD), pack("203.0.113.6")), **ASKED),
    Lookup(time=START + 2, name=LONG_NAME, response_code=3, **ASKED),
    Lookup(time=START + 3, name="lost.example", **ASKED),
]
SERVER_NAMES = [
    ServerName(time=START + 4, client=pack(CAMERA), server=pack(CLOUD), port=443, name="api.example"),
    ServerName(time=START + 5, client=pack(CAMERA), server=pack(CLOUD), port=8080, name="www.example"),
]
LEASE = AddressClaim(time=START, address=pack(CAMERA), mac=MAC, origin="dhcp", hostname="camera")
STORY = Names(LOOKUPS, SERVER_NAMES, [LEASE])


def zeek_logs():
    def connection(second, server, port):
        ends = {"id.orig_h": CAMERA, "id.orig_p": 50000, "id.resp_h": server, "id.resp_p": port}
        return {"ts": START + second, "uid": "C1"} | ends

    def dns(second, query, port=53, **more):
        return connection(second, RESOLVER, port) | {"proto": "udp", "trans_id": 1, "query": query, "qtype": 1} | more

    lease = {"ts": START, "uids": ["C1"], "mac": MAC.upper(), "host_name": "Camera", "assigned_addr": CAMERA}
    return [
        [lease | {"msg_types": ["REQUEST", "ACK"]}, lease | {"msg_types": ["DISCOVER", "OFFER"]}],
        [
            dns(1, "API.example", rcode=0, answers=["cdn.example", CLOUD, "203.0.113.6"]),
            dns(2, LONG_NAME, rcode=3),
            dns(3, "lost.example"),
            dns(3, "WORKGROUP", port=137),
        ],
        [connection(4, CLOUD, 443) | {"server_name": "api.example"}, connection(4, CLOUD, 443) | {"resumed": "T"}],
        [
            connection(5, CLOUD, 8080) | {"method": "GET", "host": "www.example:8080", "uri": '/"'},
            connection(5, CLOUD, 80) | {"method": "GET", "host": CLOUD},
        ],
        [{"ts": START, "peer": "zeek", "gaps": 0}],
    ]


def zeek_as_tsv():
    def cell(value):
        return ",".join(value) if isinstance(value, list) else str(value)

    lines = []
    for log in zeek_logs():
        headings = list({heading: None for record in log for heading in record})
        lines.append("\t".join(["#fields", *headings]))
        lines += ["\t".join(cell(record.get(heading, "-")) for heading in headings) for record in log]
    return "\n".join([*lines, ""])


def suricata_log(version):
    def event(second, kind, body, server=RESOLVER, port=53, from_server=False):
        ends = [(CAMERA, 50000), (server, port)]
        (src, sport), (dst, dport) = ends[::-1] if from_server else ends
        stamp = datetime.fromtimestamp(START + second, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f+0000")
        ports = {"src_port": sport, "dest_port": dport}
        return {"timestamp": stamp, "event_type": kind, "src_ip": src, "dest_ip": dst, **ports, kind: body}

    def dns(second, name, **answer):
        question = {"rrname": name, "rrtype": "A"}
        if version == 2:
            return event(
                second + 0.5 * bool(answer),
                "dns",
                {"type": "answer" if answer else "query", "id": second} | question | answer,
            )
        body = {"type": "response" if answer else "request", "id": second, "queries": [question]} | answer
        return event(second + 0.5 * bool(answer), "dns", body, from_server=bool(answer))

    found = [CLOUD, "203.0.113.6"]
    detailed = [{"rrtype": "CNAME", "rdata": "cdn.example"}, *({"rrtype": "A", "rdata": text} for text in found)]
    return json_text(
        [
            event(0, "dhcp", {"client_mac": MAC, "dhcp_type": "request", "hostname": "Camera"}),
            event(0, "dhcp", {"client_mac": MAC, "dhcp_type": "ack", "assigned_ip": CAMERA}),
            dns(1, "api.example"),
            dns(
                1,
                "api.example",
                rcode="NOERROR",
                **{"answers": detailed} if version == 3 else {"grouped": {"A": found}},
            ),
            dns(2, LONG_NAME),
            dns(2, LONG_NAME, rcode="NXDOMAIN"),
            dns(3, "lost.example"),
            event(4, "tls", {"sni": "api.example"}, CLOUD, 443),
            event(5, "http", {"hostname": "www.example"}, CLOUD, 8080),
        ]
    )


def dnsmasq_log(pattern="%Y-%m-%dT%H:%M:%S gw", extra=""):
    messages = [
        (0, f"DHCPACK(br0) {CAMERA} {MAC} Camera"),
        (1, f"query[A] api.example from {CAMERA}"),
        (1, f"forwarded api.example to {RESOLVER}"),
        (2, f"query[A] {LONG_NAME} from {CAMERA}"),
        (2, f"reply {LONG_NAME} is NXDOMAIN"),
        (2, "reply api.example is <CNAME>"),
        (2, f"reply cdn.example is {CLOUD}"),
        (2, "reply cdn.example is 203.0.113.6"),
        (3, f"query[A] lost.example from {CAMERA}"),
    ]
    stamps = [datetime.fromtimestamp(START + second).strftime(pattern) for second, _ in messages]
    lines = [f"{stamp} dnsmasq[7]: {extra}{text}\n" for stamp, (_, text) in zip(stamps, messages, strict=True)]
    return f"{stamps[0]} cron[9]: something else\n" + "".join(lines)


WITHOUT_SERVER_NAMES = Names(LOOKUPS, [], [LEASE])
LOGS = {
    "Zeek's TSV": (zeek_as_tsv(), STORY),
    "Zeek's JSON": ("".join(map(json_text, zeek_logs())), STORY),
    "Suricata 7": (suricata_log(2), STORY),
    "Suricata 8": (suricata_log(3), STORY),
    "dnsmasq in syslog": (dnsmasq_log(), WITHOUT_SERVER_NAMES),
    "dnsmasq on OpenWrt": (dnsmasq_log("%a %b %e %H:%M:%S %Y daemon.info", f"4 {CAMERA}/5000 "), WITHOUT_SERVER_NAMES),
    "our JSON": (b"\n".join([*json_lines(STORY), b""]).decode(), STORY),
}


def names_in(batches):
    names = Names.join([Names(), *(batch for batch in batches if isinstance(batch, Names))])
    names.sort()
    return names


def from_messages(payloads, problems):
    reader = Reader("the topic", InputSpec("flows"), problems)
    return [*reader.messages(payloads), *reader.release(0)]


def from_files(folder, **contents):
    problems = Problems()
    for name, content in contents.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    names = names_in(read_paths([str(folder / name) for name in contents], InputSpec("flows"), problems))
    assert not problems.counts
    return names


@pytest.mark.parametrize("name", LOGS)
class TestEveryLog:
    def test_in_a_file(self, name, tmp_path):
        text, story = LOGS[name]
        assert from_files(tmp_path, log=text.replace("\n", "\r\n")) == story

    def test_on_the_flows_topic_between_flows(self, name):
        text, story = LOGS[name]
        problems = Problems()
        batches = from_messages([zeek_json(flows(2)), text.encode(), b"\n".join(json_lines(flows(3)))], problems)
        assert names_in(batches) == story and not problems.counts
        assert sum(len(batch) for batch in batches if isinstance(batch, Flows)) == 5

    def test_a_bad_address_costs_only_its_record(self, name):
        text, story = LOGS[name]
        lines = text.splitlines()
        number = next(number for number, line in enumerate(lines) if "lost.example" in line)
        lines[number] = lines[number].replace(CAMERA, "192.168.1.999")
        problems = Problems()
        assert names_in(from_messages(["\n".join(lines).encode()], problems)).lookups == story.lookups[:2]
        assert problems.counts == {"bad_records": 1} and f"line {number + 1}:" in problems.first["bad_records"]

    def test_survives_fuzzing(self, name):
        rng = np.random.default_rng(0)
        text = LOGS[name][0].encode()
        pieces = [b"\n", b"\t", b" ", b'"', b"-", b"{", b"[", b"]", b"\xff", b"\0", b"1e999", b"9" * 30, b"null", b"[]"]
        found = 0
        for _ in range(150):
            broken = bytearray(text)
            for at in rng.integers(len(text), size=rng.integers(1, 6)):
                broken[at : at + rng.integers(8)] = pieces[rng.integers(len(pieces))]
            names = names_in(from_messages([bytes(broken)], QuietProblems()))
            assert all(len(lookup.client) == 16 and len(lookup.name) < 254 for lookup in names.lookups)
            found += len(names)
        assert found > 150


@pytest.mark.parametrize("name", ["Zeek's JSON", "Suricata 7", "Suricata 8", "our JSON"])
def test_a_value_of_any_type_causes_no_crash(name):
    def changed(record):
        for key, value in record.items():
            others = [None, True, -1, 1e300, "", "x", [], [[]], [None], {}, {"A": 1}]
            yield from (
                record | {key: other} for other in others + (list(changed(value)) if isinstance(value, dict) else [])
            )

    records = list(map(json.loads, LOGS[name][0].splitlines()))
    text = json_text([*records, *(variant for record in records for variant in changed(record))])
    names = names_in(from_messages([text.encode()], QuietProblems()))
    assert names_in(from_messages(json_lines(names), Problems())) == names


def test_arp_survives_our_json():
    arp = ArpMessage(time=START, is_reply=True, sender_mac=MAC, sender=pack(CAMERA), target=pack(RESOLVER))
    assert names_in(from_messages(json_lines(Names(arp=[arp])), Problems())).arp == [arp]


def test_flow_logs_give_each_senders_mac_once(tmp_path):
    zeek = [record | {"orig_l2_addr": MAC, "resp_l2_addr": "ff:ff:ff:ff:ff:ff"} for record in zeek_records(flows(3))]
    eve = [
        json.loads(line) | {"ether": {"src_macs": [MAC], "dest_macs": [MAC, MAC]}}
        for line in suricata(flows(3)).splitlines()
    ]
    for records in (zeek, eve):
        claims = from_files(tmp_path, log=json_text(records)).claims
        assert claims == [AddressClaim(time=START, address=pack(CAMERA), mac=MAC, origin="frame")]


def test_a_log_with_no_year_takes_that_of_the_flows(tmp_path):
    assert from_files(tmp_path, pihole=dnsmasq_log("%b %e %H:%M:%S"), conn=zeek_tsv(flows())) == WITHOUT_SERVER_NAMES


def test_a_name_that_pi_hole_blocks_is_not_one_that_does_not_exist(tmp_path):
    lines = [f"query[A] ads.example from {CAMERA}", "gravity blocked ads.example is NXDOMAIN"]
    names = from_files(tmp_path, log="".join(f"Jan  2 10:00:00 dnsmasq[7]: {line}\n" for line in lines))
    assert [(lookup.name, lookup.response_code) for lookup in names.lookups] == [("ads.example", 5)]


def test_a_real_dnsmasq(spawn, tmp_path):
    need("dnsmasq")
    port = free_port()
    listening = ["-k", "-C", "/dev/null", "-p", port, "-a", "127.0.0.1", "-z", "-R", "-h", "--pid-file="]
    zone = ["--host-record=cdn.test,192.0.2.1", "--cname=api.test,cdn.test", "--local=/test/"]
    dnsmasq = spawn("dnsmasq", *listening, *zone, "--log-queries", "--log-facility=-").says("started")
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(20)
        for label in (b"api", b"bad"):
            client.sendto(
                struct.pack("!6HB3sB4sBHH", 1, 256, 1, 0, 0, 0, 3, label, 4, b"test", 0, 1, 1), ("127.0.0.1", port)
            )
            client.recv(512)
    lookups = from_files(tmp_path, log=dnsmasq.says("NXDOMAIN").log).lookups
    assert [(lookup.name, lookup.response_code, lookup.answers) for lookup in lookups] == [
        ("api.test", 0, (pack("192.0.2.1"),)),
        ("bad.test", 3, ()),
    ]
