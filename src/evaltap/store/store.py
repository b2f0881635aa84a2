"""The store's folder and its runs."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from evaltap.core.case import Case
from evaltap.core.errors import InputError, StoreError
from evaltap.core.run import Run
from evaltap.core.secrets import Secrets
from evaltap.store.database import Database
from evaltap.store.executions import Executions
from evaltap.store.labels import Labels
from evaltap.store.parts import Parts
from evaltap.store.replies import Replies

T = TypeVar("T")

# In the store's folder, it holds the dashboard's address while one is open.
DASHBOARD_FILE = "dashboard"

_decode_run = msgspec.json.Decoder(Run).decode


def default_home() -> Path:
    return Path(os.environ.get("EVALTAP_HOME") or ".evaltap").expanduser()


class Store:
    def __init__(self, home: Path | None = None) -> None:
        self.home = (home or default_home()).expanduser().absolute()
        try:
            is_new = not self.home.exists() or not any(self.home.iterdir())
            (self.home / "locks").mkdir(parents=True, exist_ok=True)
            # Never in a folder that holds the user's own files: git would ignore those too.
            if is_new:
                (self.home / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(f"Cannot make the store {self.home}: {error.strerror}. Set EVALTAP_HOME.") from error
        self.secrets = Secrets()
        self.secrets.add_environment(os.environ)
        self._database = Database(self.home / "store.db", self.secrets)
        self._parts = Parts(self._database)
        self._claims: dict[str, sqlite3.Connection] = {}
        self.replies = Replies(self._database, self._parts)
        self.labels = Labels(self._database)
        self.commit = self._database.commit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for run_id in list(self._claims):
            self.release(run_id)
        self._database.close()

    def new_id(self) -> str:
        while self._database.read("SELECT 1 FROM runs WHERE id = ?", run_id := os.urandom(4).hex()):
            pass
        return run_id

    def create(self, run: Run, cases: Sequence[Case], hashes: Sequence[str]) -> None:
        """Give the run its number, and claim it."""
        self.claim(run.id)
        # Readers see the run only once it has a body, and so never without its cases.
        self.commit("INSERT INTO runs (id) VALUES (?)", [(run.id,)])
        run.number = self._number_of(run.id)
        self.executions(run).put_cases(cases, hashes)
        self.save(run)

    def save(self, run: Run) -> None:
        self.commit("UPDATE runs SET body = ? WHERE id = ?", [(self._database.encode(run), run.id)])

    def executions(self, run: Run) -> Executions:
        traces = self._number_of(run.traces_from) if run.traces_from else run.number
        return Executions(self._database, self._parts, run.number, traces, run.repeats)

    def runs(self, limit: int = -1, *, offset: int = 0, suite: str | None = None) -> list[Run]:
        """Newest first."""
        of_suite = "(?3 ISNULL OR json_extract(CAST(body AS TEXT), '$.suite') = ?3)"
        return self._select(f"AND {of_suite} ORDER BY number DESC LIMIT ?1 OFFSET ?2", limit, offset, suite)

    def get(self, run_id: str) -> Run | None:
        return next(iter(self._select("AND id = ?", run_id)), None)

    def put_ablation(self, ablation_id: str, ablation: object) -> None:
        self.commit("INSERT OR REPLACE INTO ablations VALUES (?, ?)", [(ablation_id, self._database.encode(ablation))])

    def ablations(self, kind: type[T], *, only: str | None = None, limit: int = -1, offset: int = 0) -> list[T]:
        """Newest first."""
        query = "SELECT body FROM ablations WHERE ?1 ISNULL OR id = ?1 ORDER BY rowid DESC LIMIT ?2 OFFSET ?3"
        return [msgspec.json.decode(body, type=kind) for (body,) in self._database.read(query, only, limit, offset)]

    def find(self, reference: str, suite: str | None = None) -> Run:
        """The run with this id, baseline name or unique prefix, or the `latest`.

        Given a suite, `latest` is its last complete run, and a baseline's name is that suite's run under it.
        """
        if reference == "latest":
            found = self.runs(1) if suite is None else self._latest_of(suite)
        elif named := self._select("AND id IN (SELECT run FROM baselines WHERE name = ?)", reference):
            found = [run for run in named if run.suite == suite] or named
            if len(found) > 1:
                runs = ", ".join(f"{run.id} ({run.suite})" for run in found)
                raise InputError(f"The baseline `{reference}` holds these runs: {runs}.", "Give one of their ids.")
        else:
            found = self._select("AND ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 6", reference)
        if len(found) > 1:
            ids = ", ".join(run.id for run in found)
            raise InputError(f"`{reference}` begins several runs: {ids}.", "Give more of the id.")
        if not found:
            raise InputError(f"There is no run `{reference}` in {self.home}.", "`evaltap list` shows the runs there.")
        return found[0]

    def _latest_of(self, suite: str) -> list[Run]:
        of_suite = "json_extract(CAST(body AS TEXT), '$.suite', '$.status') = json_array(?, 'complete')"
        if found := self._select(f"AND {of_suite} ORDER BY number DESC LIMIT 1", suite):
            return found
        raise InputError(f"`{suite}` has no complete run in {self.home}.", "Run it once, or give another run's id.")

    def name_baseline(self, name: str, run: Run) -> None:
        """A name holds one run of each suite."""
        self.commit("INSERT OR REPLACE INTO baselines VALUES (?, ?, ?)", [(name, run.suite, run.id)])

    def baselines(self) -> list[tuple[str, str]]:
        """Each name and run id."""
        return self._database.read("SELECT name, run FROM baselines ORDER BY name, suite")

    def claim(self, run_id: str) -> None:
        """Become the run's only writer, until `release` or the end of this process."""
        lock = self._try_lock(run_id)
        if lock is None:
            raise InputError(f"Run {run_id} is still going in another process.", "Wait for it, or stop it first.")
        self._claims[run_id] = lock

    def release(self, run_id: str) -> None:
        if lock := self._claims.pop(run_id, None):
            lock.close()
            (self.home / "locks" / run_id).unlink(missing_ok=True)

    def _try_lock(self, run_id: str) -> sqlite3.Connection | None:
        # SQLite's file lock works on every system, and ends with the process however that dies.
        try:
            lock = sqlite3.connect(
                self.home / "locks" / run_id, timeout=0.02, isolation_level=None, check_same_thread=False
            )
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise StoreError(f"Cannot write to the store {self.home}: {error}.") from error
            return None
        return lock

    def _number_of(self, run_id: str) -> int:
        number: int = self._database.read("SELECT number FROM runs WHERE id = ?", run_id)[0][0]
        return number

    def _select(self, clause: str, *values: object) -> list[Run]:
        runs = []
        for number, body in self._database.read(f"SELECT number, body FROM runs WHERE body NOTNULL {clause}", *values):
            run = _decode_run(body)
            if run.status == "running" and (lock := self._try_lock(run.id)):
                with closing(lock):
                    # It may have ended well since it was read.
                    run = _decode_run(self._database.read("SELECT body FROM runs WHERE number = ?", number)[0][0])
                if run.status == "running":
                    run.status, run.stopped = "partial", "its process was killed"
            run.number = number
            runs.append(run)
        return runs
