"""A suite's cases and checks, in the shapes that DSPy's optimisers take."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

from evaltap.core.check import Context
from evaltap.core.clock import Clock
from evaltap.core.errors import CheckError, InputError, did_you_mean
from evaltap.core.jsondata import as_data
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.scoring import Scoring
from evaltap.optimize.splits import split_cases
from evaltap.optimize.trials import share_passed
from evaltap.suite import Suite

_CASE = "evaltap_case"


def examples(suite: Suite, split: str, output: str | None) -> list[Any]:
    splits = split_cases(suite.cases)
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    if split not in parts:
        raise InputError(f"There is no split `{split}`.", did_you_mean(split, parts))
    example = import_module("dspy").Example
    made = []
    for case in parts[split]:
        labels = {output: case.expected} if output else case.expected if isinstance(case.expected, dict) else {}
        made.append(example(**labels | case.inputs | {_CASE: case.id}).with_inputs(*case.inputs))
    return made


def metric(suite: Suite) -> Callable[..., float]:
    suite.validate(suite.cases)
    for check in suite.all_checks():
        if check.judges or check.needs_calls:
            fix = "Leave it out of this suite, or use `evaltap optimize`."
            raise InputError(f"The check `{check.name}` needs the tap, which DSPy's optimisers run without.", fix)
    cases = {case.id: case for case in suite.cases}

    def score(example: Any, prediction: Any, trace: Any = None, *_: Any) -> float:
        case = cases[example[_CASE]]
        context = Context(case, Trace(as_data(prediction), from_objects=True), returned=prediction)
        result = Scoring(context, suite.checks_of(case), suite.evidence, Clock(math.inf))()
        if not isinstance(result, Result):
            import asyncio

            host = OwnLoop()
            result = run_blocking(host.wait(asyncio.ensure_future(result, loop=host.loop)))
        for broken in (each for each in result.scores if each.status == "error"):
            raise CheckError(f"The check `{broken.name}` broke on case {case.id}: {broken.reason}")
        # DSPy passes a trace when it picks demonstrations, and takes any number but 0 for a pass.
        return share_passed(result) if trace is None else float(result.outcome == "passed")

    return score
