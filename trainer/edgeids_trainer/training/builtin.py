"""Rebuilds the built-in bundle and its kit: python -m edgeids_trainer.training.builtin FOLDER

FOLDER holds `attacks/` with labelled captures, and `benign/` with captures that need no labels.
"""

import logging
import sys
from pathlib import Path

from edgeids_streams.formats.recognition import InputSpec
from edgeids_streams.records.flows import Flows
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import examples
from edgeids_trainer.datasets.flow_examples import from_flows
from edgeids_trainer.options import SITES, Options
from edgeids_trainer.training import kit


def captures(folder: Path) -> dict[Path, Flows]:
    found = {}
    for path in sorted(path for part in ("attacks", "benign") for path in (folder / part).rglob("*.gz")):
        (flows,) = examples.read_whole([str(path)], InputSpec("flows"), Problems())
        assert isinstance(flows, Flows)
        if path.is_relative_to(folder / "benign"):
            flows.label = flows.label * 0
        found[path] = flows
    return found


def main(folder: str) -> None:
    from edgeids_trainer.training.train import train

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    real = list(captures(Path(folder)).values())
    if not real:
        sys.exit(f"there are no captures in {folder}/attacks or {folder}/benign")
    kit.save("builtin", *train(from_flows(real, SITES, seed=0), Options()))


if __name__ == "__main__":
    main(*sys.argv[1:])
