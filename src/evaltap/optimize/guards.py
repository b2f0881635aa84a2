"""Other suites that the winner must not make worse."""

from msgspec import structs

from evaltap.core.comparison import Comparison
from evaltap.core.run import Run
from evaltap.core.urls import split_url
from evaltap.core.variant import Variant
from evaltap.optimize.trials import Trials
from evaltap.suite import Suite
from evaltap.tap.budget import Amounts
from evaltap.wire import FORMATS

_PROBED_CASES = 3


def cost_to_guard(trials: Trials, guard: Suite) -> Amounts:
    trials.probe(guard.cases[:_PROBED_CASES], guard)
    return trials.most_for(Variant(), guard) * (2 * len(guard.cases) * guard.repeats)


def compare_guard(trials: Trials, guard: Suite, variant: Variant) -> Comparison | None:
    """None if the winner changes none of its requests."""
    before = trials.run(Variant(), guard.cases, guard.repeats, guard)
    applied = _applied(trials, before, variant)
    kept = [each for at, each in enumerate(variant.replace) if f"replace[{at}]" in applied]
    if not applied:
        return None
    return trials.compare(before, trials.run(structs.replace(variant, replace=kept), guard.cases, guard.repeats, guard))


def _applied(trials: Trials, run: Run, variant: Variant) -> set[str]:
    stored, applied = trials.store.executions(run), set[str]()
    for slot in stored.traced():
        for call in trace.app_calls if (trace := stored.trace(*slot)) else ():
            applied |= FORMATS[call.format].rewrite(split_url(call.url)[1], call.request, variant)[2]
    return applied
