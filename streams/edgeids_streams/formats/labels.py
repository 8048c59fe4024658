"""The class that a label names, in the words of the public data sets, in ours, or in the user's own."""

import re
from collections.abc import Sequence

from edgeids_streams.parsing.values import EMPTY
from edgeids_streams.records.class_names import ATTACK, MAX_NAME_LENGTH, class_key, own_label
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES, SOME_ATTACK, UNLABELLED

_MAX_SPELLINGS = 1000
_NO = ("0", "false")
_YES = ("1", "true")
_NEGATED = r"(?<![a-z])(?:not?|non)[ _-]?"
_BENIGN_ROW = re.compile(rf"(benign|normal)([ _-]?(traffic|flows?|data))?\.?|{_NEGATED}(malicious|attack)")

_NEGATED_BENIGN = re.compile(rf"{_NEGATED}(benign|normal)")
_BENIGN_FLOW = re.compile(r"(?<![a-z])(benign|normal(?!i))|^(legit(imate)?|good|ok|clean|harmless|safe)$")
_UNKNOWN_FLOW = re.compile(r"background|unknown|unlabell?ed|(from|to)_malicious")
# An attack with no class. The public captures follow these words with the malware's name.
_MALICIOUS = re.compile(
    r"(?<!from_)(?<!to_)(?<![a-z])malicious(?![_-])|botnet|^(attack(s|er)?|abnormal|anomal(y|ous)|intrusion|bad)$"
)
_CLASS_PATTERNS = {
    "scan": r"scan|probe|recon(naissance)?(?![a-z])|okiru|external-attack",
    "flood": r"flood|(?<![a-z])(d|dr)?dos(?![a-z])",
    "brute-force": r"brute|patator",
    "command-and-control": r"c&c|\bcc\d*\b|\bc2\b|command.and.control",
}


def is_blank(key: str) -> bool:
    return key in EMPTY or not key.strip("-")


def flow_label(cell: str) -> int:
    key = class_key(cell)
    if key in _NO or _BENIGN_ROW.fullmatch(key):
        return FLOW_CLASSES.index(BENIGN)
    malicious = key in _YES or _MALICIOUS.search(key) or _NEGATED_BENIGN.search(key)
    if not malicious and ATTACK not in key and _BENIGN_FLOW.search(key):
        return FLOW_CLASSES.index(BENIGN)
    label = detail_label(key)
    if malicious or label != SOME_ATTACK:
        return label
    if all(map(is_blank, key.split())) or _UNKNOWN_FLOW.search(key):
        return UNLABELLED
    return own_label(cell)


def detail_label(cell: str) -> int:
    """The class in the words that describe a malicious flow. Other words there name malware, and make no class."""
    found = (name for name, pattern in _CLASS_PATTERNS.items() if re.search(pattern, cell.lower()))
    return next(map(FLOW_CLASSES.index, found), SOME_ATTACK)


class RowLabels:
    """Names the class of a table's row. A name keeps the model's spelling if it has one, or else the first seen."""

    def __init__(self, benign: Sequence[str] = (), classes: Sequence[str] = ()) -> None:
        self._spellings = {class_key(name): name for name in classes}
        if not benign:  # Once the user has named the benign value, 0 and 1 mean nothing by themselves.
            self._spellings = dict.fromkeys(_NO, BENIGN) | dict.fromkeys(_YES, ATTACK) | self._spellings
        self._spellings |= {class_key(value): BENIGN for value in benign}

    def name(self, cell: str) -> str:
        """It is empty for a row with no label."""
        cell = cell[:MAX_NAME_LENGTH]
        key = class_key(cell)
        if key in self._spellings:
            return self._spellings[key]
        if _BENIGN_ROW.fullmatch(key):
            return BENIGN
        if is_blank(key):
            return ""
        if len(self._spellings) < _MAX_SPELLINGS:
            self._spellings[key] = cell.replace("\ufffd", "-")
        return self._spellings.get(key, cell)
