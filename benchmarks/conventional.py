"""The stack to beat: orjson, host windows in dicts, and a 100-tree forest on ONNX Runtime.

python -m benchmarks.conventional FOREST.onnx FILE

It does far less than edgeids: windows on two keys of the five, no devices or beacons, no sorting and no validation.
"""

import sys
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import onnxruntime
import orjson

BATCH = 4096
FLAGGED = 10  # Flows from one host that make an alert.
_STATES = {name: number for number, name in enumerate("S0 REJ SF S1 S2 S3 RSTO RSTR OTH".split())}
_PROTOCOLS = {"tcp": 0, "udp": 1}


class Window:
    """A key's flows and failures in the current minute and hour."""

    __slots__ = ("failed_hour", "failed_minute", "flows_hour", "flows_minute", "minute")

    def __init__(self):
        self.minute = -60

    def count(self, minute, failed):
        if minute > self.minute:
            if minute // 60 > self.minute // 60:
                self.flows_hour = self.failed_hour = 0
            self.minute = minute
            self.flows_minute = self.failed_minute = 0
        self.flows_minute += 1
        self.flows_hour += 1
        if failed:
            self.failed_minute += 1
            self.failed_hour += 1
        return self.flows_minute, self.failed_minute, self.flows_hour, self.failed_hour


class SourceWindow(Window):
    """Also the hosts and ports that a source went to in the current minute, without which scans do not show."""

    __slots__ = ("hosts", "ports")

    def spread(self, host, port):
        if self.flows_minute == 1:
            self.hosts = set()
            self.ports = set()
        self.hosts.add(host)
        self.ports.add(port)
        return len(self.hosts), len(self.ports)


def empty_windows():
    return defaultdict(SourceWindow), defaultdict(Window)


def features(lines, windows):
    """A row for each line, and each line's source."""
    by_source, by_service = windows
    cells = []
    sources = []
    for record in map(orjson.loads, lines):
        get = record.get
        source = record["id.orig_h"]
        target = record["id.resp_h"]
        port = record["id.resp_p"]
        duration = get("duration", 0.0)
        replies = get("resp_pkts", 0)
        minute = (record["ts"] + duration) // 60
        cells += (duration, port, _PROTOCOLS.get(record["proto"], 2), _STATES.get(record["conn_state"], 9), replies)
        cells += (get("orig_pkts", 0), get("orig_ip_bytes", 0), get("resp_ip_bytes", 0))
        window = by_source[source]
        cells += window.count(minute, not replies)
        cells += window.spread(target, port)
        cells += by_service[source, target, port].count(minute, not replies)
        sources.append(source)
    return np.fromiter(cells, np.float32, len(cells)).reshape(len(sources), -1), sources


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def examples(workload, count=200_000):
    with workload.open("rb") as file:
        rows, _ = features(islice(file, count), empty_windows())
    return rows, np.load(workload.with_suffix(".npy"))[:count].astype(int)


def trained(workload):
    """The forest, fitted to a part of the workload."""
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    path = workload.with_suffix(".forest.onnx")
    if not path.exists():
        rows, labels = examples(workload)
        forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(rows[::4], labels[::4])
        path.write_bytes(to_onnx(forest, rows[:1], options={"zipmap": False}).SerializeToString())
    return path


def main(model, path):
    forest = session(model)
    windows = empty_windows()
    flagged = Counter()
    with open(path, "rb") as file:  # noqa: PTH123
        while lines := list(islice(file, BATCH)):
            rows, sources = features(lines, windows)
            for row in np.flatnonzero(forest.run(["label"], {"X": rows})[0]).tolist():
                flagged[sources[row]] += 1
                if flagged[sources[row]] == FLAGGED:
                    sys.stdout.buffer.write(orjson.dumps({"src_ip": sources[row]}) + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
