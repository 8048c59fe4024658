import json
import random
import subprocess
import sys

import numpy as np
import pytest

from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers import ordered
from edgeids_streams.readers.ordered import read_in_order
from edgeids_streams.records.flows import Flows
from edgeids_streams.records.names import Names
from edgeids_streams.runtime.problems import Problems
from tests.builders import (
    SCANNER,
    START,
    calling_home,
    csv_text,
    flows,
    json_text,
    ordinary,
    same_flows,
    sweep,
    together,
    zeek_records,
)

SCAN = [sys.executable, "-m", "edgeids_agent", "scan"]


def saved(folder, *texts):
    paths = [folder / f"{number}.log" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return list(map(str, paths))


def batches(folder, *texts, problems=None):
    return list(read_in_order(saved(folder, *texts), InputSpec("flows"), problems or Problems()))


def shuffled(records):
    return random.Random(0).sample(records, len(records))


def one_way_records(count):
    """Both directions of answered connections, ten a second, with times in whole seconds."""
    records = []
    for number in range(count):
        client = (f"10.0.0.{number % 200 + 1}", 33000 + number)
        for (src, sport), (dst, dport) in [(client, ("10.0.1.1", 443)), (("10.0.1.1", 443), client)]:
            times = {"ts": int(START) + number // 10, "te": int(START) + number // 10 + 1, "td": 1}
            ends = {"sa": src, "da": dst, "sp": sport, "dp": dport, "pr": "TCP", "flg": "...AP.SF"}
            records.append(times | ends | {"ipkt": 5, "ibyt": 700})
    return records


ARRANGEMENTS = {
    "newest row first": lambda records: [records[::-1]],
    "rows in no order": lambda records: [shuffled(records)],
    "newest file first": lambda records: [records[8000:], records[3000:8000], records[:3000]],
    "two sensors": lambda records: [records[::2], records[1::2]],
    "files that overlap": lambda records: [records[:9000], records[4000:], records[:100]],
}


@pytest.fixture(scope="module")
def in_order(tmp_path_factory):
    traffic = together(ordinary(12_000, gap=0.3), sweep(count=300, gap=0.01), calling_home())
    traffic.start = traffic.start.round()
    records = zeek_records(traffic)
    return records, batches(tmp_path_factory.mktemp("in_order"), json_text(records))


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_any_order_gives_the_same_batches(tmp_path, in_order, arrangement):
    records, expected = in_order
    found = batches(tmp_path, *map(json_text, ARRANGEMENTS[arrangement](records)))
    assert sum(map(len, found)) == len(records)
    assert (np.diff(Flows.join(found).end) >= 0).all()
    for batch, expected_batch in zip(found, expected, strict=True):
        same_flows(batch, expected_batch)


def test_overlap_is_counted_and_equal_rows_of_one_file_are_kept(tmp_path):
    text = json_text(zeek_records(flows(5)) * 2)
    problems = Problems()
    assert sum(map(len, batches(tmp_path, text, text, problems=problems))) == 10
    assert problems.counts["duplicate_records"] == 10


def test_one_way_records_are_paired_however_far_apart_they_stand(tmp_path):
    records = one_way_records(10_000)
    for texts in ([csv_text(shuffled(records))], [csv_text(records[1::2]), csv_text(records[::2])]):
        found = Flows.join(batches(tmp_path, *texts))
        assert len(found) == 10_000
        assert (found.dst_packets == 5).all()
        assert (found.dport == 443).all()


def test_names_come_before_the_flows_of_their_time_and_not_long_before(tmp_path):
    lookup = {"id.orig_h": "192.168.1.10", "id.orig_p": 5000, "id.resp_h": "192.168.1.1", "id.resp_p": 53}
    lookup |= {"uid": "C1", "proto": "udp", "trans_id": 1, "qtype": 1, "rcode": 0, "answers": ["203.0.113.5"]}
    lookups = [{"ts": START + 600 * number - 1, "query": f"host{number}.example.com"} | lookup for number in range(50)]
    found = batches(tmp_path, json_text(zeek_records(flows(6000, gap=4))), json_text(shuffled(lookups)))

    times = []
    for batch in found:
        if isinstance(batch, Names):
            times += [record.time for record in batch.lookups]
        else:
            assert times[-1] + 600 > batch.end.max()
            assert times[-1] <= batch.end.min() + ordered.NAMES_LEAD_SECONDS
    assert times == [record["ts"] for record in lookups]


def test_scan_gives_the_same_alerts_for_a_file_and_for_its_rows_shuffled_through_a_pipe(tmp_path):
    records = zeek_records(together(ordinary(300, gap=20), sweep(count=100, gap=60), calling_home()))
    control = subprocess.run([*SCAN, *saved(tmp_path, json_text(records))], capture_output=True, check=True)
    piped = subprocess.run([*SCAN, "-"], input=json_text(shuffled(records)).encode(), capture_output=True, check=True)
    assert SCANNER.encode() in control.stdout
    assert piped.stdout == control.stdout


def test_a_pipe_that_stays_open_is_answered_as_it_comes():
    with subprocess.Popen([*SCAN, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as scan:
        for number, source in enumerate(["192.168.1.66", "192.168.1.67"]):
            scan.stdin.write(json_text(zeek_records(sweep(source, start=START + 60 * number))))
            scan.stdin.flush()
            assert source in (json.loads(line)["src_ip"] for line in scan.stdout)
        scan.communicate()
