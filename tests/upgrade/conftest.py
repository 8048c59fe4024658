import json
import tarfile
from types import SimpleNamespace

import pytest

from tests.upgrade.release import FIXTURES, release_environment


@pytest.fixture
def stored(tmp_path):
    """What release 0.1.0 left on the disk, where the `agent` and `trainer` fixtures look for their state."""
    with tarfile.open(FIXTURES) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "agent").rename(tmp_path / "gw")
    return SimpleNamespace(folder=tmp_path, **json.loads((tmp_path / "facts.json").read_text()))


@pytest.fixture(scope="session")
def old_release(tmp_path_factory):
    return release_environment(tmp_path_factory.mktemp("release"))
