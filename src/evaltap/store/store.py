"""The store's folder and its runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from evaltap.core.case import Case
from evaltap.core.errors import InputError, StoreError
from evaltap.core.run import Run
from evaltap.core.secrets import Secrets
from evaltap.core.words import some_of
from evaltap.store.database import Database
from evaltap.store.executions import Executions
from evaltap.store.labels import Labels
from evaltap.store.locks import Locks
from evaltap.store.parts import Parts
from evaltap.store.replies import Replies
from evaltap.store.upkeep import Upkeep

T = TypeVar("T")

# In the store's folder, it holds the dashboard's address while one is open.
DASHBOARD_FILE = "dashboard"
# There too. All in it is derived from the store, and is made again when it is missing.
VIEWS_FOLDER = "views"

_decode_run = msgspec.json.Decoder(Run).decode


def default_home() -> Path:
    return Path(os.environ.get("EVALTAP_HOME") or ".evaltap").expanduser()


class Store:
    def __init__(self, home: Path | None = None) -> None:
        self.home = (home or default_home()).expanduser().absolute()
        try:
            is_new = not self.home.exists() or not any(self.home.iterdir())
            self.home.mkdir(parents=True, exist_ok=True)
            # Never in a folder that holds the user's own files: git would ignore those too.
            if is_new:
                (self.home / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(f"Cannot make the store {self.home}: {error.strerror}. Set EVALTAP_HOME.") from error
        self.secrets = Secrets()
        self.secrets.add_environment(os.environ)
        self._database = Database(self.home / "store.db", self.secrets)
        self._parts = Parts(self._database)
        self.locks = Locks(self.home)
        self.upkeep = Upkeep(self._database, self.locks)
        self.replies = Replies(self._database, self._parts)
        self.labels = Labels(self._database)
        self.commit = self._database.commit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.locks.release_all()
        self._database.close()

    def new_id(self) -> str:
        """Never that of a deleted run, whose row stays."""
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
        # From here on, whoever deletes runs sees that this one needs those traces.
        if run.traces_from and self._is_deleted(run.traces_from):
            self.commit("UPDATE runs SET body = NULL WHERE id = ?", [(run.id,)])
            raise _deleted(run.traces_from)

    def save(self, run: Run) -> None:
        self.commit("UPDATE runs SET body = ? WHERE id = ? AND NOT deleted", [(self._database.encode(run), run.id)])
        if self._is_deleted(run.id):
            raise _deleted(run.id)

    def executions(self, run: Run) -> Executions:
        if self._is_deleted(run.id):  # It would read as a run without a case.
            raise _deleted(run.id)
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
            found = self._by_prefix(reference)
        if not found:
            fix = "`evaltap list` shows the runs there"
            if reference != "latest":
                fix += ", `evaltap baseline --name NAME` names one, and `evaltap show --case ID` shows a case"
            raise InputError(f"There is no run `{reference}` in {self.home}.", f"{fix}.")
        return found[0]

    def _by_prefix(self, prefix: str) -> list[Run]:
        """Deleted runs count, or a prefix that meant one of them would come to mean another."""
        begins = "?1 != '' AND substr(id, 1, length(?1)) = ?1"
        rows = self._database.read(f"SELECT id, deleted FROM runs WHERE (deleted OR body NOTNULL) AND {begins}", prefix)
        if len(rows) > 1:
            ids = some_of([f"{run_id}{' (deleted)' * deleted}" for run_id, deleted in rows], 6)
            raise InputError(f"`{prefix}` begins several runs: {ids}.", "Give more of the id.")
        if rows and rows[0][1]:
            raise _deleted(rows[0][0])
        return self._select("AND id = ?", rows[0][0]) if rows else []

    def _latest_of(self, suite: str) -> list[Run]:
        of_suite = "json_extract(CAST(body AS TEXT), '$.suite', '$.status') = json_array(?, 'complete')"
        if found := self._select(f"AND {of_suite} ORDER BY number DESC LIMIT 1", suite):
            return found
        raise InputError(f"`{suite}` has no complete run in {self.home}.", "Run it once, or give another run's id.")

    def name_baseline(self, name: str, run: Run) -> None:
        """A name holds one run of each suite."""
        self.commit(
            "REPLACE INTO baselines SELECT ?, ?, id FROM runs WHERE id = ? AND NOT deleted", [(name, run.suite, run.id)]
        )
        if self._is_deleted(run.id):
            raise _deleted(run.id)

    def baselines(self) -> list[tuple[str, str]]:
        """Each name and run id."""
        return self._database.read("SELECT name, run FROM baselines ORDER BY name, suite")

    def claim(self, run_id: str) -> None:
        """Become the run's only writer, until `release` or the end of this process."""
        if not self.locks.take(run_id):
            raise InputError(f"Run {run_id} is still going in another process.", "Wait for it, or stop it first.")

    def release(self, run_id: str) -> None:
        self.locks.release(run_id)

    def _is_deleted(self, run_id: str) -> bool:
        return bool(self._database.read("SELECT 1 FROM runs WHERE id = ? AND deleted", run_id))

    def _number_of(self, run_id: str) -> int:
        number: int = self._database.read("SELECT number FROM runs WHERE id = ?", run_id)[0][0]
        return number

    def _select(self, clause: str, *values: object) -> list[Run]:
        runs = []
        for number, body in self._database.read(f"SELECT number, body FROM runs WHERE body NOTNULL {clause}", *values):
            run = _decode_run(body)
            if run.status == "running" and not self.locks.is_held(run.id):
                # It may have ended well since it was read, or been deleted.
                [(body,)] = self._database.read("SELECT body FROM runs WHERE number = ?", number)
                if body is None:
                    continue
                run = _decode_run(body)
                if run.status == "running" and not self.locks.is_held(run.id):
                    gave_up = self.locks.was_given_up(run.id)
                    run.status = "partial"
                    run.stopped = "it could not write to the store" if gave_up else "its process was killed"
            run.number = number
            runs.append(run)
        return runs


def _deleted(run_id: str) -> InputError:
    return InputError(f"Run {run_id} was deleted.", "`evaltap list` shows the runs that are left.")
