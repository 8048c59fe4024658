"""Holds back what an operator has called benign, until a retrained model knows it: that and no more."""

from collections.abc import Callable

import numpy as np

from edgeids_agent.incidents.evidence import PROBING, SCAN, Findings
from edgeids_streams.records.hash_table import mix

MAX_BEHAVIOURS = 4096


def behaviours(found: Findings) -> np.ndarray:
    """A hash of each flow's host, kind of incident, target and port.

    A sweep's targets vary by nature, and so do a port scan's ports, so each goes without that part.
    """
    flows = found.flows
    door = flows.proto.astype(np.uint64) << np.uint64(16) | flows.dport * flows.has_ports
    scans = found.kind == SCAN
    return mix(
        found.incident,
        found.target * ~(scans & found.sweeps),
        door * ~(scans & ~found.sweeps | (found.kind == PROBING)),
    )


class Suppression(dict[int, tuple[str, str, str]]):
    """From a behaviour's hash to the label that quieted it, and the gateway and host that it is about."""

    def add(self, keys: list[int], label_id: str, gateway: str, host: str) -> None:
        self.update(dict.fromkeys(keys, (label_id, gateway, host)))
        for key in list(self)[:-MAX_BEHAVIOURS]:
            del self[key]

    def drop(self, test: Callable[[str, str, str], bool]) -> None:
        for key in [key for key, why in self.items() if test(*why)]:
            del self[key]

    def covers(self, behaviour: np.ndarray) -> np.ndarray:
        return np.isin(behaviour, np.fromiter(self, np.uint64, len(self)))
