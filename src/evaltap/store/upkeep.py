"""Deleting, in steps that may be cut off anywhere and that need little free space.

`remove` takes runs out of sight in one transaction. Their rows in `runs` stay, empty, so that no id or number is used
twice. `finish` then clears out what they left, and goes on with whatever an earlier one did not get to.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from time import monotonic, sleep

from evaltap.core.errors import StoreError
from evaltap.core.jsondata import json_text
from evaltap.store.database import Database
from evaltap.store.executions import slots_of
from evaltap.store.locks import Locks
from evaltap.store.parts import parts_named_in

_AMONG = "IN (SELECT value FROM json_each(?))"
# Each transaction is this small, since all that it changes goes to the log first.
_ROWS, _PAGES = 200, 200
_CHECKPOINT_SECONDS = 60


class Upkeep:
    def __init__(self, database: Database, locks: Locks) -> None:
        self._database = database
        self._locks = locks

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """One transaction. No other process names a baseline, labels or starts a run in it."""
        with self._database.connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def replies(self, before: float | None = None) -> dict[str, int]:
        """How many each source has. With `before`, only of sources that have had none since that time."""
        query = "SELECT source, count(*) FROM replies GROUP BY source"
        if before is None:
            return dict(self._database.read(query))
        return dict(self._database.read(f"{query} HAVING max(created) <= ?", before))

    def remove(self, runs: Collection[str], ablations: Collection[str]) -> None:
        """Inside `unchanging`."""
        execute = self._database.read
        unwritten = execute("SELECT id FROM runs WHERE body ISNULL AND NOT deleted")
        # These were killed while their cases were being stored.
        ids = [*runs, *(run_id for (run_id,) in unwritten if not self._locks.is_held(run_id))]
        execute(f"UPDATE runs SET body = NULL, deleted = 1 WHERE id {_AMONG}", json_text(ids))
        execute(f"DELETE FROM baselines WHERE run {_AMONG}", json_text(ids))
        execute(f"DELETE FROM ablations WHERE id {_AMONG}", json_text(list(ablations)))
        if ids:
            execute("UPDATE upkeep SET unfinished = unfinished + 1")

    def is_unfinished(self) -> bool:
        return bool(self._database.read("SELECT unfinished FROM upkeep")[0][0])

    def finish(self, sources: Collection[str]) -> None:
        """Also deletes the replies of these sources. Raises StoreError unless the files are rid of all that went."""
        if sources:
            self._database.commit("UPDATE upkeep SET unfinished = unfinished + 1", [()])
        [(unfinished,)] = self._database.read("SELECT unfinished FROM upkeep")
        if not unfinished:
            return
        with self._database.connection() as connection:
            # Zeroes would fill the log, and miss the copies that SQLite leaves as it moves rows. VACUUM gets all.
            connection.execute("PRAGMA secure_delete = OFF")
            connection.execute(f"PRAGMA wal_autocheckpoint = {_PAGES}")
            self._clear_out(connection, sources)
            self._shrink(connection)
            _sweep_parts(connection)
            self._shrink(connection)
            connection.execute("VACUUM")
            self._empty_log(connection)
            connection.execute("UPDATE upkeep SET unfinished = 0 WHERE unfinished = ?", (unfinished,))
            self._empty_log(connection)

    def _clear_out(self, connection: sqlite3.Connection, sources: Collection[str]) -> None:
        deleted = dict(connection.execute("SELECT id, number FROM runs WHERE deleted"))
        for run_id, number in deleted.items():
            self._locks.clear(run_id)
            for table in ("cases", "traces", "results"):
                some = f"SELECT slot FROM {table} WHERE slot BETWEEN ? AND ? LIMIT {_ROWS}"
                while connection.execute(f"DELETE FROM {table} WHERE slot IN ({some})", slots_of(number)).rowcount:
                    pass
        gone = json_text([*sources, *(each for each in self.replies() if not deleted.keys().isdisjoint(runs_of(each)))])
        rows = [row for (row,) in connection.execute(f"SELECT rowid FROM replies WHERE source {_AMONG}", (gone,))]
        for start in range(0, len(rows), _ROWS):
            some = json_text(rows[start : start + _ROWS])
            connection.execute(f"DELETE FROM replies WHERE rowid {_AMONG} AND +source {_AMONG}", (some, gone))

    def _shrink(self, connection: sqlite3.Connection) -> None:
        for _ in range(0, connection.execute("PRAGMA freelist_count").fetchone()[0], _PAGES):
            connection.executescript(f"PRAGMA incremental_vacuum({_PAGES})")
        self._empty_log(connection)

    def _empty_log(self, connection: sqlite3.Connection) -> None:
        # It waits for readers and writers, but not for another process's checkpoint.
        deadline = monotonic() + _CHECKPOINT_SECONDS
        while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if monotonic() > deadline:
                raise StoreError(f"Another program is reading {self._database.path}. Close it.")
            sleep(0.01)


def runs_of(source: str) -> list[str]:
    """The ids of the runs that a source of replies may belong to. A judge that compares two runs has both."""
    return source.split("+")


def _sweep_parts(connection: sqlite3.Connection) -> None:
    """In one transaction with the count of sweeps, by which a process that is adding parts knows to add them again."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        unused = dict(connection.execute("SELECT hash, parent FROM parts"))
        for table in ("replies", "traces") if unused else ():
            for (body,) in connection.execute(f"SELECT body FROM {table}"):
                for name in parts_named_in(body):
                    while name in unused:
                        name = unused.pop(name)
        if unused:
            connection.executemany("DELETE FROM parts WHERE hash = ?", zip(unused))
            connection.execute("UPDATE upkeep SET sweeps = sweeps + 1")
