"""Carries workers' questions to the driver, which Ray gives no way to call."""

import asyncio
import atexit
import threading
from contextlib import suppress
from functools import cache
from secrets import token_hex
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from evaltap.core.errors import AppError, EvaltapError
from evaltap.core.secrets import Secrets
from evaltap.engine.on_ray.desk import Desk

# By the run's token.
desks: dict[str, Desk] = {}
# Each waiting question takes a place.
_PLACES = 100_000
_HANG_UP_SECONDS = 3


class Switchboard:
    def __init__(self) -> None:
        self._questions = asyncio.Queue[tuple[str, Any]]()
        self._waiting: dict[str, asyncio.Future[Any]] = {}

    async def ask(self, question: Any) -> Any:
        answered = self._waiting[ticket := token_hex(8)] = asyncio.get_running_loop().create_future()
        self._questions.put_nowait((ticket, question))
        return await answered

    async def hang_up(self) -> None:
        self._questions.put_nowait(("", None))

    async def exchange(self, answers: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Deliver these answers, and wait for more questions."""
        for ticket, answer in answers:
            if answered := self._waiting.pop(ticket, None):
                answered.set_result(answer)
        return [await self._questions.get(), *(self._questions.get_nowait() for _ in range(self._questions.qsize()))]


@cache
def switchboard_on(node: str, job: str) -> Any:
    """On the driver's own node, so that losing another cannot cut anyone off. It ends with the Ray job."""
    beside_driver = NodeAffinitySchedulingStrategy(node, soft=False)
    remote: Any = ray.remote(Switchboard)
    board = remote.options(
        num_cpus=0, max_concurrency=_PLACES, max_restarts=-1, max_task_retries=-1, scheduling_strategy=beside_driver
    ).remote()
    serving = threading.Thread(target=_serve, args=(board,), name="evaltap-desk", daemon=True)
    serving.start()

    @atexit.register
    def hang_up() -> None:
        """Before Ray shuts down, or it would print an error for the exchange that is waiting."""
        if ray.is_initialized() and ray.get_runtime_context().get_job_id() == job and serving.is_alive():
            board.hang_up.remote()
            serving.join(_HANG_UP_SECONDS)

    return board


def _serve(board: Any) -> None:
    answers: list[tuple[str, Any]] = []
    with suppress(RayError):  # Ray has shut down.
        while ray.is_initialized():
            questions = board.exchange.remote(answers).future().result()
            if not all(ticket for ticket, _ in questions):
                return
            answers = [(ticket, _answer(*question)) for ticket, question in questions]


def _answer(run: str, *question: Any) -> Any:
    desk = desks.get(run)
    return desk.answer(*question) if desk else AppError("The run has ended.")


class _SeenSecrets(Secrets):
    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[str, None] = {}

    def add(self, value: str) -> None:
        self.seen[value] = None
        super().add(value)


class Link:
    """A worker's line to its run's desk. Every key that it has seen goes ahead of whatever may hold one."""

    def __init__(self, board: Any, run: str, worker: str) -> None:
        self._board, self._run, self._worker = board, run, worker
        self.secrets = _SeenSecrets()

    def commit(self) -> None:
        """The desk commits a reply before it answers."""

    def ask(self, name: str, *arguments: Any, **named: Any) -> Any:
        question = (self._run, self._worker, list(self.secrets.seen), name, arguments, named)
        # Not `ray.get`, which would lend this worker's CPU to another.
        answer = self._board.ask.remote(question).future().result()
        if isinstance(answer, EvaltapError):
            raise answer
        return answer
