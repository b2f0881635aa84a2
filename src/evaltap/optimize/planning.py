"""Shares the budget between the search and the final test, and runs the search."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.variant import Variant
from evaltap.core.words import counted
from evaltap.models import ModelSpec
from evaltap.optimize.adoption import winners_files
from evaltap.optimize.guards import cost_to_guard
from evaltap.optimize.journal import Finalist
from evaltap.optimize.material import gather
from evaltap.optimize.search import Search
from evaltap.optimize.splits import Splits, independent
from evaltap.optimize.trials import Trials
from evaltap.suite import Suite
from evaltap.tap.budget import NOTHING, Amounts

_PROBED_CASES, _FEWEST_PROBED = 12, 2
_CALLS_FOR_A_PROBED_CASE = 25
# Five wins and no loss have a chance of 3.1%, which is above the test's 2.5%.
_FEWEST_TO_PROVE = 6
_MOST_FOR_TEST = 2 / 3


class Settings(Struct, frozen=True):
    budget: Amounts
    proposer: ModelSpec | None = None
    # Only these are rewritten.
    prompts: Sequence[str] = ()
    guards: Sequence[Suite] = ()
    seed: int = 0
    resume: bool = False


def find_finalist(trials: Trials, splits: Splits, settings: Settings, say: Callable[[str], None]) -> Finalist:
    budget, notes = settings.budget, []
    if splits.left_out:
        notes.append(f"Left out {counted(splits.left_out, 'case')} whose group or inputs are also in a later split.")
    if independent(splits.test) < _FEWEST_TO_PROVE:
        say(_too_small(splits.test))
    probed = int(max(_FEWEST_PROBED, min(_PROBED_CASES, budget.calls / _CALLS_FOR_A_PROBED_CASE)))
    probe = trials.probe(splits.train[:probed])
    guarding = sum((cost_to_guard(trials, guard) for guard in settings.guards), NOTHING)
    if (budget * _MOST_FOR_TEST).covers(guarding) < 1:
        raise InputError(f"The guarded suites alone take about {spelled(guarding, budget)}.", "Give a larger budget.")

    planned = _test_cases(trials, splits.test, (budget - guarding) * _MOST_FOR_TEST, Variant())
    calls = math.ceil((_a_test_case(trials, Variant()) * len(planned) + guarding).calls)
    # What a winner costs in time or money is unknown until there is one.
    trials.budget.limit = Amounts(budget.calls - calls, *_halves(budget - guarding))
    say(_plan(trials, budget, len(planned)))
    if independent(planned) < _FEWEST_TO_PROVE <= independent(splits.test):
        say(_too_small(planned))

    material = gather(trials, splits.train, probe)
    search = Search(trials, material, splits.validation, settings.proposer, settings.seed)
    if settings.prompts:
        search.rewrite_only(settings.prompts)
    search.run()
    winner = material.variant(search.race.leader)
    test = _test_cases(trials, splits.test, budget - trials.spent - guarding, winner)
    if len(test) < len(splits.test):
        notes.append(f"The budget covers {len(test):,} of the {len(splits.test):,} test cases.")
    if independent(test) < _FEWEST_TO_PROVE:
        notes.append(_too_small(test))
    if winner == Variant():
        return Finalist(None, {}, len(test), search.tried(), notes + search.notes())
    is_python = probe.target.kind == "python"
    files = winners_files(search.race.leader, material, trials.suite.folder if is_python else None)
    return Finalist(winner, files, len(test), search.tried(), notes + search.notes())


def spelled(amounts: Amounts, budget: Amounts) -> str:
    """The calls, and what else the budget limits."""
    parts = [counted(round(amounts.calls), "model call")] if amounts.calls < math.inf else []
    parts += [f"{amounts.seconds / 60:,.1f} min"] if budget.seconds < math.inf else []
    parts += [f"${amounts.dollars:,.4g}"] if budget.dollars < math.inf else []
    return ", ".join(parts)


def _halves(amounts: Amounts) -> tuple[float, float]:
    return amounts.seconds / 2, amounts.dollars / 2


def _a_test_case(trials: Trials, winner: Variant) -> Amounts:
    return (trials.most_for(Variant()) + trials.most_for(winner)) * trials.suite.repeats


def _test_cases(trials: Trials, test: Sequence[Case], funds: Amounts, winner: Variant) -> Sequence[Case]:
    """Chosen by cost alone, before any of them has run."""
    return test[: max(1, int(min(len(test), funds.covers(_a_test_case(trials, winner)) + 1e-9)))]


def _plan(trials: Trials, budget: Amounts, test_cases: int) -> str:
    cost = trials.cost_of(Variant())
    search = Amounts(max(0, trials.budget.limit.calls), trials.budget.limit.seconds, trials.budget.limit.dollars)
    plan = (
        f"Model calls for a case: about {cost.calls:.3g}. The search has {spelled(search, budget)}, "
        f"and the rest is kept for the final test on about {counted(test_cases, 'case')}."
    )
    executions = budget.covers(cost)
    if executions < math.inf and (minutes := round(executions * cost.seconds / 60)):
        plan += f" At the pace so far, all of it takes about {minutes:,} min."
    if budget.dollars == math.inf and executions * cost.dollars > 0:
        plan += f" With prompts no longer than the app's, it costs about ${executions * cost.dollars:,.2f}."
    return plan


def _too_small(test: Sequence[Case]) -> str:
    cases = counted(independent(test), "independent case")
    return f"The test set is too small to prove any gain: it has {cases}, and that takes {_FEWEST_TO_PROVE} or more."
