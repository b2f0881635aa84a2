"""Checks that users write as plain functions."""

from collections.abc import Awaitable, Callable
from typing import Any

from evaltap.checks.verdicts import read_verdicts
from evaltap.core.check import Check, Context
from evaltap.core.jsondata import content_hash
from evaltap.core.score import Score
from evaltap.usercode import fingerprint, name_of
from evaltap.usercode.arguments import CHECK_ARGUMENTS, bind_by_name


def python_check(function: Callable[..., Any], *, name: str | None = None, threshold: float | None = None) -> Check:
    """A check from a function. With a `threshold`, any score at or above it passes."""
    # LangSmith's `@run_evaluator` keeps the function in `func`; its evaluator classes have only the method.
    if hasattr(function, "evaluate_run") and hasattr(function, "func"):
        function = function.func
    label = name or name_of(function)
    function = getattr(function, "evaluate_run", function)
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

    return Check(label, content_hash([fingerprint(function), threshold], 8), grade, runs_user_code=True)
