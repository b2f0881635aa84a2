"""Our end of the process that runs the checks. It is replaced if a check hangs or kills it."""

import asyncio
from collections.abc import AsyncGenerator
from tempfile import TemporaryDirectory

import msgspec

from evaltap.core.errors import InputError
from evaltap.core.jsondata import to_json
from evaltap.core.score import Result, Score
from evaltap.monitor.children import Child
from evaltap.monitor.observed import Observed
from evaltap.monitor.scorer_process import LEAST_CHECK_SECONDS, Cleaner, Greeting, Scored, cleaned
from evaltap.suite import Suite

# A judge is asked up to three times, each with the whole time limit.
_TURNS_OF_A_JUDGE = 3


class Scorer:
    def __init__(self, suite: Suite) -> None:
        self._cleaner = Cleaner(suite)
        self._scratch = TemporaryDirectory(prefix="evaltap-")
        self._greeting = Greeting(str(suite.file), self._scratch.name, [check.identity for check in suite.checks])
        # The engine's own time limit comes first. This one is for code that cannot be interrupted.
        turns = sum(_TURNS_OF_A_JUDGE * len(check.judges) or 1 for check in suite.checks) + bool(suite.evidence)
        self._patience = max(suite.timeout, LEAST_CHECK_SECONDS) * turns + 3 * LEAST_CHECK_SECONDS
        self._child: Child | None = None
        self._turn = asyncio.Lock()

    async def start(self) -> Child:
        self._child = child = await Child.start("evaltap.monitor.scorer_process")
        child.send(to_json(self._greeting))
        answer = await child.receive(Greeting)
        if answer is None or answer.error:
            await self._drop_child()
            raise InputError(answer.error if answer else "The checks' process ended as it loaded the suite.")
        return child

    async def close(self) -> None:
        await self._drop_child()
        self._scratch.cleanup()

    async def score(self, batch: list[bytes]) -> AsyncGenerator[tuple[int, Scored], None]:
        """For each `Observed` in JSON, its position and its result, as they come."""
        async with self._turn:
            left = dict(enumerate(batch))
            while left:
                child, sent = self._child or await self.start(), list(left)
                child.send(b"[%s]" % b",".join(left.values()))
                while left and self._child:
                    position, scored = await self._next(child, sent, left)
                    del left[position]
                    yield position, scored

    async def _next(self, child: Child, sent: list[int], left: dict[int, bytes]) -> tuple[int, Scored]:
        try:
            async with asyncio.timeout(self._patience):
                if scored := await child.receive(Scored):
                    return sent[scored.position], scored
            why = "a check ended the process that it ran in"
        except TimeoutError:
            why = "a check could not be interrupted at its time limit"
        await self._drop_child()
        position, body = next(iter(left.items()))
        result = Result("error", [Score("(checks)", "error", None, why)])
        return position, cleaned(0, msgspec.json.decode(body, type=Observed), result, self._cleaner())

    async def _drop_child(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.kill()
