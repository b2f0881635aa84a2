"""A program that reads the inputs as JSON and writes its answer."""

import os
import shlex
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash, to_json
from evaltap.core.run import TargetIdentity
from evaltap.tap import Scope
from evaltap.targets.target import Produced, Target

_LOG_CHARACTERS = 4_000


class CommandTarget(Target):
    def __init__(self, command: list[str] | str, folder: Path) -> None:
        self._words = shlex.split(command) if isinstance(command, str) else command
        self._folder = folder
        if not self._words or not (shutil.which(self._words[0]) or shutil.which(str(folder / self._words[0]))):
            raise InputError("The command's program was not found.", "Install it, or give its path.")
        files = [(folder / word).read_bytes() for word in self._words[1:] if (folder / word).is_file()]
        self.identity = TargetIdentity("command", shlex.join(self._words), content_hash((self._words, files)))

    async def call(self, case: Case, scope: Scope) -> Produced:
        import asyncio
        from subprocess import PIPE

        process = await asyncio.create_subprocess_exec(
            *self._words, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=self._folder, start_new_session=True
        )
        try:
            output, errors = await process.communicate(to_json(case.inputs) + b"\n")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        text, log = output.decode(errors="replace").rstrip("\r\n"), errors.decode(errors="replace")[-_LOG_CHARACTERS:]
        if process.returncode:
            last_line = log.strip().rpartition("\n")[2]
            return Produced(text, error=f"The command exited with {process.returncode}: {last_line}", log=log)
        return Produced(text)
