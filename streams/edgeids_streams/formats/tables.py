"""Tables whose rows already are features: NSL-KDD, UNSW-NB15, CICFlowMeter and any other."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from edgeids_streams.formats.errors import OtherContent
from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Cells
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError

MAX_COLUMNS = 1000
_MIN_FILLED_ONE_IN = 10  # A row with only one cell in so many filled is a total or a note, and no record.

NSL_KDD = """duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins
logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files
num_outbound_cmds is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate
same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate
dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate label difficulty""".split()

NSL_KDD_FEATURES = NSL_KDD[:-2]

_KDD_GROUPS = {
    "probe": "ipsweep nmap portsweep satan saint mscan",
    "dos": "back land neptune pod smurf teardrop apache2 mailbomb udpstorm processtable",
    "u2r": "perl rootkit loadmodule buffer_overflow httptunnel ps sqlattack xterm",
    "r2l": "ftp_write guess_passwd multihop phf imap spy warezclient warezmaster named xsnoop xlock "
    "sendmail worm snmpgetattack snmpguess",
}
_KDD_CLASSES = {attack: group for group, attacks in _KDD_GROUPS.items() for attack in attacks.split()}

# The most telling first: the first that a table has is its label, and none is ever a feature.
_LABEL_COLUMNS = ("attack_cat", "attack_type", "attack", "class", "label", "category", "target")
_NO_FEATURE = re.compile(
    r"(|unnamed.*|index|no|row|(flow_|row_|record_|session_|device_|u|uu)?id|difficulty(_level)?|level|"
    r"(detailed|sub|binary|attack)_?(label|category|cat|name)|is_(attack|malicious)|"
    r"ts|[sl]time|(start_|end_)?(time_?stamp|date|date_?time)|(start|end)_time|time|"
    r"(ipv[46]_|l4_)?(s|d|ds|src|dst|source|dest|destination)_?(ip|ip_addr(ess)?|addr(ess)?|mac|port))"
)


def class_name(label: str, kdd: bool = False) -> str:
    label = re.sub(r"[^ -~]+", "-", label).lower()  # CICFlowMeter's files spell one dash three ways.
    if label in ("normal", "normal.", BENIGN, "0", "0.0", "false"):
        return BENIGN
    if label in ("1", "1.0", "true"):
        return "attack"
    if kdd:
        return _KDD_CLASSES.get(label.rstrip("."), label)
    return "" if label in values.EMPTY else label


def _is_categorical(cells: Sequence[object], decimal: str) -> bool:
    numbers = 0
    strings = 0
    for cell in map(values.text, cells[:2000]):
        try:
            numbers += not np.isnan(values.number(cell, decimal))
        except ValueError:
            strings += 1
    return strings > numbers


def not_flows(headings: list[str], rows: list[list[str]]) -> OtherContent:
    """The error for a text with these columns, when the model takes flows."""
    names = set(map(values.name, headings))
    cells = [cell for row in rows for cell in row]
    labelled = not names.isdisjoint(_LABEL_COLUMNS) or names.issuperset(NSL_KDD_FEATURES)
    has_addresses = any(re.fullmatch(r"(\d{1,3}\.){3}\d{1,3}", cell) for cell in cells)
    mostly_numbers = bool(cells) and not _is_categorical(cells, ".")
    if (labelled and not has_addresses) or (mostly_numbers and (labelled or not has_addresses)):
        return OtherContent(
            "it is a table, and the model takes flows: give --model a bundle that was trained on such tables, "
            "or describe the flow columns in a [mapping]"
        )
    shown = ", ".join(repr(heading[:30]) for heading in headings[:4])
    return OtherContent(f"its columns ({shown}, ...) are in no known format; describe them in a [mapping]")


class Table:
    """Reads the columns in `schema`. With none, it takes every feature, typed by the first rows."""

    def __init__(self, headings: list[str], schema: Mapping[str, bool] | None, label_column: str | None):
        if len(headings) > MAX_COLUMNS:
            raise UserError(f"it has {len(headings)} columns; the limit is {MAX_COLUMNS}")
        self._fields = {values.name(heading): heading for heading in reversed(headings)}
        self._order = list(dict.fromkeys(map(values.name, headings)))
        self._kdd = set(NSL_KDD_FEATURES) <= set(self._fields)
        if label_column and values.name(label_column) not in self._fields:
            raise UserError(f"it has no column {label_column!r} for --label-column")
        candidates = [values.name(label_column)] if label_column else _LABEL_COLUMNS
        self._label = next((name for name in candidates if name in self._fields), None)
        self._schema = schema
        absent = [name for name in schema or () if name not in self._fields]
        if absent:
            raise UserError(
                f"it lacks {len(absent)} of the columns that the model takes, such as {absent[0]!r}; "
                "give --model a bundle that was trained on this kind of table"
            )

    def rows(self, cells: Cells) -> Rows:
        schema = self._schema or {
            name: _is_categorical(cells.raw(self._fields[name]), cells.decimal)
            for name in self._order
            if name not in (self._label, *_LABEL_COLUMNS) and not _NO_FEATURE.fullmatch(name)
        }
        if len(cells):
            self._schema = schema
        columns = {
            name: cells.words(self._fields[name], _category) if categorical else cells.numbers(self._fields[name])
            for name, categorical in schema.items()
        }
        if len(columns) >= _MIN_FILLED_ONE_IN:
            filled = sum(column != "" if column.dtype == object else ~np.isnan(column) for column in columns.values())
            cells.refuse(
                self._fields[next(iter(columns))],
                np.asarray(filled * _MIN_FILLED_ONE_IN <= len(columns)),
                "is in a nearly empty row",
            )
        if self._label:
            label = cells.words(self._fields[self._label], lambda cell: class_name(cell, self._kdd))
        else:
            label = np.full(len(cells), "", object)
        return Rows(columns, label)[cells.sound()]


def _category(cell: str) -> str:
    return "" if cell.lower() in values.EMPTY else cell.lower()
