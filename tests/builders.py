"""Short ways to make flows, logs and tables. All of it is made up."""

import csv
import io
import json
from dataclasses import replace

import numpy as np

from edgeids_agent.detectors.registry import DETECTORS, build_pipeline
from edgeids_agent.devices.networks import PRIVATE
from edgeids_agent.settings import DetectionSettings
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.formats.writer import address_texts
from edgeids_streams.readers.files import read_file
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import DTYPES, FLOW_CLASSES, Flows, State
from edgeids_streams.runtime.problems import Problems

START = 1_700_000_000.0
SCANNER, METER, BOT = "192.168.1.66", "192.168.1.21", "192.168.1.77"
_ZEEK_STATES = ["S0", "REJ", "S1", "SF", "RSTO", "OTH"]


def flows(count=1, gap=1.0, start=START, **given):
    """Answered HTTPS flows, but for the columns given. Each is one value, or one for each flow."""
    columns = {"start": start + gap * np.arange(count), "duration": 0.25, "src": "192.168.1.10", "dst": "203.0.113.5"}
    columns |= {"sport": 40000 + np.arange(count) % 20000, "dport": 443, "proto": 6, "state": State.CLOSED}
    columns |= {"src_packets": 10, "dst_packets": 12, "src_bytes": 1500, "dst_bytes": 6000, "continued": 0, "label": -1}
    columns |= given
    for end in ("src", "dst"):
        columns[end] = addresses.column([columns[end]] if isinstance(columns[end], str) else columns[end])
    made = {name: np.empty(count, dtype) for name, dtype in DTYPES.items()}
    for name, column in made.items():
        column[:] = columns[name]
    return Flows(**made)


def unanswered(count, **given):
    silent = {"src_packets": 1, "src_bytes": 60, "dst_packets": 0, "dst_bytes": 0, "duration": 0, "state": 0}
    return flows(count, **silent | given)


def sweep(src=SCANNER, count=120, gap=0.125, port=23, prefix="198.18.", **given):
    targets = [f"{prefix}{at // 250}.{at % 250 + 1}" if "." in prefix else f"{prefix}{at + 1:x}" for at in range(count)]
    return unanswered(count, gap=gap, src=src, dst=targets, dport=port, **given)


def calling_home(src=BOT, count=30, port=4444, **given):
    usual = {"gap": 10, "dst": "203.0.113.66", "src_packets": 3, "src_bytes": 180, "duration": 3}
    return unanswered(count, src=src, dport=port, **usual | given)


def meter(count=60, **given):
    """A harmless habit that the built-in model takes for a beacon."""
    sizes = {"src_packets": 5, "dst_packets": 4, "src_bytes": 380, "dst_bytes": 270}
    return flows(count, gap=15, src=METER, dst="198.51.100.40", **sizes | {"dport": 7070} | given)


def ordinary(count=200, seed=0, **given):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(8, 200, count)
    varied = {"src_packets": sizes, "dst_packets": 2 * sizes, "src_bytes": sizes * 130, "dst_bytes": sizes * 2100}
    servers = [f"203.0.113.{one}" for one in rng.integers(100, 140, count)]
    return flows(count, **{"gap": 2, "dst": servers, "duration": rng.integers(1, 400, count) / 8} | varied | given)


def together(*parts):
    joined = Flows.join(parts)
    return joined[joined.end.argsort(kind="stable")]


def zeek_records(batch):
    columns = {"ts": batch.start.round(6).tolist(), "uid": [f"C{at:08}" for at in range(len(batch))]}
    columns |= {"id.orig_h": address_texts(batch.src), "id.orig_p": batch.sport.tolist()}
    columns |= {"id.resp_h": address_texts(batch.dst), "id.resp_p": batch.dport.tolist()}
    columns |= {"proto": [{6: "tcp", 17: "udp"}.get(one, "icmp") for one in batch.proto]}
    columns |= {"duration": batch.duration.round(6).tolist(), "conn_state": [_ZEEK_STATES[one] for one in batch.state]}
    for zeek, ours in (("orig", "src"), ("resp", "dst")):
        columns[f"{zeek}_pkts"] = vars(batch)[f"{ours}_packets"].astype(int).tolist()
        columns[f"{zeek}_ip_bytes"] = vars(batch)[f"{ours}_bytes"].astype(int).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_text(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def csv_text(records, separator=",", **options):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(records[0]), delimiter=separator, lineterminator="\n", **options)
    writer.writeheader()
    writer.writerows(records)
    return buffer.getvalue()


