"""Tables whose rows already are features: NSL-KDD, UNSW-NB15, CICFlowMeter and any other."""

import re
from collections.abc import Sequence

import numpy as np

from edgeids_streams.formats.column_names import LABEL_COLUMNS, reason_to_leave_out, usual_labels
from edgeids_streams.formats.errors import OtherContent
from edgeids_streams.formats.labels import RowLabels
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.parsing import values
from edgeids_streams.parsing.cells import Cells
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError

MAX_COLUMNS = 1000
TYPED_ROWS = 2000  # That decide whether a column is numbers or text.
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

_SCALED_NUMBER = re.compile(r"([\d.,]+) ?([kKMGT])")
_MULTIPLES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def number(cell: str, decimal: str = ".") -> float:
    """nfdump, and so the tables made with it, shortens large numbers to `2.1 M`."""
    if scaled := _SCALED_NUMBER.fullmatch(cell):
        return values.number(scaled[1], decimal) * _MULTIPLES[scaled[2].upper()]
    return values.number(cell, decimal)


def is_categorical(cells: Sequence[object], decimal: str = ".") -> bool:
    numbers = 0
    strings = 0
    for cell in map(values.text, cells[:TYPED_ROWS]):
        try:
            numbers += not np.isnan(number(cell, decimal))
        except ValueError:
            strings += 1
    return strings > numbers


def not_flows(headings: list[str], rows: list[list[str]]) -> OtherContent:
    """The error for a text with these columns, when the model takes flows."""
    names = set(map(values.name, headings))
    cells = [cell for row in rows for cell in row]
    labelled = not names.isdisjoint(LABEL_COLUMNS) or names.issuperset(NSL_KDD_FEATURES)
    has_addresses = any(re.fullmatch(r"(\d{1,3}\.){3}\d{1,3}", cell) for cell in cells)
    mostly_numbers = bool(cells) and not is_categorical(cells, ".")
    if (labelled and not has_addresses) or (mostly_numbers and (labelled or not has_addresses)):
        return OtherContent(
            "it is a table, and the model takes flows: give --model a bundle that was trained on such tables, "
            "or describe the flow columns in a [mapping]"
        )
    shown = ", ".join(repr(heading[:30]) for heading in headings[:4])
    return OtherContent(f"its columns ({shown}, ...) are in no known format; describe them in a [mapping]")


def choose_columns(names: Sequence[str], expected: InputSpec) -> tuple[list[str], dict[str, str]]:
    """The columns that may hold a row's label, best first, and those left out by name or by the user, with why."""
    chosen = {
        "--label-column": [expected.label_column] if expected.label_column else [],
        "--keep-column": expected.keep_columns,
        "--drop-column": expected.drop_columns,
    }
    for option, headings in chosen.items():
        if absent := [heading for heading in headings if values.name(heading) not in names]:
            raise UserError(f"it has no column {absent[0]!r} for {option}")
    label, keep, drop = (list(map(values.name, headings)) for headings in chosen.values())
    if both := set(keep) & {*label, *drop}:
        raise UserError(f"the column {min(both)!r} cannot be an input and also be the label or be left out")
    usual = [name for name in usual_labels(names) if name not in (*keep, *drop, *(expected.schema or ()))]
    trained_on = expected.model_label_column
    if not label and trained_on and trained_on in names:
        label = usual[usual.index(trained_on) :] if trained_on in usual else [trained_on]
    label = label or usual
    reasons = {name: "--drop-column" if name in drop else reason_to_leave_out(name) for name in names}
    return label, {name: why for name, why in reasons.items() if why and name not in (*keep, *label[:1])}


class Table:
    """Reads the columns in the expected schema. With none, it takes every feature, typed by the first rows."""

    def __init__(self, headings: list[str], expected: InputSpec):
        if len(headings) > MAX_COLUMNS:
            raise UserError(f"it has {len(headings)} columns; the limit is {MAX_COLUMNS}")
        self._fields = {values.name(heading): heading for heading in reversed(headings)}
        self._order = list(dict.fromkeys(map(values.name, headings)))
        self._kdd = set(NSL_KDD_FEATURES) <= set(self._fields)
        self._label_columns, self._left_out = choose_columns(self._order, expected)
        self._labels = RowLabels(expected.benign_labels, expected.model_classes)
        self._schema = expected.schema
        absent = [name for name in self._schema or () if name not in self._fields]
        if absent:
            raise UserError(
                f"it lacks {len(absent)} of the columns that the model takes, such as {absent[0]!r}; "
                "give --model a bundle that was trained on this kind of table"
            )

    def rows(self, cells: Cells) -> Rows:
        schema = self._schema or {
            name: is_categorical(cells.raw(self._fields[name]), cells.decimal)
            for name in self._order
            if name not in self._label_columns and name not in self._left_out
        }
        if len(cells):
            self._schema = schema
        columns = {
            name: cells.words(self._fields[name], category) if is_text else cells.numbers(self._fields[name], number)
            for name, is_text in schema.items()
        }
        if len(columns) >= _MIN_FILLED_ONE_IN:
            filled = sum(column != "" if column.dtype == object else ~np.isnan(column) for column in columns.values())
            cells.refuse(
                self._fields[next(iter(columns))],
                np.asarray(filled * _MIN_FILLED_ONE_IN <= len(columns)),
                "is in a nearly empty row",
            )
        label_column = next(iter(self._label_columns), "")
        return Rows(columns, self._label(cells), label_column, self._left_out)[cells.sound()]

    def _label(self, cells: Cells) -> np.ndarray:
        """A column of attack types is often empty for benign rows, and then the next label column says so."""
        label = np.full(len(cells), "", object)
        for name in self._label_columns:
            if (empty := label == "").any():
                label[empty] = cells.words(self._fields[name], self._class_name)[empty]
        return label

    def _class_name(self, cell: str) -> str:
        return self._labels.name(_KDD_CLASSES.get(cell.lower().rstrip("."), cell) if self._kdd else cell)


def category(cell: str) -> str:
    return "" if cell.lower() in values.EMPTY else cell.lower()
