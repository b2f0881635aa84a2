"""A child process that takes its whole process group with it."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from evaltap.core.errors import Unavailable
from evaltap.core.limits import MAX_BODY_BYTES, MEBIBYTE
from evaltap.targets.target import Produced

_LOG_BYTES = 8_000
_SUMMARY_CHARACTERS = 300
# Only a child that left the process group can keep the pipes open. What the command itself wrote is there at once.
_PIPE_SECONDS = 0.2
_EXIT_SECONDS = 1.0
# Node ends a crash with a stack and its own version, and Python with the error.
_ERROR_LINE = re.compile(r"[\w.]*(Error|Exception)\b|error\b|panic\b|fatal\b")


class Process(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.output = bytearray()
        # The end of its standard error.
        self.log = bytearray()
        self.exited = asyncio.Event()
        self.overflowed = False
        self._pipes_closed = asyncio.Event()
        self._transport: asyncio.SubprocessTransport | None = None
        self._killed = False

    async def start(
        self, words: Sequence[str], folder: Path, environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> None:
        own_group: dict[str, Any]
        if sys.platform == "win32":
            own_group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        else:
            own_group = {"start_new_session": True, "pass_fds": pass_fds}
        loop = asyncio.get_running_loop()
        try:
            # Cancelled halfway, asyncio would kill the program but not its children.
            await asyncio.shield(loop.subprocess_exec(lambda: self, *words, cwd=folder, env=environment, **own_group))
        except OSError as error:
            fix = "A script needs a #! line, or its interpreter before it in the command."
            raise Unavailable(f"Cannot start {words[0]}: {error.strerror}. {fix}") from None

    @property
    def stdin(self) -> asyncio.WriteTransport:
        assert self._transport is not None
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    @property
    def is_closed(self) -> bool:
        return self._transport is not None and self._transport.is_closing()

    async def wait(self) -> None:
        """Until it has ended and all that it wrote is read."""
        if self._transport is None:
            return
        await self.exited.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PIPE_SECONDS):
                await self._pipes_closed.wait()
        self._transport.close()

    def kill(self) -> None:
        was_killed, self._killed = self._killed, True
        if self._transport is not None and not was_killed:
            _kill_group(self._transport.get_pid())

    def failure(self, output: Any = None) -> Produced | None:
        """Why a process that has ended gave no answer to trust."""
        assert self._transport is not None
        if self.overflowed:
            return self.error(f"The output is over the limit of {MAX_BODY_BYTES // MEBIBYTE} MiB.")
        if not (code := self._transport.get_returncode()):
            return None
        how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        lines = [line.strip() for line in self.log.decode(errors="replace").splitlines() if line.strip()]
        cause = next(filter(_ERROR_LINE.match, reversed(lines)), None) or " ".join(lines[-3:])
        return self.error(f"The command {how}{f': {cause[:_SUMMARY_CHARACTERS]}' if cause else '.'}", output)

    def error(self, message: str, output: Any = None) -> Produced:
        return Produced(output, error=message, log=self.log.decode(errors="replace") or None)

    def add_to_log(self, data: bytes) -> None:
        self.log += data
        if len(self.log) > _LOG_BYTES:
            # From the start of a word: the tail of a key would not be recognised, and so not masked.
            self.log[:] = b"".join(self.log[-_LOG_BYTES:].split(None, 1)[1:])

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        if self._killed:
            _kill_group(self._transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.add_to_log(data)
        elif len(self.output) > MAX_BODY_BYTES:
            self.overflowed = True
            self.kill()
        else:
            self.output += data

    def process_exited(self) -> None:
        self.kill()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._pipes_closed.set()
        if self._transport is not None:
            self._transport.close()


class Children:
    """The processes that a target has started, none of which may outlive the run."""

    def __init__(self) -> None:
        self._started: list[Process] = []

    def add(self, process: Process) -> None:
        self._started = [each for each in self._started if not each.is_closed]
        self._started.append(process)

    async def end(self) -> None:
        for process in self._started:
            process.kill()
        await wait_for(self._started)


async def wait_for(processes: Sequence[Process]) -> None:
    """For a moment only."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_EXIT_SECONDS):
            for process in processes:
                await process.wait()


def _kill_group(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True, check=False)
    else:
        # macOS says "not permitted" of a group that has only dead members.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