def zeek_json(batch):
    return json_text(zeek_records(batch)).encode()


def zeek_tsv(batch):
    records = [one | {key: f"{one[key]:.6f}" for key in ("ts", "duration")} for one in zeek_records(batch)]
    return ("#separator \\x09\n#path\tconn\n#fields\t" + csv_text(records, "\t")).encode()


def table(count=1200, seed=0):
    """Three classes that two numbers and a word tell apart, beside an id that would give the answer away."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(3, count, p=[0.6, 0.3, 0.1])
    return [
        {
            "id": kind * 10**6 + at,
            "size": round(float(rng.lognormal([5, 9, 5][kind], 0.5)), 2),
            "rate": round(float(rng.normal([0.2, 0.3, 0.8][kind], 0.06)), 3),
            "noise": int(rng.integers(100)),
            "service": ["web", "dns", "mail"][rng.integers(2) + (kind == 2)],
            "label": ["normal", "dos", "probe"][kind],
        }
        for at, kind in enumerate(kinds.tolist())
    ]


def read(path, problems=None, **expected):
    batches = list(read_file(str(path), InputSpec(**expected), problems or Problems()))
    return type(batches[0]).join(batches) if batches else Flows.empty()


def same_flows(one, other, ignore=()):
    assert len(one) == len(other)
    for name in DTYPES.keys() - set(ignore):
        if DTYPES[name] is np.float64:
            np.testing.assert_allclose(vars(one)[name], vars(other)[name], rtol=0, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(vars(one)[name], vars(other)[name], err_msg=name)


def pipeline(local=PRIVATE, scorer=None, detectors=DETECTORS, **settings):
    settings = DetectionSettings(local=local, **settings)
    scorer = scorer or Scorer(Bundle.load(settings.model))
    return build_pipeline(settings, scorer, Problems(), send_updates=True, detectors=detectors)


def incidents(batch, **settings):
    """Each incident that the batch raises, as it stood at its end."""
    found = pipeline(**settings)
    events = found.process(batch).events + found.finish()
    return list({event.incident.id: event.incident for event in events}.values())


class StandInScorer(Scorer):
    """Gives each flow the class that it is labelled with, so that tests of incidents do not rest on a model."""

    def __init__(self, score=1.0):
        super().__init__(Bundle.load("builtin"))
        self.score = score
        self.labels = np.empty(0, np.int16)

    def __call__(self, features):
        assert len(features) == len(self.labels)
        score = np.where(self.labels > 0, self.score, 0).astype(np.float32)
        probabilities = np.eye(len(self.manifest.classes), dtype=np.float32)[:, self.labels]
        return Verdicts(self.labels, score, np.zeros(len(score), bool), probabilities)


class LabelledPipeline:
    """A pipeline of the flow detector alone, whose model is always right."""

    def __init__(self, score=1.0, **settings):
        self.scorer = StandInScorer(score)
        self.pipeline = pipeline(scorer=self.scorer, detectors=(), **settings)
        self.tracker = self.pipeline.tracker

    def process(self, batch, gateway=""):
        self.scorer.labels = np.maximum(batch.label, 0).astype(np.int16)
        return self.pipeline.process(batch, gateway)

    def incidents(self, batch):
        events = self.process(batch).events + self.pipeline.finish()
        return list({event.incident.id: event.incident for event in events}.values())


def labelled(batch, class_name):
    return replace(batch, label=np.full(len(batch), FLOW_CLASSES.index(class_name), np.int8))
