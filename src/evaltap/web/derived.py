"""Indexes, comparisons and calibrations, kept beside the store.

A small run's are made on the spot. A large run's are made by another process, which keeps the server quick and small.
"""

import secrets
import subprocess
import sys
import threading
from pathlib import Path
from typing import TypeVar

import msgspec

from evaltap.core.errors import InputError, StoreError
from evaltap.core.jsondata import content_hash, json_text
from evaltap.core.run import Run
from evaltap.core.version import __version__
from evaltap.store import Store
from evaltap.store.index import RunIndex
from evaltap.store.store import VIEWS_FOLDER
from evaltap.web.jobs import do_job

T = TypeVar("T")

_SMALL_EXECUTIONS = 500
_SMALL_BYTES = 2_000_000
_MOST_WORKERS = 2


class NotReady(Exception):
    """Another process is still working on it."""

    def __init__(self, work: str = "Reading a large run") -> None:
        super().__init__(work)


def finished_count(store: Store, run: Run) -> int:
    return run.cases * run.repeats if run.status == "complete" else store.executions(run).scored_count()


class Derived:
    def __init__(self) -> None:
        self._workers: dict[Path, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()

    def index(self, store: Store, run: Run) -> RunIndex:
        """It may still be filling."""
        with self._lock:  # SQLite does not wait for the lock that a new file's journal needs.
            path = self._cleared(_path(store, [run.id, "index"], _version(run), "db"))
            index = RunIndex(path)
        if index.count() < finished_count(store, run):
            self._work(store, [run], path, "index", run.id)
        return index

    def result(self, store: Store, kind: type[T], job: str, runs: list[Run], *arguments: str, state: object = 0) -> T:
        """Of a job on the first of `runs`. It is done again when one of them, or `state`, changes."""
        versions = [(_version(run), finished_count(store, run)) for run in runs]
        path = self._cleared(_path(store, [runs[0].id, job, *arguments], (versions, state), "json"))
        if not path.exists():
            self._work(store, runs, path, job, runs[0].id, *arguments)
        if not path.exists():
            raise NotReady
        return _read(path, kind)

    def order(self, store: Store, job: str, run: Run) -> str:
        """Start a job that runs the user's code, and so never runs in the server. Returns a ticket for `collect`."""
        ticket = secrets.token_hex(8)
        with self._lock:
            self._start(store, self._cleared(_path(store, [run.id, job], ticket, "json")), job, run.id)
        return ticket

    def collect(self, store: Store, kind: type[T], job: str, run: Run, ticket: str, work: str) -> T | None:
        """It starts nothing. None if the ticket is not that of the latest order."""
        path = _path(store, [run.id, job], ticket, "json")
        with self._lock:
            if self._is_working(path) and not path.exists():
                raise NotReady(work)
        return _read(path, kind) if path.exists() else None

    def close(self) -> None:
        for worker in self._workers.values():
            worker.terminate()
            worker.wait()

    def _cleared(self, path: Path) -> Path:
        """Of its subject's earlier versions, and of those who are making them."""
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            pattern = f"{path.name.partition('-')[0]}-*"
            for old in [*(each for each in list(self._workers) if each.match(pattern)), *path.parent.glob(pattern)]:
                if old.stem != path.stem:
                    if worker := self._workers.pop(old, None):
                        worker.terminate()
                        worker.wait()
                    old.unlink(missing_ok=True)
        return path

    def _work(self, store: Store, runs: list[Run], path: Path, *job: str) -> None:
        if all(_is_small(store, run) for run in runs):
            do_job(store, path, *job)
            return
        with self._lock:
            if not self._is_working(path) and sum(w.poll() is None for w in self._workers.values()) < _MOST_WORKERS:
                self._start(store, path, *job)

    def _is_working(self, path: Path) -> bool:
        if path in self._workers and self._workers[path].poll() is not None and self._workers.pop(path).returncode:
            raise StoreError("The work on this run failed. The terminal of `evaltap view` says why.")
        return path in self._workers

    def _start(self, store: Store, path: Path, *job: str) -> None:
        # With -P, a file in the user's folder cannot stand in for a module of ours.
        command = [sys.executable, "-P", "-m", "evaltap.web.jobs", str(store.home), str(path), *job]
        self._workers[path] = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)


def _path(store: Store, subject: list[str], version: object, suffix: str) -> Path:
    """In the folder of the store that it is derived from, so that it is deleted with it."""
    return store.home / VIEWS_FOLDER / f"{content_hash(subject)}-{content_hash((version, __version__))}.{suffix}"


def _read(path: Path, kind: type[T]) -> T:
    result: T | list[str] = msgspec.json.decode(path.read_bytes(), type=kind | list[str])
    if isinstance(result, list):  # An error's message and fix.
        raise InputError(result[0], result[1])
    return result


def _version(run: Run) -> object:
    """Resuming a run may score its stored traces again."""
    return run.status, run.cases_hash, run.checks, run.evidence, json_text(run.summary)


def _is_small(store: Store, run: Run) -> bool:
    return run.cases * run.repeats <= _SMALL_EXECUTIONS and store.executions(run).trace_bytes() <= _SMALL_BYTES
