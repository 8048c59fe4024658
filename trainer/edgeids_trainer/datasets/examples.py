"""Labelled rows for training, from tables, from captures and from the simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgeids_models.features import per_flow
from edgeids_models.features.matrix import Features
from edgeids_models.features.windows import Windows
from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.readers.files import read_file
from edgeids_streams.readers.reader import Batch
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES, SOME_ATTACK, TCP, UNLABELLED, Flows
from edgeids_streams.records.hash_table import address_key, mix
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import simulator

MAX_CLASSES = 100
_CHUNK = 8192
_ALIKE = 6  # Flows kept of each kind that a host repeats; more from real traffic.
_PROGRESS = ("service_flows_hour", "sweep_hosts_hour", "pair_ports_hour", "target_flows_minute")


@dataclass
class Examples:
    """`group` numbers each row's capture or simulated site, which is held out whole or not at all."""

    kind: Literal["flows", "table"]
    classes: tuple[str, ...]
    features: Features
    label: np.ndarray
    group: np.ndarray
    real: np.ndarray

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> "Examples":
        columns = self.label[rows], self.group[rows], self.real[rows]
        return Examples(self.kind, self.classes, self.features.take(rows), *columns)

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        columns = (np.concatenate([vars(part)[name] for part in parts]) for name in ("label", "group", "real"))
        return cls(parts[0].kind, parts[0].classes, Features.join([part.features for part in parts]), *columns)


def read_whole(paths: Sequence[str], expected: InputSpec, problems: Problems) -> Iterator[Batch]:
    """Each file as one batch. All must be of one kind, and tables must have the first one's columns."""
    for path in paths:
        batches = list(read_file(path, expected, problems))
        if batches:
            whole: Batch = type(batches[0]).join(batches)  # type: ignore[arg-type]
            kind, schema = ("table", whole.schema) if isinstance(whole, Rows) else ("flows", None)
            expected = InputSpec(kind, schema, expected.format, expected.mapping, expected.label_column)
            yield whole


def flow_features(flows: Flows) -> Features:
    windows = Windows()
    return Features.join([windows.update(flows[at : at + _CHUNK])[0] for at in range(0, len(flows), _CHUNK)])


def from_tables(tables: Sequence[Rows], classes: tuple[str, ...] | None = None) -> Examples:
    rows = Rows.join(tables)
    names = sorted(set(rows.label) - {"", BENIGN})
    if classes is None:
        if not names or BENIGN not in set(rows.label):
            raise UserError(
                "training needs rows labelled benign (or normal, or 0) and rows labelled as attacks; "
                "name the column that says so with --label-column"
            )
        if len(names) > MAX_CLASSES:
            raise UserError(f"the label column has {len(names)} values; the limit is {MAX_CLASSES} classes")
        classes = (BENIGN, *names)
    elif unknown := set(names) - set(classes):
        raise UserError(f"the model has no class {min(unknown)!r}; train a new one without --from")
    numbers = {name: number for number, name in enumerate(classes)}
    label = np.array([numbers.get(name, UNLABELLED) for name in rows.label])
    return Examples("table", classes, Features.of_rows(rows), label, np.arange(len(rows)), np.ones(len(rows), bool))


def from_flows(captures: Sequence[Flows], sites: int, seed: int) -> Examples:
    """The captures' trustworthy labelled flows, with so many simulated sites and attacks laid over them."""
    parts = [_thinned(_trusted(one), number, seed, real=True) for number, one in enumerate(captures)]
    parts += [simulated(seed, number, len(captures) + number) for number in range(sites)]
    calm = [(number, one[one.label <= 0]) for number, one in enumerate(captures) if not _has_insider(one)]
    calm = [(number, flows) for number, flows in calm if len(flows) >= 100]
    for turn in range(sites // 8 if calm else 0):
        number, flows = calm[turn % len(calm)]
        part = _thinned(simulator.overlay(flows, seed, turn), number, seed, real=False)
        part.real = part.label == 0
        parts.append(part)
    return Examples.join(parts)


def simulated(seed: int, number: int, group: int) -> Examples:
    return _thinned(simulator.site(seed, number), group, seed, real=False)


def _has_insider(flows: Flows) -> bool:
    """Whether a source of benign flows is also one of attacks, or nothing is labelled benign."""
    source = address_key("", flows.src)
    return (
        bool(np.isin(source[flows.label == 0], source[flows.label > 0]).mean() > 0.5)
        if (flows.label == 0).any()
        else True
    )


def _trusted(flows: Flows) -> Flows:
    """Drops the labels that would teach the wrong thing. The flows stay, for the windows."""
    source = address_key("", flows.src)
    infected = np.isin(source, source[(flows.label > 0) & (flows.label != FLOW_CLASSES.index("scan"))])
    doubtful = infected & (flows.label == 0) & (flows.proto == TCP)  # Labellers miss much of what a bot does.
    doubtful |= (flows.label > 0) & (flows.src_packets == 0)  # A checksum artefact.
    flows = flows[:]
    flows.label = np.where(doubtful | (flows.label == SOME_ATTACK), UNLABELLED, flows.label)
    return flows


def _thinned(flows: Flows, group: int, seed: int, real: bool) -> Examples:
    """A few flows from each stage of each host's each activity, so that a flood weighs no more than a beacon."""
    features = flow_features(flows)
    usable = flows.label != UNLABELLED
    spread = features.rows(("sweep_hosts_hour", "pair_ports_hour", "target_sources_hour", "source_hosts_hour"))
    usable &= (flows.label != FLOW_CLASSES.index("scan")) | (spread[:3].max(axis=0) >= 4) | (spread[3] >= 40)
    stage = np.log2(1 + features.rows(_PROGRESS).max(axis=0, keepdims=True))
    marks = features.rows(("udp", "unanswered", "refused", "continued", "to_group", *per_flow.PORT_GROUPS))
    host = np.where(features["target_sources_hour"] > 20, address_key("", flows.dst), address_key("", flows.src))
    kind = mix(host, flows.label.astype(np.uint64), *stage.astype(np.uint64), *marks.astype(np.uint64))
    order = np.random.default_rng([seed, group]).permutation(np.flatnonzero(usable))
    order = order[kind[order].argsort(kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    rows = np.sort(order[rank < _ALIKE * (12 if real else 1) * np.where(flows.label[order] > 0, 2, 1)])
    label = flows.label[rows].astype(np.int64)
    return Examples(
        "flows", FLOW_CLASSES, features.take(rows), label, np.full(len(rows), group), np.full(len(rows), real)
    )
