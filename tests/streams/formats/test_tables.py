"""A table's labels, and the columns that its headings rule out."""

import pytest

from edgeids_streams.runtime.errors import UserError
from tests.builders import read


@pytest.fixture
def rows(tmp_path):
    def read_text(text, **expected):
        (tmp_path / "rows.csv").write_text(text)
        return read(tmp_path / "rows.csv", **expected)

    return read_text


def labelled(*labels):
    return "size,rate,label\n" + "".join(f"5,6,{label}\n" for label in labels)


def test_class_names_keep_their_spelling_in_any_script(rows):
    found = rows(labelled("扫描", "洪水", "Déni", "DÉNI", "Abnormal", "BenignTraffic", "---"))
    assert found.label.tolist() == ["扫描", "洪水", "Déni", "Déni", "Abnormal", "benign", ""]


def test_a_model_s_spelling_wins_so_that_a_bundle_with_lower_case_classes_still_matches(rows):
    found = rows(labelled("DoS", "Web Attack \u2013 XSS"), model_classes=("benign", "dos", "web attack - xss"))
    assert found.label.tolist() == ["dos", "web attack - xss"]


def test_the_user_names_the_benign_value(rows):
    assert rows(labelled("ok", "recon"), benign_labels=["OK"]).label.tolist() == ["benign", "recon"]
    assert rows(labelled("1.0", "0"), benign_labels=["1"]).label.tolist() == ["benign", "0"]


def test_an_empty_attack_type_falls_back_to_the_plain_label(rows):
    found = rows("size,rate,attack_cat,label\n1,2,,0\n1,2,Worms,1\n1,2,-,1\n")
    assert found.label.tolist() == ["benign", "Worms", "attack"]


def test_headings_are_known_however_they_are_punctuated_and_scaled_numbers_are_read(rows):
    found = rows("Date first seen,Src Pt,Bytes,src_ip_bytes,attackType,class\n2026-01-01,80,   2.1 M,9,---,normal\n")
    assert {name: column.tolist() for name, column in found.columns.items()} == {"bytes": [2.1e6], "src_ip_bytes": [9]}
    assert list(found.left_out) == ["date_first_seen", "src_pt", "class"]
    assert (found.label_column, found.label.tolist()) == ("attacktype", ["benign"])


def test_a_model_s_label_column_is_used_where_the_table_has_it(rows):
    assert rows("size,label,type\n1,1,ddos\n", model_label_column="type").label.tolist() == ["ddos"]
    assert rows("size,label,attack_cat\n1,1,DoS\n", model_label_column="label").label.tolist() == ["attack"]
    assert rows("size,label\n1,ddos\n", model_label_column="type").label.tolist() == ["ddos"]


def test_the_user_overrides_the_headings(rows):
    text = "Dst Port,size,category,verdict\n80,5,web,normal\n"
    found = rows(text, label_column="verdict", keep_columns=["Dst Port", "category"], drop_columns=["size"])
    assert (list(found.columns), found.label_column) == (["dst_port", "category"], "verdict")
    with pytest.raises(UserError, match="no column 'sise' for --drop-column"):
        rows(text, drop_columns=["sise"])
    with pytest.raises(UserError, match="cannot be an input and also be the label"):
        rows(text, label_column="verdict", keep_columns=["verdict"])
