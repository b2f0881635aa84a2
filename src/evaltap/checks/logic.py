"""Checks made of other checks."""

from collections.abc import Awaitable, Callable
from typing import Any

from evaltap.checks.builtin import Builtin
from evaltap.checks.covering import Covers, declared, of_combination
from evaltap.checks.python import python_check
from evaltap.checks.reading import Unmet
from evaltap.core.case import Case
from evaltap.core.check import Check, Context
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.score import Score

Member = Check | Callable[..., Any]
# What one member gave.
Outcome = list[Score] | Unmet
# Whether it passed, and why.
Verdict = tuple[bool, str]


def not_(check: Member, *, name: str = "not", covers: Covers | None = None) -> Check:
    """The check fails. An error, a skip or a missing answer stays what it is."""

    def decide(verdicts: list[Verdict]) -> Verdict:
        [(passed, reason)] = verdicts
        return (False, f"must not pass, but did: {reason}") if passed else (True, "")

    return declared(_combine("not", name, (check,), decide), covers)


def any_(*checks: Member, name: str = "any", covers: Covers | None = None) -> Check:
    """At least one of the checks passes."""

    def decide(verdicts: list[Verdict]) -> Verdict:
        passes = [verdict for verdict in verdicts if verdict[0]]
        return passes[0] if passes else (False, "none passed: " + "; ".join(reason for _, reason in verdicts))

    return declared(_combine("any", name, checks, decide), covers)


def all_(*checks: Member, name: str = "all", covers: Covers | None = None) -> Check:
    """Every one of the checks passes."""
    return declared(_combine("all", name, checks, _every), covers)


def _every(verdicts: list[Verdict]) -> Verdict:
    failures = [reason for passed, reason in verdicts if not passed]
    return not failures, "; ".join(failures or (reason for _, reason in verdicts))


def _combine(kind: str, name: str, members: tuple[Member, ...], decide: Callable[[list[Verdict]], Verdict]) -> Check:
    if not members or not all(isinstance(member, Check) or callable(member) for member in members):
        raise InputError(f"`{kind}` needs checks or functions.", "Give each as an argument of its own.")
    checks = [as_check(member) for member in members]
    validators = [check.validate for check in checks if check.validate]

    def validate(case: Case) -> None:
        for each in validators:
            each(case)

    def grade(context: Context, done: tuple[Outcome, ...] = ()) -> list[Score] | Awaitable[list[Score]]:
        for check in checks[len(done) :]:
            try:
                scores = check.grade(context)
            except Unmet as unmet:
                done += (unmet,)
                continue
            if not isinstance(scores, list):
                return resume(context, done, scores)
            done += (scores,)
        return [_conclude(kind, name, done, decide)]

    async def resume(context: Context, done: tuple[Outcome, ...], waiting: Awaitable[list[Score]]) -> list[Score]:
        try:
            done += (await waiting,)
        except Unmet as unmet:
            done += (unmet,)
        rest = grade(context, done)
        return rest if isinstance(rest, list) else await rest

    combined = Check(
        name,
        content_hash([kind, [check.version for check in checks]]),
        grade,
        validate if validators else None,
        runs_user_code=any(check.runs_user_code for check in checks),
        needs_calls=any(check.needs_calls for check in checks),
        judges=tuple(spec for check in checks for spec in check.judges),
    )
    return of_combination(combined, kind, checks)


def as_check(member: Member) -> Check:
    """`checks.json` stands for `checks.json()`, as a suite file allows."""
    if isinstance(member, Builtin):
        return member()
    return member if isinstance(member, Check) else python_check(member)


def _conclude(kind: str, name: str, outcomes: tuple[Outcome, ...], decide: Callable[[list[Verdict]], Verdict]) -> Score:
    graded = [outcome for outcome in outcomes if isinstance(outcome, list)]
    for score in (score for scores in graded for score in scores):
        if score.status == "error":
            return Score(name, "error", None, f"`{score.name}`: {score.reason}")
        # Where such a score is 1, its worst, it would be taken for a pass.
        if score.status == "measured" and isinstance(score.value, int | float):
            return _unjudged(kind, name)
    verdicts = [verdict for verdict in map(_verdict, graded) if verdict]
    unmet = [outcome for outcome in outcomes if isinstance(outcome, Unmet)]
    if unmet and not (kind == "any" and any(passed for passed, _ in verdicts)):
        raise unmet[0]
    if verdicts:
        passed, reason = decide(verdicts)
        return Score(name, "passed" if passed else "failed", float(passed), reason)
    if all(score.status == "skipped" for scores in graded for score in scores):
        return Score(name, "skipped", None, "no check inside it applies")
    return _unjudged(kind, name)


def _unjudged(kind: str, name: str) -> Score:
    return Score(name, "error", None, f"`{kind}` needs a pass or a fail, but got a measurement. Set a `threshold`.")


def _verdict(scores: list[Score]) -> Verdict | None:
    """None if the member neither passed nor failed."""
    decided = [score for score in scores if score.status in ("passed", "failed")]
    return _every([(s.status == "passed", s.reason or f"`{s.name}`") for s in decided]) if decided else None
