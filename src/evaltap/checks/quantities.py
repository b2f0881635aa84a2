"""Checks of a number in the answer, and of what the answer cost."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from evaltap.checks.bounds import Bounds
from evaltap.checks.builtin import EXPECTED, PASS, Finding, Rule, builtin, fail
from evaltap.checks.reading import Unmet, text_of
from evaltap.core.check import Context
from evaltap.core.errors import CheckError, InputError
from evaltap.text.normalise import normalise, quote

if TYPE_CHECKING:
    from decimal import Decimal

    from evaltap.text.numbers import Number

Amount = Annotated[float, Meta(ge=0, le=1e300)]
Pick = Literal["only", "first", "last"]


@builtin()
def number(
    value: int | float | str = EXPECTED, *, tolerance: Amount = 0, relative_tolerance: Amount = 0, pick: Pick = "only"
) -> Rule:
    """The number in the answer is the value, within a tolerance."""
    from decimal import Decimal

    wanted = [each.value for each in _numbers(normalise(str(value)))]
    if len(wanted) != 1:
        raise InputError(f"{quote(value)} is not one number.", "Write it like 1200, 1,200 or 3만.", path=("value",))
    slack = max(Decimal(str(tolerance)), abs(wanted[0]) * Decimal(str(relative_tolerance)))

    def rule(context: Context) -> Finding:
        found = _number_in(context, pick)
        if abs(found - wanted[0]) <= slack:
            return PASS
        within = f" within {slack:f}" if slack else ""
        return fail(f"the number is {quote(f'{found:f}')}, expected {quote(f'{wanted[0]:f}')}{within}")

    return rule


@builtin()
def number_between(*, min: float | None = None, max: float | None = None, pick: Pick = "only") -> Rule:
    """The number in the answer lies in a range, ends included."""
    bounds = Bounds.needed(None, min, max)

    def rule(context: Context) -> Finding:
        found = _number_in(context, pick)
        bound = bounds.unmet(float(found))
        return fail(f"the number is {quote(f'{found:f}')}, expected {bound}") if bound else PASS

    return rule


@builtin("trace")
def max_seconds(limit: Amount) -> Rule:
    """The app answered in this time or less."""
    unknown = "The latency is unknown: this output was not timed."
    return lambda context: _within(context.trace.seconds, limit, "seconds", unknown)


@builtin("trace", needs_calls=True)
def max_tokens(limit: Amount) -> Rule:
    """The app's model calls used this many tokens or fewer, input and output together."""
    unknown = "The token count is unknown: no model call was seen, or one reported no usage."
    return lambda context: _within(context.trace.tokens, limit, "tokens", unknown)


@builtin("trace", needs_calls=True)
def max_cost(limit: Amount) -> Rule:
    """The app's model calls cost this many US dollars or fewer."""
    unknown = "The cost is unknown: no model call was seen, or one has no known price or usage."
    return lambda context: _within(context.trace.cost, limit, "US dollars", unknown)


def _within(used: float | None, limit: float, unit: str, unknown: str) -> Finding:
    if used is None:
        raise CheckError(unknown)
    # A sum of prices carries rounding error.
    return PASS if round(used, 12) <= limit else fail(f"it took {used:.7g} {unit}, over the limit of {limit:.7g}")


def _numbers(text: str) -> "list[Number]":
    from evaltap.text.numbers import numbers_in

    return list(numbers_in(text))


def _number_in(context: Context, pick: Pick) -> "Decimal":
    text = normalise(text_of(context)).replace("{,}", ",")  # LaTeX's thousands separator.
    found = _numbers(text)
    if not found:
        raise Unmet(f"the answer has no number: {quote(text)}")
    if pick == "only" and len({each.value for each in found}) > 1:
        listed = quote(", ".join(f"{each.value:f}" for each in found[:10]))
        raise Unmet(f"the answer has several numbers, {listed}; `pick: first` or `pick: last` chooses one")
    chosen = found[-1 if pick == "last" else 0]
    before, after = text[max(0, chosen.start - 8) : chosen.start], text[chosen.end : chosen.end + 8]
    # The 4 of "4/5" may be a rating, but the 5 is never the answer.
    if re.search(r"(?:\d ?/ ?|\^[{(]?|frac\{|\}\{|√|sqrt[{(]|분의 ?|分[之の])\Z", before) or re.match(
        r"\^[{(]?-?\d|[²³]| ?(?:분의|分[之の]) ?\d", after
    ):
        raise Unmet(f"the number is part of a fraction, root or power: {quote(before + text[chosen.start :], 30)}")
    return chosen.value
