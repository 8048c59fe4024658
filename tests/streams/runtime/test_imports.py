import importlib
import sys

import pytest

from edgeids_streams.runtime.imports import without_module


def test_a_module_is_missing_only_meanwhile(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with without_module("colorsys"), pytest.raises(ImportError):
        importlib.import_module("colorsys")
    loaded = importlib.import_module("colorsys")
    with without_module("colorsys"):
        assert importlib.import_module("colorsys") is loaded
