"""Stages 2 and 3 for one execution: evidence, then scores."""

from collections.abc import Awaitable
from types import CoroutineType
from typing import Any

from msgspec import UNSET

from evaltap.core.answer import transcript_in
from evaltap.core.check import Check, Context
from evaltap.core.clock import Clock
from evaltap.core.errors import CheckError, Unanswered
from evaltap.core.jsondata import as_data, valid_text
from evaltap.core.score import Result, Score, outcome_of
from evaltap.core.trace import TIMED_OUT, Trace
from evaltap.engine.naming import numbered
from evaltap.engine.runner import is_awaitable
from evaltap.engine.watchdog import TimeUp
from evaltap.suite import Evidence
from evaltap.text.tool_errors import tool_failed
from evaltap.usercode import describe

_MAX_REASON = 4_000
_EVIDENCE = "evidence"
# SystemExit too: a check that calls `sys.exit` must not end the run, least of all with 0.
_BROKEN = (Exception, SystemExit, TimeUp)


class Scoring:
    """Calling it gives the result, or an awaitable of it if any of the user's functions is async."""

    __slots__ = ("_checks", "_clock", "_context", "_evidence", "_graded", "_timed_out", "collected")

    def __init__(self, context: Context, checks: list[Check], evidence: Evidence | None, clock: Clock) -> None:
        self._context = context
        self._checks = checks
        self._evidence = evidence
        self._clock = clock
        # For each check so far, its scores or an awaitable of them.
        self._graded: list[Any] = []
        self._timed_out = False
        self.collected: Any = UNSET

    def __call__(self) -> Result | Awaitable[Result]:
        if self._context.trace.error is not None:
            return self._result([], self._checks)
        if self._evidence is not None:
            try:
                facts = self._evidence.collect(self._context)
                if is_awaitable(facts):
                    return self._after_evidence(facts)
                self._take_evidence(facts)
            except _BROKEN as error:
                return self.without_evidence(error)
        return self._grade()

    def keep(self, facts: Any) -> None:
        self._context.evidence = self.collected = facts

    def without_evidence(self, error: BaseException) -> Result:
        return self._result([self._broken(_EVIDENCE, error, f"{_EVIDENCE}@")], self._checks)

    def broken(self, error: BaseException) -> Result:
        """The result when scoring was cut off from outside. Checks that had ended keep their scores."""
        if self._context.trace.error is not None:
            return self._result([], self._checks)
        if self._evidence is not None and self.collected is UNSET:
            return self.without_evidence(error)
        graded, cause = self._graded + [None] * (len(self._checks) - len(self._graded)), error
        for index, check in enumerate(self._checks):
            if type(graded[index]) is not list:
                graded[index] = [self._broken(check.name, cause)]
                cause = CheckError(f"it had to wait for `{check.name}`, which was cut off") if cause is error else cause
        return self._collect(graded)

    def _take_evidence(self, facts: Any) -> None:
        facts = as_data(facts)
        self._next_turn()
        self.keep(facts)

    def _next_turn(self) -> None:
        """Each function has the whole time limit. One that swallowed its interruption is still too late."""
        if not self._clock.restart():
            raise TimeUp

    async def _after_evidence(self, pending: Awaitable[Any]) -> Result:
        try:
            self._take_evidence(await pending)
        except _BROKEN as error:
            return self.without_evidence(error)
        result = self._grade()
        return result if isinstance(result, Result) else await result

    def _grade(self) -> Result | Awaitable[Result]:
        waiting = False
        for check in self._checks:
            try:
                if check.needs_calls:
                    _require_trajectory(self._context.trace)
                scores = check.grade(self._context)
                if not self._clock.restart() and check.runs_user_code:
                    raise TimeUp
            except _BROKEN as error:
                self._clock.restart()
                scores = [self._broken(check.name, error)]
            waiting = waiting or type(scores) is not list
            self._graded.append(scores)
        return self._after_checks() if waiting else self._collect(self._graded)

    async def _after_checks(self) -> Result:
        graded = self._graded
        try:
            for index, check in enumerate(self._checks):
                if type(graded[index]) is not list:
                    try:
                        scores = await graded[index]
                        self._next_turn()
                    except _BROKEN as error:
                        self._clock.restart()
                        scores = [self._broken(check.name, error)]
                    graded[index] = scores
        finally:
            for unawaited in graded:
                if type(unawaited) is CoroutineType:
                    unawaited.close()
        return self._collect(graded)

    def _collect(self, graded: list[list[Score]]) -> Result:
        scores = []
        for check, given in zip(self._checks, graded, strict=True):
            for score in given or [Score(check.name, "error", None, "the check gave no score")]:
                score.check = check.identity
                if score.reason:
                    score.reason = valid_text(score.reason[:_MAX_REASON])
                scores.append(score)
        if len({score.name for score in scores}) < len(scores):
            for score, name in zip(scores, numbered([score.name for score in scores]), strict=True):
                score.name = name
        return self._result(scores, [])

    def _broken(self, name: str, error: BaseException, identity: str = "") -> Score:
        self._timed_out |= isinstance(error, TimeUp)
        if isinstance(error, Unanswered):
            return Score(name, "failed", 0, str(error), identity)
        reason = f"took longer than {self._clock.limit:g} s" if isinstance(error, TimeUp) else describe(error)
        return Score(name, "error", None, reason, identity)

    def _result(self, scores: list[Score], not_run: list[Check]) -> Result:
        trace = self._context.trace
        result = Result("error" if trace.error is not None else outcome_of(scores), scores, trace.error)
        result.seconds = trace.seconds
        if not_run:
            result.not_run = [check.identity for check in not_run]
        if trace.calls or trace.tool_calls or trace.flags:
            _add_usage(result, trace)
        if self._timed_out:
            result.flags = [*result.flags, TIMED_OUT]
        return result


def _require_trajectory(trace: Trace) -> None:
    """A live app that made no call has shown that. A recorded answer without its messages shows nothing."""
    if trace.seconds is None and not trace.tool_calls and transcript_in(trace.output) is None:
        raise CheckError("this recorded output has no messages, so its tool calls are unknown")


def _add_usage(result: Result, trace: Trace) -> None:
    result.flags, result.tokens, result.cost = trace.flags, trace.tokens, trace.cost
    result.replayed_calls = sum(call.replayed for call in trace.calls)
    result.live_calls = len(trace.calls) - result.replayed_calls
    for call in trace.tool_calls:
        if not call.blocked:
            calls, failures = result.tools.get(call.name, (0, 0))
            result.tools[call.name] = (calls + 1, failures + tool_failed(call))
