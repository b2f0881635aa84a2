"""Stages 2 and 3 for one execution: evidence, then scores."""

from collections import Counter
from collections.abc import Awaitable
from typing import Any

from msgspec import UNSET

from evaltap.core.check import Check, Context
from evaltap.core.clock import Clock
from evaltap.core.errors import Unanswered
from evaltap.core.jsondata import as_data, valid_text
from evaltap.core.score import Result, Score, outcome_of
from evaltap.core.trace import Trace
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

    __slots__ = ("_checks", "_clock", "_context", "_evidence", "collected")

    def __init__(self, context: Context, checks: list[Check], evidence: Evidence | None, clock: Clock) -> None:
        self._context = context
        self._checks = checks
        self._evidence = evidence
        self._clock = clock
        self.collected: Any = UNSET

    def __call__(self) -> Result | Awaitable[Result]:
        if self._context.trace.error is not None:
            return self._result([], self._checks)
        if self._evidence is not None:
            try:
                facts = self._evidence.collect(self._context)
                if hasattr(facts, "__await__"):
                    return self._after_evidence(facts)
                self.keep(as_data(facts))
            except _BROKEN as error:
                return self.without_evidence(error)
        return self._grade()

    def keep(self, facts: Any) -> None:
        self._context.evidence = self.collected = facts

    def without_evidence(self, error: BaseException) -> Result:
        return self._result([self._broken(_EVIDENCE, f"{_EVIDENCE}@", error)], self._checks)

    def broken(self, error: BaseException) -> Result:
        """The result when scoring as a whole was cut off."""
        return self._result(_renamed([self._broken(check.name, check.identity, error) for check in self._checks]), [])

    async def _after_evidence(self, pending: Awaitable[Any]) -> Result:
        try:
            self.keep(as_data(await pending))
        except _BROKEN as error:
            return self.without_evidence(error)
        result = self._grade()
        return result if isinstance(result, Result) else await result

    def _grade(self) -> Result | Awaitable[Result]:
        graded: list[Any] = []
        waiting = False
        for check in self._checks:
            self._clock.restart()
            try:
                scores = check.grade(self._context)
            except _BROKEN as error:
                scores = [self._broken(check.name, "", error)]
            waiting = waiting or type(scores) is not list
            graded.append(scores)
        self._clock.restart()
        return self._after_checks(graded) if waiting else self._collect(graded)

    async def _after_checks(self, graded: list[Any]) -> Result:
        for index, check in enumerate(self._checks):
            if type(graded[index]) is not list:
                try:
                    graded[index] = await graded[index]
                except _BROKEN as error:
                    graded[index] = [self._broken(check.name, "", error)]
                self._clock.restart()
        return self._collect(graded)

    def _collect(self, graded: list[list[Score]]) -> Result:
        scores = []
        for check, given in zip(self._checks, graded, strict=True):
            for score in given or [Score(check.name, "error", None, "the check gave no score")]:
                score.check = check.identity
                if score.reason:
                    score.reason = valid_text(score.reason[:_MAX_REASON])
                scores.append(score)
        return self._result(scores if len({score.name for score in scores}) == len(scores) else _renamed(scores), [])

    def _broken(self, name: str, identity: str, error: BaseException) -> Score:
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
        return result


def _add_usage(result: Result, trace: Trace) -> None:
    result.flags, result.tokens, result.cost = trace.flags, trace.tokens, trace.cost
    result.replayed_calls = sum(call.replayed for call in trace.calls)
    result.live_calls = len(trace.calls) - result.replayed_calls
    for call in trace.tool_calls:
        if not call.blocked:
            calls, failures = result.tools.get(call.name, (0, 0))
            result.tools[call.name] = (calls + 1, failures + tool_failed(call))


def _renamed(scores: list[Score]) -> list[Score]:
    """Two scores of one name would hide each other, so later ones are numbered."""
    taken, seen = {score.name for score in scores}, Counter[str]()
    for score in scores:
        name = score.name
        seen[name] += 1
        while seen[name] > 1 and score.name in taken:
            score.name = f"{name}_{seen[name]}"
            seen[name] += score.name in taken
        taken.add(score.name)
    return scores
