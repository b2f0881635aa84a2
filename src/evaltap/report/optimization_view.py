"""An optimisation's outcome, and whether the app has adopted it."""

from collections.abc import Iterator

from evaltap.core.words import counted
from evaltap.optimize.delivery import variant_yaml
from evaltap.optimize.outcome import Optimization, Verification
from evaltap.report.blocks import Block, Heading, Line, Table, Verbatim, duration, p_text, percent, points, preview

_CASES_SHOWN = 3


def optimization_blocks(outcome: Optimization) -> Iterator[Block]:
    yield Heading(f"Optimisation {outcome.id} of {outcome.suite}")
    if raced := [each for each in outcome.tried if not each.rejected]:
        yield Table(
            ["Kind", "Candidate", "Validation cases", "Checks passed"],
            [
                [each.kind, each.description + " (best)" * each.is_winner, f"{each.cases:,}", percent(each.share)]
                for each in raced
            ],
            right=(2, 3),
        )
    for kind, why in dict.fromkeys((each.kind, each.rejected) for each in outcome.tried if each.rejected):
        yield Line(f"Rejected ({kind}): {preview(why, 200)}", "dim")
    yield from (Line(note, "warn") for note in outcome.notes)
    roles = ", ".join(f"{role} {calls:,}" for role, calls in outcome.calls_by_role.items())
    cost = "" if outcome.dollars is None else f" and ${outcome.dollars:,.4g}"
    yield Line(f"{counted(outcome.calls, 'model call')} ({roles}) took {duration(outcome.seconds)}{cost}.")
    yield from _test_blocks(outcome)
    if outcome.variant is None or outcome.comparison is None:
        yield Line(f"No proven gain. {outcome.reason} The app's prompt stands.", "warn")
        return
    yield Verbatim(outcome.comparison.prompt_diff, is_diff=True)
    yield Verbatim(variant_yaml(outcome.variant))
    yield from (Line(f"Wrote {path}", "dim") for path in outcome.files)
    yield Line(f"Improved. {outcome.reason}", "good")
    yield Line("Once the app has the new prompt, `evaltap optimize --verify` checks what it sends.", "dim")


def _test_blocks(outcome: Optimization) -> Iterator[Block]:
    cases = counted(outcome.splits["test"], "test case")
    if (comparison := outcome.comparison) is None:
        if outcome.before is not None:
            yield Line(f"On {cases}, the starting prompt passes {percent(outcome.before)}.")
        return
    low, high = map(points, comparison.interval)
    yield Line(
        f"On {cases}: {percent(outcome.before)} before, {percent(outcome.after)} after; "
        f"{points(comparison.difference)} points ({low} to {high}), two-sided p = {p_text(comparison.p_value)}."
    )
    if tokens := comparison.measures.get("tokens"):
        yield Line(f"Tokens for a case: {tokens.before:,.0f} before, {tokens.after:,.0f} after.")
    if seconds := comparison.measures.get("seconds"):
        yield Line(f"Time for a case: {duration(seconds.before)} before, {duration(seconds.after)} after.")
    for name, guard in outcome.guards.items():
        yield Line(f"The suite {name}: {percent(guard.before)} before, {percent(guard.after)} after.")
    if outcome.test_uses > 1:
        uses = f"These test cases have now judged {outcome.test_uses} optimisations."
        yield Line(f"{uses} Each is another chance of a false gain: add fresh ones.", "warn")


def verification_blocks(verification: Verification) -> Iterator[Block]:
    scored = f"the requests that optimisation {verification.optimization} scored"
    if verification.exit_code == 0:
        yield Line(f"In {counted(verification.same, 'execution')}, the app sends exactly {scored}.", "good")
        return
    for case, difference in list(verification.different.items())[:_CASES_SHOWN]:
        yield Line(f"{case}: {preview(difference, 600)}")
    yield Line(f"On {counted(len(verification.different), 'case')}, the app does not send {scored}.", "bad")
