"""The public captures that the built-in model is trained and measured on. docs/model-card.md credits them.

The data folder holds:

    captures/attacks/   labelled logs
    captures/benign/    captures with no attack
    field/              more captures, and a manifest.tsv with each one's file, kind, offender and network
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.files import read_file
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES, Flows
from edgeids_streams.runtime.problems import Problems

# Errors in the published labels: for each capture, the destination port whose flows are of another class.
_RELABELLED = {
    "iot23-42-1": (4975, "command-and-control"),  # An IRC bot, published as benign.
    "iot23-34-1": (63798, "flood"),  # Thousands of packets to one host and port, published as a scan or as benign.
}


@dataclass(frozen=True)
class Capture:
    path: Path
    source: str  # Captures from one network are left out of training together.
    flows: Flows

    @property
    def name(self) -> str:
        return _name(self.path)


def read_flows(path: Path) -> Flows:
    """In the order in which they ended, as `scan` takes them."""
    batches = read_file(str(path), InputSpec("flows"), Problems())
    flows = Flows.join([Flows.empty(), *(batch for batch in batches if isinstance(batch, Flows))])
    return flows[flows.end.argsort(kind="stable")]


def field_manifest(folder: Path) -> list[dict[str, str]]:
    with (folder / "field/manifest.tsv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def training_captures(folder: Path) -> list[Capture]:
    """Of `field/`, only the harmless captures. Its attacks are kept for measuring."""
    captures = []
    for path in sorted((folder / "captures/attacks").rglob("*.gz")):
        captures.append(Capture(path, source=_name(path), flows=_with_mended_labels(path)))
    for path in sorted((folder / "captures/benign").rglob("*.gz")):
        source = _name(path) if path.parent.name == "benign" else path.parent.name
        captures.append(Capture(path, source=source, flows=_as_benign(path)))
    for row in field_manifest(folder):
        if row["kind"] == BENIGN:
            path = folder / "field" / row["file"]
            captures.append(Capture(path, source=row["network"], flows=_as_benign(path)))
    return captures


def _name(path: Path) -> str:
    return path.name.partition(".")[0]


def _as_benign(path: Path) -> Flows:
    flows = read_flows(path)
    flows.label = np.zeros_like(flows.label)
    return flows


def _with_mended_labels(path: Path) -> Flows:
    flows = read_flows(path)
    if _name(path) in _RELABELLED:
        port, class_name = _RELABELLED[_name(path)]
        flows.label[flows.dport == port] = FLOW_CLASSES.index(class_name)
    return flows
