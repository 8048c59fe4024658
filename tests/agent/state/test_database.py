import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from edgeids_agent.state import database
from edgeids_agent.state.database import Store
from edgeids_streams.runtime.problems import Problems
from tests.services.processes import lacking, run


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder, check=False).returncode:
        lacking("mounting a small disk needs root")
    yield folder
    run("umount", "--lazy", folder)


def spool(store, payload):
    store.write("INSERT INTO spool VALUES (NULL, 'broker', 0, 'alerts', 'gw', ?)", payload)
    store.commit()


def spooled(store):
    return [payload for (payload,) in store.read("SELECT payload FROM spool ORDER BY id")]


def stored_earlier(folder):
    store = Store(folder / "agent.db", Problems())
    store.set_note("quieting", "kept")
    spool(store, b"old")
    return store


def assert_both_are_on_the_disk(folder):
    with closing(Store(folder / "agent.db", Problems())) as store:
        assert store.durable
        assert spooled(store) == [b"old", b"new"]
        assert store.note("quieting", str, "") == "kept"


@pytest.mark.parametrize("last_run", ["stopped", "killed", "of format 1"])
def test_a_start_on_a_full_disk_has_the_stored_state_and_keeps_it(disk, tmp_path, last_run):
    with closing(stored_earlier(tmp_path)) as earlier:
        if last_run == "of format 1":
            for (table,) in earlier.read("SELECT name FROM sqlite_master WHERE type = 'table'"):
                if table not in ("spool", "cases", "labels", "notes", "sqlite_sequence"):
                    earlier.write(f"DROP TABLE {table}")
            earlier.write("PRAGMA user_version = 1")
        if last_run == "killed":
            for name in ("agent.db", "agent.db-wal"):
                shutil.copy(tmp_path / name, disk)
    if last_run != "killed":
        shutil.copy(tmp_path / "agent.db", disk)
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(2 << 20))
    with closing(Store(disk / "agent.db", Problems())) as store:
        assert not store.durable
        assert store.note("quieting", str, "") == "kept"
        spool(store, b"new")
        (disk / "filler").unlink()
    assert_both_are_on_the_disk(disk)


def test_a_file_that_could_not_even_be_read_is_merged_with_and_not_replaced(tmp_path, monkeypatch):
    stored_earlier(tmp_path).close()
    connect = sqlite3.connect

    def failing_disk(path, **options):
        if path != ":memory:":
            raise OSError("Input/output error")
        return connect(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", failing_disk)
        store = Store(tmp_path / "agent.db", Problems())
        store.set_note("quieting", "")
        spool(store, b"new")
    monkeypatch.setattr(database, "RETRY_SECONDS", 0)
    store.commit()
    assert store.durable
    store.close()
    assert_both_are_on_the_disk(tmp_path)


@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_can_read_it_whatever_the_folder_and_the_umask(tmp_path, exists):
    umask = os.umask(0)
    try:
        if exists:
            sqlite3.connect(tmp_path / "agent.db").close()
        with closing(stored_earlier(tmp_path)):
            assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600] * 3
    finally:
        os.umask(umask)
