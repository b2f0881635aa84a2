"""Production traces and the monitor's state, in a file of their own: they expire, and runs do not."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Self

from evaltap.core.limits import MEBIBYTE
from evaltap.core.secrets import Secrets
from evaltap.store.database import Database

TRAFFIC_FILE = "traffic.db"

_MIGRATIONS = [
    """
    CREATE TABLE traces (
        number INTEGER PRIMARY KEY, suite TEXT NOT NULL, id TEXT NOT NULL, stored REAL NOT NULL, canary TEXT,
        is_error INTEGER NOT NULL, seconds REAL, tokens INTEGER, outcome TEXT, result BLOB, body BLOB,
        UNIQUE (suite, id)
    );
    CREATE INDEX traces_by_age ON traces (suite, stored);
    CREATE INDEX scored_traces ON traces (suite, stored) WHERE outcome NOTNULL;
    CREATE TABLE states (suite TEXT PRIMARY KEY, body BLOB NOT NULL)
    """
]
_PAGE = 500
_REBUILT_BYTES = 32 * MEBIBYTE


class TrafficRow(NamedTuple):
    id: str
    # Unix time.
    stored: float
    canary: str | None
    is_error: bool
    seconds: float | None
    tokens: int | None
    # Only a scored trace has these, and so any text.
    outcome: str | None = None
    result: bytes | None = None
    body: bytes | None = None


def monitored_suites(home: Path, secrets: Secrets) -> list[str]:
    if not (home / TRAFFIC_FILE).exists():
        return []
    with closing(Database(home / TRAFFIC_FILE, secrets, _MIGRATIONS)) as database:
        return [suite for (suite,) in database.read("SELECT suite FROM states ORDER BY suite")]


class Traffic:
    """Of one suite."""

    def __init__(self, home: Path, suite: str, secrets: Secrets) -> None:
        self._suite = suite
        self._database = Database(home / TRAFFIC_FILE, secrets, _MIGRATIONS)
        # Or expired text would stay in the file's free pages.
        self._database.read("PRAGMA secure_delete = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def state(self) -> bytes | None:
        return next(
            (body for (body,) in self._database.read("SELECT body FROM states WHERE suite = ?", self._suite)), None
        )

    def all_states(self) -> list[tuple[str, bytes]]:
        """Other suites' too, each with its name."""
        return self._database.read("SELECT suite, body FROM states")

    def has(self, trace_id: str) -> bool:
        return bool(self._database.read("SELECT 1 FROM traces WHERE suite = ? AND id = ?", self._suite, trace_id))

    def save(self, rows: Sequence[TrafficRow], state: bytes) -> None:
        """Both or neither, so that after a crash the state has counted just the traces that are here."""
        self._database.write("INSERT OR REPLACE INTO states VALUES (?, ?)", self._suite, state)
        insert = "INSERT OR IGNORE INTO traces VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._database.commit(insert, ((self._suite, *row) for row in rows))

    def expire(self, before: float, suite: str) -> None:
        if self._database.read("SELECT 1 FROM traces WHERE suite = ? AND stored < ? LIMIT 1", suite, before):
            self._database.commit("DELETE FROM traces WHERE suite = ? AND stored < ?", [(suite, before)])
            # A row that SQLite once moved may have left a copy beside its old neighbours. In a busy store those
            # expire soon after it, and a quiet one is small enough to rebuild.
            if self._database.path.stat().st_size <= _REBUILT_BYTES:
                with self._database.connection() as connection:
                    connection.executescript("PRAGMA temp_store = MEMORY; VACUUM")
            self._database.read("PRAGMA wal_checkpoint(TRUNCATE)")

    def latest(self, limit: int, *, scored: bool = False) -> list[TrafficRow]:
        """Newest first, without their bodies."""
        query = f"""
            SELECT id, stored, canary, is_error, seconds, tokens, outcome, {"result" if scored else "NULL"} FROM traces
            WHERE suite = ? {"AND outcome NOTNULL" * scored} ORDER BY stored DESC, number DESC LIMIT ?
        """
        return [TrafficRow(*row) for row in self._database.read(query, self._suite, limit)]

    def latest_failures(self, limit: int, offset: int) -> list[TrafficRow]:
        """Newest first, with their results and bodies."""
        query = """
            SELECT id, stored, canary, is_error, seconds, tokens, outcome, result, body FROM traces
            WHERE suite = ? AND outcome != 'passed' ORDER BY stored DESC, number DESC LIMIT ? OFFSET ?
        """
        return [TrafficRow(*row) for row in self._database.read(query, self._suite, limit, offset)]

    def failures(self) -> Iterator[tuple[bytes, bytes]]:
        """The result and the body of each trace that did not pass, oldest first."""
        query = """
            SELECT number, result, body FROM traces NOT INDEXED
            WHERE number > ? AND suite = ? AND outcome != 'passed' ORDER BY number LIMIT ?
        """
        after = 0
        while page := self._database.read(query, after, self._suite, _PAGE):
            yield from ((result, body) for _, result, body in page)
            after = page[-1][0]
