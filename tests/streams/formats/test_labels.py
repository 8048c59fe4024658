"""What a flow's label names."""

import json

import numpy as np
import pytest

from edgeids_streams.formats.labels import flow_label
from edgeids_streams.formats.writer import json_lines
from edgeids_streams.records.class_names import class_numbers, label_names
from edgeids_streams.records.flows import FLOW_CLASSES, UNLABELLED
from tests.builders import ordinary, read

NAMES = {
    "benign": ["Normal", "BenignTraffic", "-   Benign   -", "flow=From-Normal-V42-Jist", "non-malicious", "0", "OK"],
    "attack": ["Abnormal", "not normal", "Non-Benign", "(empty)   Malicious   FileDownload", "Anomaly", "1"],
    "scan": ["Malicious   PartOfAHorizontalPortScan", "Recon-PingSweep", "reconnaissance"],
    "flood": ["DDoS", "DoS_Hulk"],
    "command-and-control": ["flow=From-Botnet-V42-TCP-CC1-HTTP", "Malicious C&C"],
    None: ["", "-", "-   -   -", "Unknown", "flow=Background-UDP-Established", "To_Malicious"],
}


def name_of(cell):
    return label_names(np.array([flow_label(cell)]))[0]


@pytest.mark.parametrize(("name", "cells"), NAMES.items())
def test_the_words_of_public_captures(name, cells):
    assert {cell: name_of(cell) for cell in cells} == dict.fromkeys(cells, name)


@pytest.mark.parametrize("cell", ["Data-Theft", "横向移动", "replay attack", "reconfiguration", "malicious-firmware"])
def test_any_other_label_is_a_class_of_its_own_as_spelt(cell):
    assert name_of(cell) == name_of(cell.upper()) == cell


def test_own_classes_are_written_back_and_found_in_a_model_s_order(tmp_path):
    flows = ordinary()[:4]
    flows.label = np.array([flow_label("tamper"), flow_label("mining"), 0, UNLABELLED], np.int8)
    lines = json_lines(flows)
    assert [json.loads(line).get("label") for line in lines] == ["tamper", "mining", "benign", None]
    (tmp_path / "flows.json").write_bytes(b"\n".join(lines) + b"\n")
    label = read(tmp_path / "flows.json").label
    assert class_numbers(label, (*FLOW_CLASSES, "Mining"), otherwise=9).tolist() == [9, 5, 0, UNLABELLED]
