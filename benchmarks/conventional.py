"""The stack to beat: orjson, host windows in dicts, and a 100-tree forest on ONNX Runtime.

python -m benchmarks.conventional FOREST.onnx FILE

It keeps the same five keys over the same two spans as edgeids, with fewer features, and it validates nothing.
"""

import sys
from collections import Counter
from itertools import islice

import numpy as np
import onnxruntime
import orjson

BATCH = 4096
FLAGGED = 10  # Flows from one host that make an alert.
_STATES = {name: number for number, name in enumerate("S0 REJ SF S1 S2 S3 RSTO RSTR OTH".split())}
_PROTOCOLS = {"tcp": 0, "udp": 1}


def features(lines, tables):
    """A window is [minute, flows, failed, hour, flows, failed]."""
    rows, sources = [], []
    for record in map(orjson.loads, lines):
        src, dst, port, get = record["id.orig_h"], record["id.resp_h"], record["id.resp_p"], record.get
        duration, back = get("duration", 0.0), get("resp_pkts", 0)
        minute = (record["ts"] + duration) // 60
        hour, failed = minute // 60, back == 0
        row = [duration, port, _PROTOCOLS.get(record["proto"], 2), _STATES.get(record["conn_state"], 9), back]
        row += (get("orig_pkts", 0), get("orig_ip_bytes", 0), get("resp_ip_bytes", 0))
        for table, key in zip(tables, (src, dst, (src, dst), (src, port), (src, dst, port)), strict=False):
            window = table.get(key)
            if window is None or window[3] < hour:
                window = table[key] = [minute, 0, 0, hour, 0, 0]
            elif window[0] < minute:
                window[:3] = minute, 0, 0
            window[1] += 1
            window[2] += failed
            window[4] += 1
            window[5] += failed
            row += (window[1], window[2], window[4], window[5])
        rows.append(row)
        sources.append(src)
    return np.array(rows, np.float32), sources


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def examples(workload, count=200_000):
    with workload.open("rb") as file:
        rows, _ = features(islice(file, count), [{} for _ in range(5)])
    return rows, np.load(workload.with_suffix(".npy"))[:count].astype(int)


def trained(workload):
    """The forest, fitted to a part of the workload."""
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    path = workload.with_suffix(".onnx")
    if not path.exists():
        rows, labels = examples(workload)
        forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(rows[::4], labels[::4])
        path.write_bytes(to_onnx(forest, rows[:1], options={"zipmap": False}).SerializeToString())
    return path


def main(model, path):
    forest, tables, flagged = session(model), [{} for _ in range(5)], Counter()
    with open(path, "rb") as file:  # noqa: PTH123
        while lines := list(islice(file, BATCH)):
            rows, sources = features(lines, tables)
            for row in np.flatnonzero(forest.run(["label"], {"X": rows})[0]).tolist():
                flagged[sources[row]] += 1
                if flagged[sources[row]] == FLAGGED:
                    sys.stdout.buffer.write(orjson.dumps({"src_ip": sources[row]}) + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
