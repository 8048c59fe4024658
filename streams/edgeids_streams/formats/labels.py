"""The class that a flow's label names, in the words of the public captures or in ours."""

import re

from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES, SOME_ATTACK, UNLABELLED

_MALICIOUS = r"(?<!from_)(?<!to_)malicious|botnet|attack"
_CLASS_PATTERNS = {
    BENIGN: r"\bbenign|normal",
    "scan": r"scan|probe|recon|okiru|external-attack",
    "flood": r"flood|dos\b",
    "brute-force": r"brute|patator",
    "command-and-control": r"c&c|\bcc\d*\b|\bc2\b|command.and.control",
}


def flow_label(cell: str) -> int:
    cell = cell.lower()
    malicious = re.search(_MALICIOUS, cell)
    for flow_class, pattern in _CLASS_PATTERNS.items():
        if re.search(pattern, cell) and not (malicious and flow_class == BENIGN):
            return FLOW_CLASSES.index(flow_class)
    return SOME_ATTACK if malicious else UNLABELLED
