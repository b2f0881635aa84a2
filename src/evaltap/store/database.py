"""The connection: shared by threads, patient with other processes, and masking keys on the way in."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evaltap.core.errors import StoreError
from evaltap.core.jsondata import to_json
from evaltap.core.secrets import Secrets
from evaltap.store.migrations import migrate, schema_version

_PATIENCE_SECONDS = 120
_FIX = "Check the disk's free space and the folder's permissions, or set EVALTAP_HOME to another folder."


class Database:
    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.secrets = secrets
        self._lock = threading.RLock()
        self._pending: list[tuple[str, Sequence[Any]]] = []
        try:
            self._connection = sqlite3.connect(path, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
            schema_version(self._connection)
            self._use_write_ahead_log()
            # A commit then survives a killed process without waiting for the disk.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            migrate(self._connection)
        except (sqlite3.Error, StoreError) as error:
            fix = f". {_FIX}" if isinstance(error, sqlite3.Error) else ""
            raise StoreError(f"Cannot open the store {path}: {error}{fix}") from error

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for the lock that this needs, and two first runs may start together.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def encode(self, value: object) -> bytes:
        return self.secrets.mask(to_json(value))

    def read(self, query: str, *values: Any) -> list[Any]:
        """All rows at once: a cursor left open would pin a snapshot and make our next write fail."""
        with self._lock:
            try:
                return self._connection.execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise StoreError(f"Cannot read the store {self.path}: {error}") from error

    def write(self, statement: str, *values: Any) -> None:
        """Queue a statement for the next commit. It must be safe to run twice, since Ctrl-C can strike anywhere."""
        self._pending.append((statement, values))

    def commit(self, statement: str = "", rows: Iterable[Sequence[Any]] = ()) -> None:
        """Write the queue, and `statement` for each of `rows`, in one transaction."""
        with self._lock:
            count = len(self._pending)
            if not count and not statement:
                return
            execute = self._connection.execute
            try:
                with self._connection:
                    execute("BEGIN IMMEDIATE")
                    for queued in self._pending[:count]:
                        execute(*queued)
                    if statement:
                        self._connection.executemany(statement, rows)
            except sqlite3.Error as error:
                raise StoreError(f"Cannot write to the store {self.path}: {error}. {_FIX}") from error
            del self._pending[:count]

    def close(self) -> None:
        with self._lock:
            self._connection.close()
