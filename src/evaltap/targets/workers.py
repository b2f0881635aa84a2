"""A command that stays alive between cases.

It reads `{"id", "inputs"}` and writes `{"id", "output"}` or `{"id", "error"}`, a line each. Only the id makes a line
an answer, so nothing else that the app prints can be taken for one.
"""

import asyncio
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from secrets import token_hex
from typing import Any

from evaltap.core.case import Case
from evaltap.core.jsondata import to_json, valid_text
from evaltap.tap import Scope
from evaltap.tap.proxy import Proxy
from evaltap.targets.command_line import CommandLine
from evaltap.targets.late_calls import LateCalls
from evaltap.targets.process import Children, Process, wait_for
from evaltap.targets.target import Produced
from evaltap.text.templates import as_text

_POLL_SECONDS = 0.002
_PROTOCOL = 'With `keep_alive`, answer each line with one like {"id": THE_SAME_ID, "output": ...}, and flush it.'


class Worker(Process):
    def __init__(self) -> None:
        super().__init__()
        # The execution that it serves, or served last.
        self.scope: Scope | None = None
        self._is_warm = False
        self._is_asked = False
        self.printed = False
        self._id = ""
        self._input: int | None = None
        self._answer: dict[str, Any] | None = None
        self._news = asyncio.Event()
        self._late_calls = LateCalls()

    @property
    def is_idle(self) -> bool:
        return self._is_warm and not self._is_asked

    @property
    def has_left(self) -> bool:
        """Between cases, that is. One that ends during a case has its last words read first."""
        return self.is_idle and (self.exited.is_set() or self.stdin.is_closing())

    def attribute(self, _: Mapping[str, str]) -> Scope | None:
        """A call that it makes before it has read the case, such as one to warm up, is not that case's."""
        return None if not self._is_asked or self._answer or self._has_unread_input() else self.scope

    async def ask(self, case: Case, scope: Scope) -> Produced | None:
        """None if it left after an earlier case, without having read this one."""
        self._id, self._answer, self.printed = token_hex(8), None, False
        self._news.clear()
        self._late_calls.begin(case, scope)
        was_warm = self._is_warm
        with self._watching_input():
            self.stdin.write(to_json({"id": self._id, "inputs": case.inputs}) + b"\n")
            if not was_warm:
                await self._discount_start_up(scope)
            answer = await self._answer_or_end()
            if answer is None and was_warm and self._has_unread_input():
                return None
        if answer is None:
            return self.failure() or self.error(f"The command ended without an answer. {_PROTOCOL}")
        error, output = answer.get("error"), answer.get("output")
        produced = (
            self.error(f"The command reported: {valid_text(as_text(error))[:1000]}", output)
            if error
            else Produced(output)
        )
        self.log.clear()
        return produced

    async def _answer_or_end(self) -> dict[str, Any] | None:
        if not self.exited.is_set() and self._answer is None:
            await self._news.wait()
        if self._answer is None:
            await self.wait()  # Its last words may still be in the pipe.
            self._take(bytes(self.output))
        return self._answer

    async def _discount_start_up(self, scope: Scope) -> None:
        """It has started once it reads. The clock runs meanwhile, so that a start-up that hangs is timed out."""
        began = unread_at = scope.clock.elapsed
        while self._has_unread_input() and not self.exited.is_set():
            unread_at = scope.clock.elapsed
            await asyncio.sleep(_POLL_SECONDS)
        scope.clock.credit(unread_at - began)
        self._is_warm = True

    @contextmanager
    def _watching_input(self) -> Iterator[None]:
        """Through a copy of the descriptor, since asyncio closes its own when the process ends."""
        # Only Linux tells the writer what is left in a pipe.
        if sys.platform == "linux" and not self.stdin.is_closing():
            self._input = os.dup(self.stdin.get_extra_info("pipe").fileno())
        self._is_asked = True
        try:
            yield
        finally:
            self._is_asked = False
            descriptor, self._input = self._input, None
            if descriptor is not None:
                os.close(descriptor)

    def _has_unread_input(self) -> bool:
        if self._input is None:
            return False
        import fcntl
        import termios

        return any(fcntl.ioctl(self._input, termios.FIONREAD, bytes(4)))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        super().pipe_data_received(fd, data)
        if fd == 1 and b"\n" in data and not self.overflowed:
            *lines, self.output = self.output.split(b"\n")
            for line in lines:
                self._take(bytes(line))

    def _take(self, line: bytes) -> None:
        answer = _parse_answer(line) if self._id.encode() in line else None
        if answer and answer.get("id") == self._id and self._answer is None:
            self._answer = answer
            self._news.set()
        elif line:
            self.printed = True
            self.add_to_log(line + b"\n")

    def process_exited(self) -> None:
        super().process_exited()
        self._news.set()


def _parse_answer(line: bytes) -> dict[str, Any] | None:
    try:
        # Something else may have been printed with no line break after it.
        text = line[line.index(b"{") :].decode(errors="replace")
        # Unlike msgspec, this takes the NaN and the half emoji that Python and Node write.
        value: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if "output" in value or "error" in value else None


class Workers:
    """As many processes as there are cases at once, so that a process's model calls are all one case's."""

    def __init__(self, line: CommandLine, proxy: Proxy, environment: Mapping[str, str], children: Children) -> None:
        self._line, self._proxy, self._environment, self._children = line, proxy, environment, children
        self._lanes: dict[Worker, str] = {}

    async def call(self, case: Case, scope: Scope) -> Produced:
        worker = self._find(scope) or Worker()
        worker.scope, began = scope, scope.clock.elapsed
        try:
            if worker not in self._lanes:
                self._children.add(worker)
                lane = self._lanes[worker] = self._proxy.open_lane(worker.attribute)
                environment = {**self._environment, **self._proxy.environment(lane)}
                await worker.start(self._line.words, self._line.folder, environment)
            produced = await worker.ask(case, scope)
        except BaseException:
            if worker.printed:
                scope.flag("the command printed lines, but no answer with the case's id")
            self._drop(worker)
            raise
        if produced is None:
            scope.clock.credit(scope.clock.elapsed - began)
            return await self.call(case, scope)
        self._proxy.settle(scope)
        return produced

    def _find(self, scope: Scope) -> Worker | None:
        """Every turn of a conversation goes to one process, which may remember the earlier ones."""
        for worker in [each for each in self._lanes if each.has_left]:
            self._drop(worker)
        free = None
        for worker in self._lanes:
            if worker.scope is scope:
                return worker
            if worker.scope is None or worker.scope.state != "open":
                free = worker
        return free

    def _drop(self, worker: Worker) -> None:
        worker.kill()
        self._proxy.close_lane(self._lanes.pop(worker))
        if worker.scope:
            self._proxy.cancel(worker.scope)

    async def dismiss(self) -> None:
        """The end of its input asks a process to leave, and it has a moment to save its work."""
        idle = [worker for worker in self._lanes if worker.is_idle]
        for worker in idle:
            worker.stdin.close()
        await wait_for(idle)
