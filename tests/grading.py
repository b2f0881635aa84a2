"""Grading one output with one check, as the engine would."""

import asyncio
from pathlib import Path

from evaltap.checks.specs import build_check
from evaltap.core.case import Case
from evaltap.core.check import Check, Context
from evaltap.core.errors import CheckError, Unanswered
from evaltap.core.score import Score
from evaltap.core.trace import Trace


def grade(check, output="done", expected=None, inputs=None, **trace):
    """`check` is a check or its spec."""
    check = check if isinstance(check, Check) else build_check(check, Path())
    case = Case("case", inputs or {}, expected)
    if check.validate:
        check.validate(case)
    try:
        scores = check.grade(Context(case, Trace(output, **trace)))
        [score] = scores if isinstance(scores, list) else asyncio.run(scores)
    except Unanswered as error:
        return Score(check.name, "failed", 0.0, str(error))
    except CheckError as error:
        return Score(check.name, "error", None, str(error))
    return score


def passes(*arguments, **options):
    score = grade(*arguments, **options)
    assert score.status in ("passed", "failed"), score
    assert score.status == "passed" or score.reason
    return score.status == "passed"
