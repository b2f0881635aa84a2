"""Processes of our own, spoken to in frames of JSON over their standard streams."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

_HEADER = 8


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(_HEADER) + body


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._in, self._out = process, process.stdin, process.stdout

    @classmethod
    async def start(cls, module: str) -> "Child":
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, so that Ctrl-C reaches only us and the work in hand is finished.
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", module, stdin=pipe, stdout=pipe, start_new_session=True
        )
        return cls(process)

    def send(self, body: bytes) -> None:
        self._in.write(frame(body))

    async def receive(self, kind: Any) -> Any:
        """None once it has ended."""
        try:
            size = int.from_bytes(await self._out.readexactly(_HEADER))
            return msgspec.json.decode(await self._out.readexactly(size), type=kind)
        except asyncio.IncompleteReadError:
            return None

    def dismiss(self) -> None:
        """It ends when its input does, and so also if we are killed."""
        self._in.close()

    async def kill(self) -> None:
        self.dismiss()
        with suppress(ProcessLookupError):
            self._process.kill()
        # Whatever a check has started may hold the pipes open.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 2)


class Parent:
    """The child's end. What the user's code prints or reads does not touch our streams."""

    def __init__(self) -> None:
        # A service manager signals every process, and the parent decides the order.
        signal.signal(signal.SIGTERM, lambda *_: None)
        self._in: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._out: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def send(self, body: bytes) -> None:
        with suppress(BrokenPipeError):  # The parent has gone, which `receive` will show.
            self._out.write(frame(body))
            self._out.flush()

    def receive(self, kind: Any) -> Any:
        size = int.from_bytes(self._in.read(_HEADER))
        body = self._in.read(size)
        return msgspec.json.decode(body, type=kind) if size and len(body) == size else None
