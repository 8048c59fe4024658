"""One contract for every line format, and files as people really save them."""

import csv
import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeids_streams.formats.catalog import from_mapping
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.formats.writer import json_lines
from edgeids_streams.parsing.delimited import DelimitedCells, Dialect
from edgeids_streams.readers.reader import Reader
from edgeids_streams.records.flows import Flows, State
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from tests.builders import (
    START,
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
from tests.formats import WRITERS

REFUSED = {"src_packets": 1, "dst_packets": 1, "src_bytes": 60, "dst_bytes": 40, "state": State.REFUSED}
SAMPLE = together(
    ordinary(30),
    sweep(count=20, gap=0.5),
    flows(3, src="fd00::5", dst="2001:db8::1"),
    flows(2, proto=17, dport=53, src_packets=1, dst_packets=1, src_bytes=70, dst_bytes=120),
    flows(2, dport=8080, **REFUSED),
)
RECORDS = zeek_records(SAMPLE)
CLEAN = csv_text(RECORDS)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "input"

    return save


def from_messages(payloads, problems=None):
    reader = Reader("test", InputSpec("flows"), problems or Problems())
    return Flows.join([*reader.messages(payloads), reader.assembly.release(0)])


@pytest.mark.parametrize("name", WRITERS)
class TestEveryFormat:
    def test_gives_the_same_flows(self, name, saved):
        problems = Problems()
        same_flows(read(saved(WRITERS[name](SAMPLE)), problems), SAMPLE)
        assert not problems.counts

    def test_is_recognised_in_a_message(self, name):
        same_flows(from_messages([WRITERS[name](SAMPLE).encode()]), SAMPLE)

    def test_survives_windows_and_empty_rows(self, name, saved):
        text = "\ufeff" + WRITERS[name](SAMPLE).replace("\n", "\r\n\r\n")
        same_flows(read(saved(gzip.compress(text.encode()))), SAMPLE)

    def test_counts_a_bad_record_and_names_its_line(self, name, saved):
        lines, problems = WRITERS[name](SAMPLE).splitlines(), Problems()
        lines.insert(9, next(line for line in lines if "192.168.1." in line).replace("192.168.1.", "192.168.1.9999"))
        same_flows(read(saved("\n".join(lines)), problems), SAMPLE)
        assert problems.counts == {"bad_records": 1}
        assert "line 10: field" in problems.first["bad_records"]

    def test_does_not_depend_on_how_bytes_arrive(self, name):
        data, reader = WRITERS[name](SAMPLE).encode(), Reader("test", InputSpec(), Problems())
        parts = [batch for at in range(0, len(data), 1777) for batch in reader.feed(data[at : at + 1777])]
        same_flows(Flows.join([*parts, *reader.finish(), reader.assembly.release(0)]), SAMPLE)

    def test_survives_fuzzing(self, name):
        rng, data, read_some = np.random.default_rng(0), WRITERS[name](SAMPLE).encode(), 0
        pieces = [
            b"\n",
            b",",
            b"\t",
            b'"',
            b"-",
            b"{",
            b"[",
            b"\xff",
            b"\0",
            b"1e999",
            b"nan",
            b"9" * 30,
            b"null",
            b":",
        ]
        for _ in range(60):
            broken = bytearray(data)
            for at in rng.integers(len(data), size=rng.integers(1, 30)):
                broken[at : at + rng.integers(4)] = pieces[rng.integers(len(pieces))]
            found = from_messages([bytes(broken)])
            assert np.isfinite([found.start, found.duration, found.src_bytes]).all()
            assert (found.duration >= 0).all() and (found.src_packets >= 0).all()
            read_some += len(found) > 0
        assert read_some > 20


def with_times(spell):
    return csv_text([record | {"ts": spell(record["ts"])} for record in RECORDS])


def with_commas(record):
    return {key: str(value).replace(".", ",") if isinstance(value, float) else value for key, value in record.items()}


INDIA = timezone(timedelta(hours=5.5))
RESAVED = {
    "title": "Flows from the office\nexported on Monday, 3 May\n\n" + CLEAN,
    "upper case": CLEAN.upper(),
    "pipes": csv_text(RECORDS, "|"),
    "decimal commas": csv_text(list(map(with_commas, RECORDS)), ";"),
    "all quoted": csv_text(RECORDS, quoting=csv.QUOTE_ALL),
    "padded": CLEAN.replace(",", ", "),
    "empty cells at the end": CLEAN.replace("\n", ",,\n") + ",,,,,,,,,,,,,,\n",
    "old Mac": CLEAN.replace("\n", "\r"),
    "repeated header": csv_text(RECORDS[:20]) + csv_text(RECORDS[20:]),
    "thousands": csv_text([record | {"resp_ip_bytes": f"{record['resp_ip_bytes']:,}"} for record in RECORDS]),
    "ISO": with_times(lambda ts: datetime.fromtimestamp(ts, UTC).isoformat()),
    "ISO in a zone": with_times(lambda ts: datetime.fromtimestamp(ts, INDIA).isoformat(" ", "milliseconds")),
    "day first": with_times(lambda ts: datetime.fromtimestamp(ts, UTC).strftime("%d.%m.%Y %H:%M:%S.%f UTC")),
    "month by name": with_times(lambda ts: datetime.fromtimestamp(ts, UTC).strftime("%d %b %Y %H:%M:%S.%fZ")),
    "milliseconds": with_times(lambda ts: int(ts * 1000)),
    "JSON array": json.dumps(RECORDS),
    "pretty JSON": json.dumps(RECORDS, indent=2),
    "JSON of strings": json_text([{key.upper(): str(value) for key, value in one.items()} for one in RECORDS]),
    "joined logs": zeek_tsv(SAMPLE[:20]).decode()
    + "#fields\t"
    + csv_text([dict(reversed(one.items())) for one in RECORDS[20:]], "\t"),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_file_reads_as_the_clean_one(name, saved):
    problems = Problems()
    same_flows(read(saved(RESAVED[name]), problems), SAMPLE)
    assert not problems.counts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_times(lambda _: "01/02/2024 10:00:00"), "more than one date"),
        (with_times(lambda _: "1.7E+09"), "spreadsheet rounded"),
        (with_times(lambda _: "2024-01-31 10:00"), "to the second"),
        (with_times(lambda ts: ts / 86400 + 25569), "day numbers"),
        (with_times(lambda _: "#DIV/0!"), "is not a time"),
        (csv_text([one | {"id.orig_p": "52.324"} for one in RECORDS]), "not a whole number"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("proto", "other"), "lacks the column proto"),
        ("Dear reader\nthis is prose\n", "no known format"),
        ("a,b,label\n1,2,normal\n", "the model takes flows"),
        (b"\x1f\x8b not really", "damaged compressed file"),
        (b"x" * (3 << 20), "over the limit"),
        (gzip.compress(CLEAN.encode() + (b" " * 9999 + b"\n") * 6000), "inflates"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_read_names_the_cause(content, cause, saved):
    with pytest.raises(UserError, match=cause):
        read(saved(content), kind="flows")


@pytest.mark.parametrize(
    "bad", [b'{"ts":' + b"[" * 200_000, b"x" * (2 << 20), b'{"ts": 1', b"[1]", b'{"ts": true}'], ids=len
)
def test_a_hostile_line_costs_only_itself(bad, saved):
    problems = Problems()
    same_flows(read(saved(zeek_json(SAMPLE[:5]) + bad + b"\n" + zeek_json(SAMPLE[5:])), problems), SAMPLE)
    assert problems.counts == {"bad_records": 1}


def test_a_cut_gzip_file_gives_what_it_holds(saved):
    problems = Problems()
    assert 0 < len(read(saved(gzip.compress(zeek_json(ordinary(3000)))[:-9000]), problems)) < 3000
    assert problems.counts["bad_records"]


def test_formats_may_alternate_on_a_topic():
    ours = b"\n".join(json_lines(SAMPLE[10:20]))
    payloads = [zeek_json(SAMPLE[:10]), ours, b"nonsense", WRITERS["suricata"](SAMPLE[20:]).encode()]
    problems = Problems()
    same_flows(from_messages(payloads, problems), SAMPLE)
    assert problems.counts == {"bad_records": 1}


def test_zeek_lines_need_no_header():
    line = b"1700000000.5\tCabc\t10.0.0.1\t5000\t10.0.0.2\t80\ttcp\t-\t-\t-\t-\tS0\t-\t-\t0\tS\t1\t60\t0\t0\t-"
    found = from_messages([line, line])
    assert (found.dport.tolist(), found.src_bytes.tolist()) == ([80, 80], [60, 60])


def test_a_mapping_describes_any_other_format(saved):
    names = {"start": "When", "src": "From IP", "dst": "To IP", "proto": "P", "dport": "Port", "duration": "Took"}
    names |= {"src_packets": "Out", "src_bytes": "Out B", "dst_packets": "In", "dst_bytes": "In B"}
    row = dict(zip(names.values(), [START, "10.0.0.1", "10.0.0.2", 6, 443, 250, 10, 1500, 12, 6000], strict=True))
    wanted, mapping = flows(src="10.0.0.1", dst="10.0.0.2", sport=0), from_mapping(names | {"duration_unit": "ms"})
    for text in (csv_text([row]), json_text([row])):
        same_flows(read(saved(text), mapping=mapping), wanted)
    with pytest.raises(UserError, match="unknown key 'colour'"):
        from_mapping(names | {"colour": "red"})


@given(
    st.lists(
        st.one_of(
            st.integers(0, 10**18).map(str),
            st.floats(0, 1e10).map("{:.6f}".format),
            st.floats(allow_infinity=False).map(repr),
        ),
        min_size=1,
    )
)
def test_delimited_numbers_are_those_of_float(cells):
    found = DelimitedCells("".join(f"x,{cell}\n" for cell in cells).encode(), Dialect(",", ".", ["a", "b"])).numbers(
        "b"
    )
    np.testing.assert_allclose(found, list(map(float, cells)), rtol=1e-15)


def test_a_table_keeps_no_identifier_or_answer(saved):
    rows = read(
        saved(
            "Flow ID, Source IP, Size, Size,Kind,attack_cat,label\n"
            "1,10.0.0.1,Infinity,9,a,DoS,1\n2,10.0.0.2,,9,b,Normal,0\n"
        )
    )
    assert rows.schema == {"size": False, "kind": True}
    assert rows.label.tolist() == ["DoS", "benign"]
    np.testing.assert_array_equal(rows.columns["size"], [np.inf, np.nan])


@pytest.mark.parametrize(
    ("packets", "later", "duration"), [(9, 40, 40), (1, 40, 0), (3, 10_000, 0), (900, 10_000, 10_000), (900, 10**6, 0)]
)
def test_pmacctd_s_clock_is_a_duration_only_where_the_packets_could_fill_it(packets, later, duration, tmp_path):
    record = {"ip_src": "10.0.0.1", "ip_dst": "10.0.0.2", "ip_proto": "udp", "packets": packets, "bytes": 90 * packets}
    (tmp_path / "out").write_text(json_text([record | {"timestamp_min": START, "timestamp_max": START + later}]))
    assert read(tmp_path / "out").duration.tolist() == [duration]
