"""No column teaches a model the answers, whatever it is called."""

import logging

import numpy as np
import pytest

from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.records.table import Rows
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.datasets.examples import from_tables
from tests.builders import read

RNG = np.random.default_rng(0)
CLASS = np.repeat([0, 1, 2], [300, 200, 100])
ROW = np.arange(len(CLASS))


def text(cells):
    return np.array(list(cells), object)


def examples(expected=None, label=("benign", "dos", "probe"), **columns):
    return from_tables([Rows({"noise": RNG.random(len(CLASS))} | columns, text(label)[CLASS], "label")], expected)


LEFT_OUT = {
    "gives the label away": [
        text(["fine", "syn", "sweep"])[CLASS],
        np.where(RNG.random(len(CLASS)) < 0.01, "fine", text(["fine", "syn", "sweep"])[CLASS]),
        (CLASS > 0) * 1.0,
        CLASS * 2.0 + RNG.integers(2, size=len(CLASS)),
        np.where(CLASS > 0, RNG.random(len(CLASS)), np.nan),
        np.where(CLASS > 0, RNG.integers(1, 90, len(CLASS)), 0.0),
    ],
    "numbers the rows": [
        ROW * 1.0,
        ROW % 100 * 1.0,
        RNG.random(len(CLASS)).cumsum(),
        np.concatenate([RNG.permutation(1000)[:300], 5000.0 + RNG.permutation(1000)[:300]]),
    ],
    "names the rows": [text(f"c{number:x}" for number in RNG.integers(10**9, size=len(CLASS)))],
    "holds addresses": [text(f"10.0.0.{row % 9}" for row in ROW), text(f"fe80::{row % 9}" for row in ROW)],
    "holds times": [text(f"2026-01-0{1 + row % 3}" for row in ROW), 1.79e12 + RNG.integers(9, size=len(CLASS)) * 1e6],
}


@pytest.mark.parametrize(("reason", "column"), [(reason, case) for reason in LEFT_OUT for case in LEFT_OUT[reason]])
def test_a_column_is_left_out_for_its_contents(reason, column):
    found = examples(harmless_name=column)
    assert found.source.left_out == {"harmless_name": reason}
    assert (found.features.names, found.features.categoricals) == (("noise",), {})


def test_a_label_that_is_spread_over_columns_is_left_out():
    assert list(examples(a=(CLASS == 1) * 1.0, b=(CLASS == 2) * 1.0).source.left_out) == ["a", "b"]


def test_measurements_stay_however_good_and_a_decisive_one_is_named(caplog):
    found = examples(
        rate=np.rint(RNG.normal(15 + 200 * CLASS, 4)),
        sequence=RNG.integers(2**32, size=len(CLASS)) * 1.0,
        one_class_flag=(CLASS == 2) * 1.0,
        proto=text(["tcp", "udp", "icmp"])[np.where(CLASS == 2, 2, RNG.integers(2, size=len(CLASS)))],
    )
    assert found.source.left_out == {}
    assert [record.args for record in caplog.records if record.levelno == logging.WARNING] == [("rate",)]


def test_the_user_keeps_a_column_and_is_told_what_is_what(caplog):
    with caplog.at_level(logging.INFO, "edgeids"):
        examples(InputSpec(keep_columns=["Flag"]), flag=(CLASS > 0) * 1.0, seq=ROW * 1.0)
    assert caplog.messages == [
        "label: label ('benign' 300, 'dos' 200, 'probe' 100)",
        "inputs: noise, flag",
        "left out: seq (numbers the rows)",
    ]


def test_with_no_benign_row_the_values_and_the_option_are_named():
    with pytest.raises(UserError, match=r"holds 'OK', 'dos', 'probe'; name the benign value with --benign-label"):
        examples(label=("OK", "dos", "probe"))


def test_numbered_classes_keep_their_numbers():
    assert examples(label=("benign", "attack", "2")).classes == ("benign", "1", "2")


@pytest.mark.parametrize(
    "path", ["nsl-kdd/KDDTrain+_20Percent.txt.gz", "unsw-nb15/test.csv.gz", "cicids2017/test.csv.gz"]
)
def test_the_public_sets_lose_no_measurement(path, data):
    rows = read(data / path)
    assert from_tables([rows]).source.left_out == rows.left_out
