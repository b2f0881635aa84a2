"""A program that reads the inputs as JSON and writes its answer."""

import asyncio
import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from evaltap.core.case import Case
from evaltap.core.errors import AppError, InputError
from evaltap.core.jsondata import content_hash, to_json
from evaltap.core.options import Problems
from evaltap.core.run import TargetIdentity
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.proxy import Proxy
from evaltap.tap.proxy_upstreams import app_environment, find_upstreams
from evaltap.targets.command_line import CommandLine
from evaltap.targets.process import Children, Process
from evaltap.targets.sandbox import Sandbox
from evaltap.targets.target import Produced, Target
from evaltap.targets.workers import Workers

# We write and read UTF-8. A Python child would otherwise use the system's encoding, and hold its lines back.
_PYTHON_PIPES = {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}


class CommandTarget(Target):
    """Problems have paths relative to the suite's `target`."""

    opens_on_loop = computes = True

    def __init__(
        self,
        command: list[str] | str,
        folder: Path,
        upstreams: Mapping[str, str],
        *,
        keep_alive: bool = False,
        sandboxed: bool = False,
        seed: Path | None = None,
    ) -> None:
        self._app_environment = app_environment(folder)
        self._upstreams = find_upstreams(self._app_environment, upstreams)
        try:
            self._line = line = CommandLine(command, folder, seed)
            version = line.content_hash()
        except InputError as error:
            raise error.under("command") from None
        problems = Problems()
        self._sandbox = problems.attempt(lambda: Sandbox(line, seed), "sandbox") if sandboxed else None
        problems.raise_any()
        settings = (dict(upstreams), keep_alive, self._sandbox and self._sandbox.content_hash())
        self.identity = TargetIdentity("command", shlex.join(line.written), content_hash((version, settings)))
        self._keep_alive = keep_alive
        self._proxy: Proxy | None = None
        self._workers: Workers | None = None
        self._children = Children()

    async def open(self, tap: Tap, http: Http) -> None:
        tap.secrets.add_environment(self._app_environment)
        tap.secrets.add_request("", self._line.options())
        self._environment = {**os.environ, **_PYTHON_PIPES}
        self._proxy = Proxy(tap, http, self._upstreams, sandboxed=self._sandbox is not None)
        await self._proxy.start()
        if self._keep_alive:
            self._workers = Workers(self._line, self._proxy, self._environment, self._children)

    async def call(self, case: Case, scope: Scope) -> Produced:
        if self._workers:
            return await self._workers.call(case, scope)
        proxy, process = self._proxy, Process()
        assert proxy is not None
        lane = proxy.open_lane(lambda _: scope)
        environment = self._environment | proxy.environment(lane)
        self._children.add(process)
        try:
            if self._sandbox is None:
                await process.start(self._line.words, self._line.folder, environment)
                return await _answer(process, case)
            scratch = await self._sandbox.scratch_of(scope)
            async with self._sandbox.running(process, scratch, proxy, environment):
                produced = await _answer(process, case)
        finally:
            process.kill()
            proxy.close_lane(lane)
            proxy.cancel(scope)
        try:
            with scope.clock.paused():
                produced.files = await asyncio.to_thread(scratch.changes)
        except (AppError, OSError) as error:
            produced.error = produced.error or str(error)
        return produced

    async def close(self) -> None:
        try:
            if self._workers:
                await self._workers.dismiss()
        finally:
            await self._children.end()
            if self._proxy:
                await self._proxy.close()
            if self._sandbox:
                self._sandbox.close()


async def _answer(process: Process, case: Case) -> Produced:
    process.stdin.write(to_json(case.inputs) + b"\n")
    process.stdin.close()
    await process.wait()
    # Silence is no answer. As an empty text, it would pass every check for what must be absent.
    text = process.output.decode("utf-8-sig", "replace").rstrip("\r\n") if process.output else None
    return process.failure(text) or Produced(text)
