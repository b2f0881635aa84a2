"""The driver's side of what workers share: stored replies, the budget, the pace and the servers."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from evaltap.core.errors import AppError, EvaltapError, StoreError
from evaltap.engine.on_ray.project import Project
from evaltap.store import RecordedReply, ReplyKey, Store
from evaltap.tap.replay import Replay


class Desk:
    """One run's. It knows what each worker holds, so that a dead one's share is given back."""

    def __init__(self, store: Store, replay: Replay, project: Project) -> None:
        self._store, self._replay = store, replay
        self._unpaid = Counter[str]()
        self._servers_taken = defaultdict[str, list[str]](list)
        self._workers: set[str] = set()
        self._lock = threading.RLock()
        # The store could not be read or written. The run must stop, and not blame the case that was asking.
        self.failure: StoreError | None = None
        self._for_anyone: dict[str, Callable[..., Any]] = {
            "find_in": store.replies.find_in,
            "find_newest": store.replies.find_newest,
            "near": self._near,
            "add": self._add,
            "take_turn": replay.pace.take_turn,
            "keep_quiet": replay.pace.keep_quiet,
            "is_quiet": replay.pace.is_quiet,
            "is_wanted": lambda: True,
            "variables": os.environ.copy,
            "copy_project": project.copy,
        }
        self._by_worker: dict[str, Callable[..., Any]] = {
            "take_call": self._take_call,
            "pay": self._pay,
            "take_server": self._take_server,
            "give_back": self._give_back,
        }

    def admit(self, worker: str) -> None:
        self._workers.add(worker)

    def dismiss(self, worker: str) -> None:
        """From now on it is refused, even if it is only cut off and not dead."""
        with self._lock:
            self._workers.discard(worker)
            while self._unpaid[worker]:
                self._pay(worker, 0.0)
            while self._servers_taken[worker]:
                self._give_back(worker, self._servers_taken[worker][-1], None)

    def close(self) -> None:
        for worker in list(self._workers):
            self.dismiss(worker)

    def learn(self, secrets: list[str]) -> None:
        for secret in secrets:
            self._store.secrets.add(secret)

    def answer(self, worker: str, secrets: list[str], name: str, arguments: tuple[Any, ...], named: Any) -> Any:
        """An error is returned, for the worker to raise."""
        with self._lock:
            if worker not in self._workers:
                return AppError("The run has ended.")
            self.learn(secrets)
            try:
                if name in self._by_worker:
                    return self._by_worker[name](worker, *arguments)
                return self._for_anyone[name](*arguments, **named)
            except EvaltapError as error:
                self.failure = error if isinstance(error, StoreError) else self.failure
                return error
            except OSError as error:  # A budget writes its ledger.
                self.failure = StoreError(f"Cannot write to the store {self._store.home}: {error.strerror}.")
                return self.failure

    def _near(self, case_id: str, limit: int) -> list[RecordedReply]:
        replies = self._store.replies.near(case_id, limit)
        for reply in replies:
            reply.request = self._store.replies.parts.unpack(reply.request)
        return replies

    def _add(self, source: str, key: ReplyKey, reply: RecordedReply) -> None:
        reply.request = self._store.replies.parts.pack(reply.request)
        self._store.replies.add(source, key, reply)
        self._store.commit()

    def _take_call(self, worker: str, role: str) -> bool:
        assert self._replay.budget is not None
        taken = self._replay.budget.take(role)
        self._unpaid[worker] += taken
        return taken

    def _pay(self, worker: str, dollars: float | None) -> None:
        if self._replay.budget and self._unpaid[worker]:
            self._unpaid[worker] -= 1
            self._replay.budget.pay(dollars)

    def _take_server(self, worker: str, model: str) -> str:
        assert self._replay.servers is not None
        self._servers_taken[worker].append(server := self._replay.servers.take(model))
        return server

    def _give_back(self, worker: str, server: str, status: int | None) -> None:
        if self._replay.servers and server in self._servers_taken[worker]:
            self._servers_taken[worker].remove(server)
            self._replay.servers.give_back(server, status)
