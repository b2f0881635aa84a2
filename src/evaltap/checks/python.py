"""Checks that users write as plain functions."""

import math
from collections.abc import Awaitable, Callable
from numbers import Real
from typing import Any

from evaltap.checks.covering import Covers, declared
from evaltap.checks.verdicts import read_verdicts
from evaltap.core.check import Check, Context
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.score import Score
from evaltap.usercode import fingerprint, name_of
from evaltap.usercode.arguments import CHECK_ARGUMENTS, bind_by_name


def python_check(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    threshold: float | None = None,
    covers: Covers | None = None,
) -> Check:
    """A check from a function. With a `threshold`, any score at or above it passes."""
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"The threshold {threshold!r} is not a number.", "Give the least score that passes.")
    label = name or name_of(function)
    function = _function_of(function)
    call = bind_by_name(function, CHECK_ARGUMENTS)

    def read(returned: Any) -> list[Score]:
        scores = read_verdicts(returned, label, threshold)
        if name:
            for score in scores:
                score.name = name if len(scores) == 1 else f"{name}.{score.name}"
        return scores

    async def read_later(pending: Awaitable[Any]) -> list[Score]:
        return read(await pending)

    def grade(context: Context) -> list[Score] | Awaitable[list[Score]]:
        returned = call(context)
        return read_later(returned) if hasattr(returned, "__await__") else read(returned)

    version = content_hash([fingerprint(function), None if threshold is None else float(threshold)], 8)
    return declared(Check(label, version, grade, runs_user_code=True), covers)


def _function_of(evaluator: Any) -> Any:
    """What to call of LangSmith's `@run_evaluator` objects and `RunEvaluator` classes."""
    if not hasattr(evaluator, "evaluate_run"):
        return evaluator
    if isinstance(evaluator, type):
        raise InputError(f"`{evaluator.__name__}` is a class.", f"Pass an instance: `{evaluator.__name__}()`.")
    if hasattr(evaluator, "__wrapped__"):
        return evaluator.__wrapped__
    only_async = getattr(evaluator.evaluate_run, "__isabstractmethod__", False)
    return evaluator.aevaluate_run if only_async else evaluator.evaluate_run
