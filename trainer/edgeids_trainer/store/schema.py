"""The tables of trainer.db, and the steps that bring an older file up to date."""

import re
import sqlite3
from contextlib import suppress

from edgeids_agent.state.database import SPOOL_SCHEMA
from edgeids_models.signing import unverified_payload
from edgeids_streams.protocol import eve
from edgeids_streams.runtime.key_values import KEY_VALUE_SCHEMA
from edgeids_streams.runtime.storage import Migrations
from edgeids_trainer.store.address_search import alert_columns

FORMAT = 2

# A new file gets the first format's tables and then every later change, so that it is the same as a migrated one.
_FORMAT_1 = f"""
{KEY_VALUE_SCHEMA};
CREATE TABLE agents (name TEXT PRIMARY KEY, seen REAL, status BLOB);
CREATE TABLE samples (
    digest BLOB UNIQUE, agent TEXT, received REAL, reason TEXT, label TEXT, shape BLOB, vector BLOB, words BLOB
);
CREATE INDEX samples_by_agent ON samples (agent);
CREATE TABLE shapes (digest BLOB PRIMARY KEY, names BLOB);
CREATE TABLE labels (
    id TEXT PRIMARY KEY, agent TEXT, alert_id TEXT, host TEXT, label TEXT, issued REAL, state TEXT, note TEXT,
    sent REAL, alone INTEGER DEFAULT 0, used_in INTEGER, row_count INTEGER DEFAULT 0, message BLOB, rows BLOB
);
CREATE INDEX labels_by_state ON labels (state);
CREATE INDEX labels_by_alert ON labels (alert_id);
CREATE TABLE models (
    version INTEGER UNIQUE, created REAL, cause TEXT, recipe TEXT, base INTEGER, refusal TEXT, data BLOB,
    figures BLOB, sent REAL, bundle BLOB, kit BLOB
);
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, agent TEXT, gateway TEXT, class TEXT, host TEXT, severity INTEGER, state TEXT,
    revision INTEGER, received REAL, seen REAL, flows INTEGER, reason TEXT,
    acknowledged INTEGER DEFAULT 0, snoozed_until REAL DEFAULT 0, verdict TEXT
);
CREATE INDEX incidents_by_time ON incidents (received);
CREATE INDEX incidents_by_host ON incidents (host);
CREATE TABLE alerts (id TEXT PRIMARY KEY, body BLOB);
CREATE TRIGGER forget_alert AFTER DELETE ON incidents BEGIN DELETE FROM alerts WHERE id = old.id; END;
CREATE TABLE snoozes (gateway TEXT, host TEXT, class TEXT, until REAL, PRIMARY KEY (gateway, host, class));
"""

_FORMAT_2 = f"""
{SPOOL_SCHEMA};
CREATE TABLE journals (id TEXT PRIMARY KEY, received REAL, progress BLOB);
ALTER TABLE incidents ADD peak_severity INTEGER;
ALTER TABLE agents ADD instances BLOB;
ALTER TABLE agents ADD duplicate_seen REAL DEFAULT 0;
ALTER TABLE samples ADD model TEXT DEFAULT '';
ALTER TABLE labels RENAME alone TO narrow;
ALTER TABLE labels RENAME message TO request;
ALTER TABLE labels ADD withdrawn TEXT;
ALTER TABLE labels ADD everywhere INTEGER DEFAULT 0;
ALTER TABLE labels ADD reach TEXT;
ALTER TABLE labels ADD scopes BLOB;
ALTER TABLE labels ADD ordinary BLOB;
ALTER TABLE models ADD stage TEXT;
ALTER TABLE models ADD parent INTEGER;
ALTER TABLE models ADD trial BLOB;
CREATE INDEX models_by_stage ON models (stage, version);
CREATE INDEX labels_to_learn ON labels (state, withdrawn, id, label, row_count, used_in, narrow);
CREATE TABLE model_labels (
    version INTEGER, label_id TEXT, role TEXT, share_right REAL, PRIMARY KEY (version, label_id)
) WITHOUT ROWID;
CREATE TABLE commands (
    id TEXT PRIMARY KEY, agent TEXT, kind TEXT, issued REAL, payload BLOB, sent REAL, tries INTEGER DEFAULT 0,
    answer BLOB
);
CREATE INDEX commands_by_agent ON commands (agent);
CREATE TABLE responders (name TEXT, kind TEXT, seen REAL, report BLOB, PRIMARY KEY (name, kind));
CREATE INDEX labels_by_host ON labels (agent, host, label, alert_id, state, withdrawn);
ALTER TABLE incidents ADD started REAL;
ALTER TABLE incidents ADD addresses TEXT DEFAULT '';
ALTER TABLE incidents ADD mac TEXT DEFAULT '';
ALTER TABLE incidents ADD device TEXT DEFAULT '';
ALTER TABLE incidents ADD domain TEXT DEFAULT '';
ALTER TABLE incidents ADD acknowledged_as BLOB;
ALTER TABLE incidents ADD returned TEXT;
DROP INDEX incidents_by_host;
CREATE INDEX incidents_by_host ON incidents (host, gateway);
CREATE INDEX incidents_by_mac ON incidents (mac) WHERE mac != '';
CREATE INDEX incidents_by_class ON incidents (class);
CREATE INDEX incidents_by_traffic ON incidents (seen);
-- In the order of the list of incidents, and with all that its filters read.
CREATE INDEX incidents_to_list ON incidents (
    iif(state IN ('open', 'update'), severity, 9), seen DESC, id, severity, state, verdict, acknowledged,
    snoozed_until, class, gateway, agent, addresses, host, mac, device, domain
);
CREATE TABLE forgotten_agents (name TEXT PRIMARY KEY, status_time REAL);
CREATE TABLE sessions (digest TEXT PRIMARY KEY, expires REAL, message BLOB);
CREATE TABLE devices (
    gateway TEXT, id TEXT, agent TEXT, state TEXT, changes INTEGER, silent INTEGER, first_seen REAL, last_seen REAL,
    label TEXT, vendor TEXT, mac TEXT, addresses TEXT, address_index TEXT, words TEXT, received REAL, site TEXT,
    locked INTEGER, PRIMARY KEY (gateway, id)
);
CREATE INDEX devices_by_agent ON devices (agent);
CREATE TABLE device_summaries (gateway TEXT, id TEXT, summary BLOB, PRIMARY KEY (gateway, id));
CREATE TRIGGER forget_summary AFTER DELETE ON devices BEGIN
    DELETE FROM device_summaries WHERE gateway = old.gateway AND id = old.id;
END;
CREATE TABLE surroundings (agent TEXT, alert_id TEXT, received REAL, body BLOB, PRIMARY KEY (agent, alert_id));
CREATE INDEX surroundings_by_time ON surroundings (received);
CREATE TABLE device_requests (
    id TEXT PRIMARY KEY, agent TEXT, gateway TEXT, device TEXT, alert_id TEXT, received REAL, request BLOB,
    state TEXT, refusal TEXT
);
CREATE INDEX device_requests_by_device ON device_requests (gateway, device);
"""

