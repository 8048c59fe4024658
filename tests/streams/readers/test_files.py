"""Files and folders as they come."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pytest
from xopen import xopen

from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.files import NO_FLOWS, check_log, read_paths
from edgeids_streams.readers.reader import Reader
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems, QuietProblems
from tests.builders import (
    csv_text,
    flows,
    json_text,
    ordinary,
    read,
    same_flows,
    sweep,
    together,
    zeek_json,
    zeek_records,
    zeek_tsv,
)
from tests.formats import goflow2, pmacct, suricata, suricata_netflow

SAMPLE = together(ordinary(20), sweep(count=20, gap=0.5))
EVE = suricata(SAMPLE)
ZEEK = zeek_json(SAMPLE).decode()
ALERTS_ONLY = EVE.replace('"event_type": "flow"', '"event_type": "alert"')
OTHER_LOG = "#separator \\x09\n#path\tweird\n#fields\tts\tid.orig_h\tid.resp_h\tname\n1.0\t10.0.0.1\t10.0.0.2\tx\n"
DNS_LOG = "#path\tdns\n#fields\tts\tid.orig_h\tid.resp_h\tquery\tqtype\n1.0\t10.0.0.1\t10.0.0.2\ta.example\t1\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


def scanned(paths, problems):
    return Flows.join([batch for batch in read_paths(paths, InputSpec("flows"), problems) if isinstance(batch, Flows)])


def zstandard(content):
    with xopen(buffer := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(content)
    return buffer.getvalue()


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("conn.log", content)
    return buffer.getvalue()


def wrapped(text, wrap):
    return json_text(map(wrap, text.splitlines()))


def renamed(text, **names):
    return [{names.get(key, key): value for key, value in json.loads(line).items()} for line in text.splitlines()]


PMACCT_CSV = {"ip_src": "SRC_IP", "ip_dst": "DST_IP", "port_src": "SRC_PORT", "port_dst": "DST_PORT"}
GOFLOW2_V1 = {"time_flow_start_ns": "TimeFlowStartMs", "time_flow_end_ns": "TimeFlowEndMs", "src_addr": "SrcAddr"}
SSL_RECORD = '{"_path": "ssl", "ts": 1, "id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2"}\n'
FORMS = {
    "bzip2": bz2.compress(ZEEK.encode()),
    "xz": lzma.compress(ZEEK.encode()),
    "Zstandard": zstandard(ZEEK.encode()),
    "a nested object": wrapped(EVE, lambda line: {"@timestamp": "x", "suricata": {"eve": json.loads(line)}}),
    "JSON in a string": wrapped(ZEEK, lambda line: {"host": "gw", "message": line, "agent": {"type": "filebeat"}}),
    "TSV in a string": wrapped(zeek_tsv(SAMPLE).decode(), lambda line: {"log": line + "\n", "stream": "stdout"}),
    "a tag for each log": wrapped(SSL_RECORD + ZEEK, lambda line: {line[2:4]: json.loads(line)}),
    "syslog": "".join(
        f"Jan  1 10:00:00 gw suricata[4]: {line}\nJan  1 10:00:00 gw cron: x\n" for line in EVE.splitlines()
    ),
    "spaces": zeek_tsv(SAMPLE).replace(b"\t", b" "),
    "mixed Zeek logs": SSL_RECORD * 300 + ZEEK,
    "joined Zeek logs": OTHER_LOG + zeek_tsv(SAMPLE).decode() + DNS_LOG,
    "zeros after truncation": bytes(5000) + ZEEK.encode(),
    "netflow events": suricata_netflow(SAMPLE),
    "netflow events beside flow events": suricata_netflow(SAMPLE) + EVE,
    "pmacct's CSV": csv_text(renamed(pmacct(SAMPLE), ip_proto="PROTOCOL", **PMACCT_CSV)).upper(),
    "goflow2 version 1": json_text(renamed(goflow2(SAMPLE), **GOFLOW2_V1)),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_flows(name, saved):
    problems = Problems()
    same_flows(scanned([saved(FORMS[name])], problems), SAMPLE)
    assert not problems.counts


@pytest.mark.parametrize("name", ["a nested object", "TSV in a string", "syslog", "netflow events"])
def test_a_message_in_an_envelope_is_read_and_survives_fuzzing(name):
    def from_message(payload):
        reader = Reader("the topic", InputSpec("flows"), QuietProblems())
        return Flows.join([Flows.empty(), *reader.messages([payload]), *reader.release(0)])

    text = FORMS[name].encode()
    same_flows(from_message(text), SAMPLE)
    rng = np.random.default_rng(0)
    for _ in range(30):
        broken = np.frombuffer(text, np.uint8).copy()
        broken[rng.integers(len(text), size=10)] = rng.choice(list(b'{}[]"\\\n\t,:\0\xff'), 10)
        assert np.isfinite(from_message(broken.tobytes()).end).all()


def test_zeeks_ip_proto_names_other_protocols(saved):
    records = [record | {"proto": "unknown_transport", "ip_proto": 50} for record in zeek_records(flows(1))]
    assert read(saved(json_text(records))).proto.tolist() == [50]


def test_a_folder_is_read_in_time_order_and_other_files_are_passed_over(saved, tmp_path):
    saved(zeek_tsv(SAMPLE[30:]), "conn.log")
    saved(gzip.compress(zeek_tsv(SAMPLE[10:30])), "conn.log.1.gz")
    saved(zeek_tsv(SAMPLE[:10]), "old/conn.log")
    for name, content in {"weird.log": OTHER_LOG, "dns.log": DNS_LOG, "stderr.log": "listening\n", "empty": ""}.items():
        saved(content, name)
    for paths in ([tmp_path], [tmp_path / "old", *sorted(tmp_path.glob("*.*"), reverse=True)]):
        problems = Problems()
        same_flows(scanned(list(map(str, paths)), problems), SAMPLE)
        assert problems.counts == {"skipped_files": 1} and "stderr.log" in problems.first["skipped_files"]


def test_a_named_file_whose_flows_cannot_be_read_is_an_error_among_others(saved):
    with pytest.raises(UserError, match="zip archive"):
        scanned([saved(ZEEK, "conn.log"), saved(zipped(ZEEK), "conn.zip")], Problems())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ALERTS_ONLY, "add `flow` to the `types`"),
        (OTHER_LOG, "Zeek's weird log"),
        ("", "it is empty"),
        (zeek_tsv(SAMPLE).partition(b"17")[0], "no records of Zeek's conn log"),
        (zipped(ZEEK), "zip archive"),
        (b"\x0c\xa5\x02\x00" + bytes(40), "nfdump -r"),
        (bytes(range(256)), "binary file"),
        (ZEEK.encode("utf-16-le"), "UTF-16"),
        ("From,To,Size\n10.0.0.1,10.0.0.2,5\n", "no known format; describe them in a .mapping."),
        ("size,rate\n1,2\n", "it is a table"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_input_with_no_flows_is_an_error_with_the_true_cause(content, cause, saved):
    with pytest.raises(UserError, match=cause):
        scanned([saved(content)], Problems())


def test_names_alone_are_read_and_are_no_all_clear(saved):
    problems = Problems()
    assert len(next(iter(list(read_paths([saved(DNS_LOG)], InputSpec("flows"), problems)))).lookups) == 1
    assert "Zeek's dns log" in problems.conditions[NO_FLOWS]


def test_checking_a_log_that_an_agent_is_to_follow(saved):
    spec = InputSpec("flows")
    assert check_log(saved(EVE), spec, needs_flows=True) == "it holds records"
    assert check_log(saved(""), spec, needs_flows=True) == "it holds no records yet"
    assert check_log(saved(DNS_LOG), spec, needs_flows=False) == "it is a log of names"
    for content, cause in [(DNS_LOG, "conn log"), (ALERTS_ONLY, "no flow events"), (gzip.compress(b"x"), "gzip")]:
        with pytest.raises(UserError, match=cause):
            check_log(saved(content), spec, needs_flows=True)
