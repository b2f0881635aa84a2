"""The connection: shared by threads, patient with other processes, and masking keys on the way in."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from evaltap.core.errors import StoreError
from evaltap.core.jsondata import to_json
from evaltap.core.secrets import Secrets
from evaltap.store.migrations import MIGRATIONS, migrate, schema_version

_PATIENCE_SECONDS = 120
_FIX = "Check the disk's free space and the folder's permissions, or set EVALTAP_HOME to another folder."


class Database:
    def __init__(self, path: Path, secrets: Secrets, migrations: Sequence[str] = MIGRATIONS) -> None:
        self.path = path
        self.secrets = secrets
        # Called in each transaction before the queue is written, to which it may add.
        self.before_commit: Callable[[], None] | None = None
        self._lock = threading.RLock()
        self._pending: list[tuple[str, Sequence[Any]]] = []
        try:
            _refuse_newer_log(path, migrations)
            with ExitStack() as on_failure:
                self._connection = sqlite3.connect(
                    path, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
                )
                on_failure.callback(self._connection.close)
                self._use_write_ahead_log(is_new=not schema_version(self._connection, migrations))
                # A commit then survives a killed process without waiting for the disk.
                self._connection.execute("PRAGMA synchronous = NORMAL")
                migrate(self._connection, migrations)
                on_failure.pop_all()
        except (sqlite3.Error, StoreError) as error:
            fix = f". {_FIX}" if isinstance(error, sqlite3.Error) else ""
            raise StoreError(f"Cannot open the store {path}: {error}{fix}") from error

    def _use_write_ahead_log(self, *, is_new: bool) -> None:
        # SQLite does not wait for the lock that this needs, and two first runs may start together.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                if is_new:  # So that the file can shrink on a disk that has no room for a copy of it.
                    self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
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
            if not self._pending and not statement:
                return
            execute = self._connection.execute
            try:
                with self._connection:
                    execute("BEGIN IMMEDIATE")
                    if self.before_commit:
                        self.before_commit()
                    count = len(self._pending)
                    for queued in self._pending[:count]:
                        execute(*queued)
                    if statement:
                        self._connection.executemany(statement, rows)
            except sqlite3.Error as error:
                raise self._unwritable(error) from error
            del self._pending[:count]

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """For upkeep, which steers its own transactions. One that the block leaves open is committed."""
        with self._lock:
            try:
                with self._connection:
                    yield self._connection
            except sqlite3.Error as error:
                raise self._unwritable(error) from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _unwritable(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"Cannot write to the store {self.path}: {error}. {_FIX}")


def _refuse_newer_log(path: Path, migrations: Sequence[str]) -> None:
    """A connection that may write would, on closing, move the log of a killed process into the file."""
    if Path(f"{path}-wal").exists():
        address = f"{path.absolute().as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as reader:
            schema_version(reader, migrations)
