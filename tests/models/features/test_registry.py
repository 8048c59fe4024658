from pathlib import Path

import numpy as np

from edgeids_models.features import reference, registry
from edgeids_models.features.matrix import Features
from edgeids_models.features.registry import Feature, Group


def test_names_are_unique():
    assert len(registry.NAMES) == len(registry.FEATURES)


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[3] / "docs/features.md").read_text()
    assert page == reference.page(page), "run: python -m edgeids_models.features.reference docs/features.md"


def test_rows_stored_before_a_feature_existed_get_its_default(monkeypatch):
    old_names = registry.NAMES[::-1]
    stored = Features(old_names, np.arange(2 * len(old_names), dtype=np.float32).reshape(-1, 2))
    added = Feature("added", Group.WINDOW, "A later feature", default=0.25, version=99)
    monkeypatch.setattr(registry, "FEATURES", (added, *registry.FEATURES))
    monkeypatch.setattr(registry, "NAMES", ("added", *registry.NAMES))

    read = stored.with_defaults()

    assert read.names == registry.NAMES
    assert read["added"].tolist() == [0.25, 0.25]
    np.testing.assert_array_equal(read.rows(old_names), stored.values)


def test_a_table_gets_no_flow_features():
    table = Features(("tcp", "load"), np.ones((2, 3), np.float32))
    assert table.with_defaults().names == ("tcp", "load")
