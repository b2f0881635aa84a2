"""The schema, as forward-only steps. Never edit a released step: append one."""

import sqlite3
from collections.abc import Sequence

from evaltap.core.errors import StoreError

MIGRATIONS = [
    """
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, deleted INTEGER NOT NULL DEFAULT 0, body BLOB
    );
    CREATE TABLE baselines (name TEXT, suite TEXT, run TEXT NOT NULL, PRIMARY KEY (name, suite));
    CREATE TABLE ablations (id TEXT PRIMARY KEY, body BLOB NOT NULL);

    CREATE TABLE cases (slot INTEGER PRIMARY KEY, id TEXT NOT NULL, hash TEXT NOT NULL, body BLOB NOT NULL);
    CREATE TABLE traces (slot INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE results (slot INTEGER PRIMARY KEY, body BLOB NOT NULL, evidence BLOB);

    CREATE TABLE labels (name TEXT, output TEXT, labeller TEXT, body BLOB NOT NULL, UNIQUE (name, output, labeller));
    CREATE TABLE samples (hash TEXT PRIMARY KEY, population TEXT NOT NULL, body BLOB NOT NULL);
    CREATE TABLE calibrations (
        identity TEXT, name TEXT, population TEXT, suite TEXT, body BLOB NOT NULL, UNIQUE (identity, name, population)
    );

    CREATE TABLE parts (hash TEXT PRIMARY KEY, parent TEXT, body BLOB NOT NULL);
    CREATE TABLE replies (
        request_hash TEXT NOT NULL, repeat INTEGER NOT NULL, nth INTEGER NOT NULL, case_id TEXT NOT NULL,
        source TEXT NOT NULL, origin TEXT NOT NULL, created INTEGER NOT NULL, body BLOB NOT NULL,
        UNIQUE (request_hash, repeat, nth, case_id, source)
    );
    CREATE INDEX replies_by_case ON replies (case_id);

    CREATE TABLE upkeep (sweeps INTEGER NOT NULL, unfinished INTEGER NOT NULL);
    INSERT INTO upkeep VALUES (0, 0)
    """,
]


def schema_version(connection: sqlite3.Connection, migrations: Sequence[str]) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise StoreError("It was written by a newer evaltap. Upgrade evaltap, or set EVALTAP_HOME to another folder.")
    return version


def migrate(connection: sqlite3.Connection, migrations: Sequence[str]) -> None:
    if schema_version(connection, migrations) == len(migrations):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read again under the lock: another process may have got here first.
        for step in migrations[schema_version(connection, migrations) :]:
            for statement in step.split(";"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(migrations)}")
