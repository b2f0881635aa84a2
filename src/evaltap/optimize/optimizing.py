"""An optimisation from end to end: plan the budget, search, and put one winner to the sealed test."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path

import msgspec
from msgspec import Struct

from evaltap.core.case import Case
from evaltap.core.errors import InputError, Unavailable
from evaltap.core.jsondata import content_hash
from evaltap.core.run import Run
from evaltap.core.variant import Variant
from evaltap.core.words import counted
from evaltap.engine.prompt_files import has_changed
from evaltap.engine.provenance import require_same_weights
from evaltap.models import ModelSpec
from evaltap.optimize.guards import calls_to_guard, compare_guard
from evaltap.optimize.journal import Finalist, Journal, journals
from evaltap.optimize.outcome import Optimization
from evaltap.optimize.search import Search
from evaltap.optimize.splits import Splits, independent, split_cases
from evaltap.optimize.trials import OutOfCalls, Trials
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap.budget import Budget

_PROBED_CASES = 12
# Five wins and no loss have a chance of 3.1%, which is above the test's 2.5%.
_FEWEST_TO_PROVE = 6
_MOST_FOR_TEST = 2 / 3


class Settings(Struct, frozen=True):
    budget: int
    proposer: ModelSpec | None = None
    # Only these are rewritten.
    prompts: Sequence[str] = ()
    guards: Sequence[Suite] = ()
    seed: int = 0
    resume: bool = False


def optimize(
    suite: Suite, home: Path, settings: Settings, say: Callable[[str], None], on_step: Callable[[int], None]
) -> tuple[Optimization, dict[str, str]]:
    """Also the files that hold a proven prompt, by name."""
    for each in (suite, *settings.guards):
        each.validate(each.cases)
    splits = split_cases(suite.cases)
    journal = _journal(suite, splits, home, settings)
    with Store(journal.folder(home)) as store, _budget(store, journal, settings.budget) as budget:
        _require_same_app(store, suite)
        journal.save(store)
        trials = Trials(suite, store, journal, budget, on_step)
        sizes = {"train": len(splits.train), "validation": len(splits.validation), "test": len(splits.test)}
        outcome = Optimization(
            id=journal.id, suite=suite.name, budget=settings.budget, splits=sizes, store=str(store.home)
        )
        try:
            finalist = journal.finalist = journal.finalist or _masked(store, _search(trials, splits, settings, say))
            journal.save(store)
            outcome.tried, outcome.notes, sizes["test"] = finalist.tried, list(finalist.notes), finalist.test_cases
            budget.limit = settings.budget
            _final_test(trials, finalist.variant, splits.test[: finalist.test_cases], settings.guards, outcome)
        except OutOfCalls:
            outcome.concluded = False
            outcome.reason = "The budget ran out before the final test ended. Give a larger one, with --resume."
        except Unavailable as error:
            raise Unavailable(f"{store.secrets.mask_text(str(error))} Then go on with --resume.") from None
        journal.save(store)
        outcome.calls, outcome.calls_by_role = budget.spent, dict(budget.by_role)
    outcome.test_uses = sum(not set(journal.unsealed).isdisjoint(each.unsealed) for each in journals(home))
    return outcome, journal.finalist.files if journal.finalist and outcome.variant else {}


def _masked(store: Store, finalist: Finalist) -> Finalist:
    return msgspec.json.decode(store.secrets.mask_text(msgspec.json.encode(finalist).decode()), type=Finalist)


def _journal(suite: Suite, splits: Splits, home: Path, settings: Settings) -> Journal:
    target = suite.load_target()
    if not target.is_live:
        raise InputError("Recorded outputs have no prompt to change.", "Give the suite a target that calls a model.")
    parts = (splits.train, splits.validation, splits.test)
    described = {
        "target": target.identity,
        "cases": [[(case.id, case.content_hash(), case.checks) for case in part] for part in parts],
        "checks": ([check.identity for check in suite.checks], suite.evidence_version),
        "repeats": suite.repeats,
        "guards": [_described(guard) for guard in settings.guards],
        "options": (settings.proposer, list(settings.prompts), settings.seed),
    }
    subject = {name: content_hash(value) for name, value in described.items()}
    last = next((each for each in journals(home) if each.suite == suite.name), None) if settings.resume else None
    if last and (changed := [name for name in subject if subject[name] != last.subject[name]]):
        raise _cannot_resume(" and ".join(changed))
    return last or Journal(os.urandom(4).hex(), suite.name, time.time(), subject)


def _described(guard: Suite) -> object:
    cases = [(case.id, case.content_hash(), case.checks) for case in guard.cases]
    return guard.load_target().identity, cases, [check.identity for check in guard.checks], guard.evidence_version


def _require_same_app(store: Store, suite: Suite) -> None:
    for run in store.runs()[-1:]:
        for name, old in run.prompt_files.items():
            if has_changed(suite.folder / name, old):
                raise _cannot_resume(f"prompt file {name}")
        require_same_weights(run)


def _cannot_resume(changed: str) -> InputError:
    return InputError(f"The last optimisation cannot be resumed: its {changed} changed.", "Leave out --resume.")


@contextmanager
def _budget(store: Store, journal: Journal, limit: int) -> Iterator[Budget]:
    store.claim(journal.id)
    with (store.home / "calls.log").open("a+b", buffering=0) as ledger:
        ledger.seek(0)
        budget = Budget(limit, ledger.read().decode().split(), lambda role: ledger.write(f"{role}\n".encode()))
        try:
            yield budget
        finally:
            budget.limit = 0  # A thread that the app left behind may still call.


def _search(trials: Trials, splits: Splits, settings: Settings, say: Callable[[str], None]) -> Finalist:
    notes = []
    if splits.left_out:
        notes.append(f"Left out {counted(splits.left_out, 'case')} whose group or inputs are also in a later split.")
    if independent(splits.test) < _FEWEST_TO_PROVE:
        say(_too_small(splits.test))
    probed = splits.train[: max(2, min(_PROBED_CASES, settings.budget // 25))]
    probe = trials.run(Variant(), probed)
    calls_a_case, at_most = trials.cost_of(probe, probed)
    guarding = sum(calls_to_guard(trials, guard) for guard in settings.guards)
    if guarding > settings.budget * _MOST_FOR_TEST:
        raise InputError(f"The guarded suites alone take about {guarding:,} calls.", "Give a larger budget.")
    a_test_case = 2 * trials.suite.repeats * at_most
    test = splits.test[: max(1, int((settings.budget - guarding) * _MOST_FOR_TEST / a_test_case))]
    reserved = ceil(len(test) * a_test_case) + guarding
    trials.budget.limit = settings.budget - reserved
    say(
        f"Model calls for a case: about {calls_a_case:.3g}. Of {settings.budget:,}, {reserved:,} are kept for the "
        f"final test on {counted(len(test), 'case')}, and the search has {max(0, trials.budget.limit):,}."
        + _time_estimate(trials, probe, settings.budget / calls_a_case)
    )
    if len(test) < len(splits.test):
        notes.append(f"The budget covers {len(test):,} of the {len(splits.test):,} test cases.")
    if independent(test) < _FEWEST_TO_PROVE:
        notes.append(_too_small(test))
        if independent(splits.test) >= _FEWEST_TO_PROVE:
            say(notes[-1])
    search = Search(trials, splits.train, splits.validation, probe, settings.seed)
    search.proposer = settings.proposer or search.proposer
    if settings.prompts:
        search.rewrite_only(settings.prompts)
    search.run(calls_a_case)
    winner = search.race.leader
    variant = None if winner.variant() == Variant() else winner.variant()
    return Finalist(variant, winner.files(search.prompts), len(test), search.tried(), notes + search.notes())


def _too_small(test: Sequence[Case]) -> str:
    cases = counted(independent(test), "independent case")
    return f"The test set is too small to prove any gain: it has {cases}, and that takes {_FEWEST_TO_PROVE} or more."


def _time_estimate(trials: Trials, probe: Run, executions: float) -> str:
    seconds = [result.seconds or 0.0 for _, _, result in trials.store.executions(probe).results()]
    minutes = round(sum(seconds) / len(seconds) * executions / 60)
    return f" One case at a time, all of it would take about {minutes:,} min." if minutes else ""


def _final_test(
    trials: Trials, variant: Variant | None, cases: Sequence[Case], guards: Sequence[Suite], outcome: Optimization
) -> None:
    before = trials.run(Variant(), cases, trials.suite.repeats)
    assert before.summary is not None
    outcome.before = before.summary.pass_rate
    if variant is None:
        outcome.after, outcome.reason = outcome.before, "No candidate beat the starting prompt on the validation cases."
        return
    trials.journal.unsealed = [case.content_hash() for case in cases]
    trials.journal.save(trials.store)
    after = trials.run(variant, cases, trials.suite.repeats)
    assert after.summary is not None
    outcome.after = after.summary.pass_rate
    comparison = outcome.comparison = trials.compare(before, after)
    is_better = comparison.verdict == "better"  # The one-sided paired test at 2.5%.
    for guard in guards if is_better and not comparison.dropped else ():
        if compared := compare_guard(trials, guard, variant):
            outcome.guards[guard.name] = compared
    fallen = comparison.dropped + [
        f"suite `{name}`" for name, each in outcome.guards.items() if each.verdict == "worse" or each.dropped
    ]
    if doubts := [doubt for each in (comparison, *outcome.guards.values()) for doubt in each.doubts]:
        outcome.concluded, outcome.reason = False, " ".join(doubts)
    elif not is_better:
        outcome.reason = "On the test cases, the best candidate is not significantly better."
    elif fallen:
        outcome.reason = f"The best candidate passes more test cases, but the {fallen[0]} fell significantly."
    else:
        outcome.verdict, outcome.variant, trials.journal.proof = "improved", variant, after.id
        outcome.reason = "The winner passes significantly more of the test cases."
