"""Every speed and memory figure, as ratios within one run: python -m benchmarks.speed CAPTURES [PART...]

CAPTURES is a folder with real Zeek logs in it. With no parts named, all of them run.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from benchmarks import (
    blocking,
    conventional,
    files,
    gateway,
    instructions,
    interfaces,
    live,
    packets,
    trainer,
    trickle,
    workload,
)
from benchmarks.measuring import best, row
from edgeids_models.bundle import Bundle
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.assembly.assembler import Assembly
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.netflow.decoder import Exporter
from edgeids_streams.readers.files import read_file
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets.replay import flow_features
from tests import formats
from tests.builders import read


def scoring(load, _):
    from lightgbm import LGBMClassifier

    rows, labels = conventional.examples(load(1_000_000))
    forest, boosted = (
        conventional.session(conventional.trained(load(1_000_000))),
        LGBMClassifier(n_jobs=1, verbose=-1).fit(rows, labels),
    )
    scorer, features = Scorer(Bundle.load("builtin")), flow_features(read(load(100_000)))
    row("Rows a batch", "edgeids, µs a row", "Forest on ONNX Runtime", "LightGBM")
    for size in (1, 4096, 40_960):
        repeats, part = max(2048 // size, 3), features.take(slice(-size, None))
        part.values = part.values.copy()
        ours = best(lambda part=part: scorer(part), repeats)
        others = (
            best(lambda size=size: forest.run(["label"], {"X": rows[-size:]}), repeats),
            best(lambda size=size: boosted.booster_.predict(rows[-size:]), repeats),
        )
        row(f"{size:,}", f"{ours / size * 1e6:.2f}", *(f"{one / size * 1e6:.1f} ({one / ours:.1f}x)" for one in others))


def readers(load, folder):
    flows = read(load(100_000))
    flows = flows[flows.has_ports & (flows.src_packets > 0)]

    def from_file(path):
        return sum(map(len, read_file(str(path), InputSpec(), Problems())))

    def from_datagrams(datagrams):
        exporter, assembly = Exporter("", Problems()), Assembly()
        for at in range(0, len(datagrams), 350):
            assembly.add(exporter.decode(datagrams[at : at + 350]))

    row("Format", "One flow, ms", "10,000 flows, MB/s", f"{len(flows):,} flows, MB/s", "Million records a second")
    for name, write in (formats.WRITERS | {"netflow 5": formats.netflow5}).items():
        cells = []
        for count in (1, 10_000, len(flows)):
            made = write(flows[:count])
            if isinstance(made, str):
                (folder / "input").write_text(made)
                seconds, size, records = best(lambda: from_file(folder / "input")), len(made), made.count("\n")
            else:
                made = list(made)
                seconds, size = best(lambda made=made: from_datagrams(made)), sum(map(len, made))
                records = (size - 24 * len(made)) // 48
            cells.append(f"{seconds * 1000:.1f}" if count == 1 else f"{size / seconds / 1e6:.0f}")
        row(name, *cells, f"{records / seconds / 1e6:.2f}")


PARTS = [
    files.files,
    files.scaling,
    scoring,
    readers,
    packets.captures,
    interfaces.names,
    interfaces.commands,
    interfaces.training,
    instructions.instructions,
    live.brokers,
    trickle.trickle,
    gateway.conntrack,
    trickle.gateways,
    trickle.latency,
    live.memory,
    blocking.blocking,
    blocking.holding,
    trainer.console,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures")
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    parser.add_argument("--seed", type=int, default=0, help="another seed makes another input")
    arguments = parser.parse_args()
    for part in PARTS:
        if not arguments.parts or part.__name__ in arguments.parts:
            print(f"\n## {part.__name__}")
            with tempfile.TemporaryDirectory() as folder:
                part(workload.Workload(arguments.captures, arguments.seed), Path(folder))


if __name__ == "__main__":
    main()