SCHEMA = _FORMAT_1 + _FORMAT_2


def _record_what_versions_hold(database: sqlite3.Connection) -> None:
    """Format 1 kept only the first version that used each label, so this follows the history to find the rest."""
    first_uses = database.execute("SELECT id, used_in, state FROM labels WHERE used_in IS NOT NULL").fetchall()
    history = database.execute("SELECT version, base, cause FROM models WHERE version IS NOT NULL ORDER BY version")
    held: dict[int | None, set[str]] = {None: set()}
    parents: dict[int | None, int | None] = {}
    previous = None
    for version, base, cause in history.fetchall():
        parents[version] = previous
        if rollback := re.fullmatch(r"rollback to version (\d+)", cause):
            held[version] = held.get(int(rollback[1]), set())
            parents[version] = parents.get(int(rollback[1]))
        elif base == version:
            held[version] = set()
        else:
            # The oldest version that is left has no history before it.
            added = {label for label, used_in, _ in first_uses if (previous or 0) < used_in <= version}
            standing = {label for label, used_in, state in first_uses if used_in <= version and state == "learnt"}
            held[version] = {label for label in held[previous] | added | standing if label not in cause}
        database.execute(
            "UPDATE models SET stage = 'published', parent = ? WHERE version = ?", (parents[version], version)
        )
        database.executemany(
            "INSERT INTO model_labels VALUES (?, ?, 'network', 1)", [(version, label) for label in held[version]]
        )
        previous = version
    database.execute(
        "INSERT INTO model_labels SELECT ?, id, 'agrees', 1 FROM labels WHERE state = 'learnt' AND used_in IS NULL",
        (previous,),
    )


def _queue_unanswered_labels(database: sqlite3.Connection) -> None:
    """Format 1 stored each label signed, and a revocation as a label of its own."""
    for label_id, signed in database.execute("SELECT id, request FROM labels WHERE request IS NOT NULL").fetchall():
        database.execute("UPDATE labels SET request = ? WHERE id = ?", (unverified_payload(signed), label_id))
    database.execute(
        "INSERT INTO commands (id, agent, kind, issued, payload) "
        "SELECT id, agent, 'label', issued, request FROM labels WHERE state = 'waiting' ORDER BY rowid"
    )


def _index_incidents(database: sqlite3.Connection) -> None:
    """Format 1 had an incident's start and its other addresses in its alert alone."""
    database.execute("UPDATE incidents SET started = seen")
    for alert_id, body in database.execute("SELECT id, body FROM alerts"):
        with suppress(ValueError):
            columns = alert_columns(eve.decode(body))
            assignments = ", ".join(f"{name} = ?" for name in columns)
            database.execute(f"UPDATE incidents SET {assignments} WHERE id = ?", (*columns.values(), alert_id))


_CONVERT_LABEL_STATES = """
DELETE FROM labels WHERE label = 'revocation';
UPDATE labels SET withdrawn = state, state = 'taken' WHERE state IN ('revoked', 'rolled back');
UPDATE labels SET state = 'taken' WHERE state = 'learnt';
UPDATE labels SET narrow = 0;
UPDATE incidents SET state = 'closed' WHERE state = 'retracted' AND verdict IS NULL
    AND id IN (SELECT alert_id FROM labels WHERE withdrawn IS NOT NULL);
"""

MIGRATIONS: Migrations = {
    2: [_FORMAT_2, _record_what_versions_hold, _queue_unanswered_labels, _CONVERT_LABEL_STATES, _index_incidents],
}
