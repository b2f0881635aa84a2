"""Runs the checks, in a process that they may slow, hang or crash. Nothing personal leaves it."""

import os
import re
import sys
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, structs

from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.clock import Clock
from evaltap.core.errors import InputError
from evaltap.core.jsondata import to_json
from evaltap.core.question import Question
from evaltap.core.score import Result
from evaltap.core.secrets import Secrets
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.runner import Runner, Work
from evaltap.engine.scoring import Scoring
from evaltap.monitor.applicable import Applicable
from evaltap.monitor.children import Parent
from evaltap.monitor.leaving import CleaningStream, CleaningTap
from evaltap.monitor.observed import Kept, Observed
from evaltap.monitor.redaction import Redactor
from evaltap.monitor.scratch import scratch_store
from evaltap.suite import Suite
from evaltap.suite.file import load_suite
from evaltap.tap import OUTSIDE, Scope
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay

if TYPE_CHECKING:
    from evaltap.models.judging import Judges

# Built-in checks load their libraries on first use, which a tight limit must not cut off.
LEAST_CHECK_SECONDS = 2.0
# Where cores are few, the proxy and the app come first.
_NICENESS = 5
_MAX_ERROR = 4_000


class Greeting(Struct):
    """What the process is told, and with `error` what it answers."""

    suite: str
    scratch: str
    # Those of the checks that the monitor began with.
    identities: list[str]
    error: str | None = None


class Scored(Struct):
    position: int
    result: Result
    kept: Kept


class Cleaner:
    """Makes a redactor for each trace."""

    def __init__(self, suite: Suite) -> None:
        self._secrets = Secrets()
        self._secrets.add_environment(os.environ)
        self._keys_only = suite.monitor.personal_data == "keep"
        try:
            self._patterns = [re.compile(pattern) for pattern in suite.monitor.also_remove]
        except re.error as error:
            problem = InputError(f"This is not a valid pattern: {error}.", path=("monitor", "also_remove"))
            raise suite.located(problem) from None

    def __call__(self) -> Redactor:
        return Redactor(self._secrets, self._patterns, keys_only=self._keys_only)


def cleaned(position: int, observed: Observed, result: Result, redactor: Redactor) -> Scored:
    trace, origin = observed.trace, observed.origin
    tool_calls = [{"name": call.name, "arguments": call.arguments, "result": call.result} for call in trace.tool_calls]
    plain_origin, *rest = redactor.whole([msgspec.to_builtins(origin), observed.inputs, trace.output, tool_calls])
    kept = Kept(msgspec.convert(plain_origin, type(origin)), *rest)
    if any(score.reason for score in result.scores):
        # A reason may quote these too.
        redactor.data([observed.metadata, [[call.request, call.reply.text] for call in trace.calls]])
    for score in result.scores:
        score.name, score.reason = redactor.text(score.name), score.reason and redactor.reason(score.reason)
        score.value = redactor.reason(score.value) if isinstance(score.value, str) else None
    error = result.error and redactor.reason(result.error)[:_MAX_ERROR]
    return Scored(position, Result(result.outcome, result.scores, error, result.not_run, result.flags), kept)


class _Scorer:
    def __init__(self, suite: Suite, parent: Parent, scratch: str) -> None:
        self._suite, self._parent, self._scratch = suite, parent, scratch
        self._applicable, self._cleaner = Applicable(suite), Cleaner(suite)
        self._specs = [spec for check in self._applicable.checks for spec in check.judges]
        self._runner, self._http = Runner(OwnLoop()), Http()
        self._tap: CleaningTap | None = None

    def clean_what_leaves(self, stack: ExitStack) -> None:
        if self._suite.evidence or any(check.runs_user_code for check in self._applicable.checks):
            self._tap = CleaningTap(stack.enter_context(scratch_store(self._scratch)), self._cleaner)

    def require_keys(self) -> None:
        with ExitStack() as stack:
            if judges := self._judges(stack):
                judges.require_keys()

    async def score(self, batch: list[Observed]) -> None:
        with ExitStack() as stack:
            judges, running = self._judges(stack), 0
            limit = judges.concurrency if judges else 1
            for position, observed in enumerate(batch):
                work = self._work(position, observed, judges)
                if self._runner.start(work, report=False):
                    self._answer(work)
                else:
                    running += 1
                while running >= limit or (running and position == len(batch) - 1):
                    for ended in await self._runner.ended():
                        running -= 1
                        self._answer(ended)

    def _judges(self, stack: ExitStack) -> "Judges | None":
        if not self._specs:
            return None
        from evaltap.models.judging import Judges

        store = stack.enter_context(scratch_store(self._scratch))
        return Judges(store, self._http, Replay(store.replies, "monitor"), self._specs, identities=[])

    def _work(self, position: int, observed: Observed, judges: "Judges | None") -> Work:
        """Checks see the trace as it was, or one for leaked data would pass. What a model is asked is cleaned."""
        case = Case(observed.id, observed.inputs, metadata=observed.metadata)
        context, redactor = Context(case, observed.trace), self._cleaner()
        clock = Clock(max(self._suite.timeout, LEAST_CHECK_SECONDS))
        if judges:
            context.ask = partial(_ask, judges, Scope(case.id, 0, clock), redactor)
        checks = self._applicable.checks_for(case, observed.shows_calls)
        scoring = Scoring(context, checks, self._applicable.evidence(), clock)
        scope = self._tap.scope_with(redactor) if self._tap else OUTSIDE
        return Work(scoring, scope, clock, False, (position, observed, scoring, redactor))

    def _answer(self, work: Work) -> None:
        position, observed, scoring, redactor = work.owner
        result = work.value if work.error is None else scoring.broken(work.error)
        self._parent.send(to_json(cleaned(position, observed, result, redactor)))


async def _ask(judges: "Judges", scope: Scope, redactor: Redactor, spec: Any, question: Question) -> Any:
    system, user = redactor.text(question.system), redactor.text(question.user)
    return await judges.ask(scope, spec, structs.replace(question, system=system, user=user))


def _serve(parent: Parent, stack: ExitStack) -> None:
    greeting = parent.receive(Greeting)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        # Before the user's code is loaded, since a logger keeps the stream that it was made with.
        sys.stdout = sys.stderr = printed = CleaningStream(sys.stderr)
        suite = load_suite(greeting.suite)
        printed.new_redactor = Cleaner(suite)
        if [check.identity for check in suite.checks] != greeting.identities:
            raise InputError("The suite's checks have changed since the monitor began.", "Start it again.")
        scorer = _Scorer(suite, parent, greeting.scratch)
        scorer.require_keys()
        scorer.clean_what_leaves(stack)
    except InputError as error:
        greeting.error = str(error)
    parent.send(to_json(greeting))
    while not greeting.error and (batch := parent.receive(list[Observed])):
        run_blocking(scorer.score(batch))


if __name__ == "__main__":
    with ExitStack() as lasting:
        _serve(Parent(), lasting)
    os._exit(0)  # A check may have left threads behind.
