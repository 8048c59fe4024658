import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.key_values import KEY_VALUE_SCHEMA, KeyValues
from edgeids_streams.runtime.storage import open_database

FIRST = "CREATE TABLE hosts (name TEXT)"
SECOND = "CREATE TABLE hosts (name TEXT, length INTEGER)"
ADD_COLUMN = "ALTER TABLE hosts ADD COLUMN length INTEGER; -- Filled in by the next step; see below."


def fill_lengths(database):
    for (name,) in database.execute("SELECT name FROM hosts").fetchall():
        database.execute("UPDATE hosts SET length = ? WHERE name = ?", (len(name), name))


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        return version, database.execute("SELECT * FROM hosts").fetchall()


@pytest.fixture
def path(tmp_path):
    """A format 1 database that is still open, so its row is only in the write-ahead log."""
    with closing(open_database(tmp_path / "hosts.db", FIRST, 1)) as database:
        with database:
            database.execute("INSERT INTO hosts VALUES ('camera')")
        yield tmp_path / "hosts.db"


def test_sql_and_python_steps_run_in_order_and_the_copy_is_then_removed(path):
    trigger = "CREATE TRIGGER t AFTER DELETE ON hosts BEGIN SELECT ';'; END; UPDATE hosts SET length = length + 1"
    open_database(path, SECOND, 3, {2: [ADD_COLUMN, fill_lengths], 3: [trigger]}).close()
    assert contents(path) == (3, [("camera", 7)])
    assert not list(path.parent.glob("*format*"))


def test_a_new_file_gets_the_schema_and_no_migration(tmp_path):
    open_database(tmp_path / "new.db", SECOND, 2, {2: ["not SQL"]}).close()
    assert contents(tmp_path / "new.db") == (2, [])


@pytest.mark.parametrize(
    "step", ["DROP TABLE missing", "SELECT 'unfinished", "COMMIT", lambda database: database.executescript("")]
)
def test_a_step_that_fails_or_commits_changes_nothing_and_leaves_a_copy(path, step):
    with pytest.raises(sqlite3.DatabaseError):
        open_database(path, SECOND, 2, {2: [ADD_COLUMN, fill_lengths, step]})
    assert contents(path) == (1, [("camera",)])
    assert contents(path.with_name("hosts.db.format-1")) == (1, [("camera",)])


def test_a_format_with_no_migration_is_refused(path):
    with pytest.raises(UserError, match="cannot migrate it to 2"):
        open_database(path, SECOND, 2)


def test_a_later_format_is_refused(path):
    open_database(path, SECOND, 2, {2: [ADD_COLUMN]}).close()
    with pytest.raises(UserError, match="upgrade edgeids"):
        open_database(path, FIRST, 1)


def test_of_several_that_open_an_old_file_together_one_migrates_it(path):
    def migrate(_):
        open_database(path, SECOND, 2, {2: [ADD_COLUMN, "INSERT INTO hosts VALUES ('once', 4)"]}).close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, range(4)))
    assert contents(path) == (2, [("camera", None), ("once", 4)])


def test_key_values_come_back_typed():
    database = open_database(":memory:", KEY_VALUE_SCHEMA, 1)

    def run(statement, *values):
        return database.execute(statement, values).fetchall()

    table = KeyValues(run, run)
    table.set("ports", {22: "ssh"})
    assert table.get("ports", dict[int, str], {}) == {22: "ssh"}
    assert table.get("missing", int, 7) == 7
