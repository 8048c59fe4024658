"""The examples in docs/python.md."""

import doctest

from tests.builders import SCANNER, csv_text, json_text, ordinary, sweep, table, together, zeek_records
from tests.services.processes import ROOT


def test_the_examples_give_what_the_page_shows(tmp_path, monkeypatch):
    records = zeek_records(together(sweep(), ordinary()))
    labelled = [record | {"label": "scan" if record["id.orig_h"] == SCANNER else "benign"} for record in records]
    (tmp_path / "conn.log").write_text(json_text(labelled))
    (tmp_path / "train.csv").write_text(csv_text(table()))
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert result.attempted > 20
    assert result.failed == 0
