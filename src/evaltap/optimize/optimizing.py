"""An optimisation from end to end: plan the budget, search, and put one winner to the sealed test."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from evaltap.core.case import Case
from evaltap.core.errors import InputError, Unavailable
from evaltap.core.jsondata import content_hash
from evaltap.core.variant import Variant
from evaltap.core.words import counted
from evaltap.engine.prompt_files import has_changed
from evaltap.engine.provenance import require_same_weights
from evaltap.optimize.guards import compare_guard
from evaltap.optimize.journal import Finalist, Journal, journals
from evaltap.optimize.outcome import Optimization, limits_of
from evaltap.optimize.planning import Settings, find_finalist
from evaltap.optimize.splits import Splits, split_cases
from evaltap.optimize.trials import OutOfBudget, Trials
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap.budget import NOTHING, Amounts, Budget, Entry

# No fall is significant in a small suite, not even of every case.
_MOST_GUARD_DROP = 0.1


def optimize(
    suite: Suite, home: Path, settings: Settings, say: Callable[[str], None], on_step: Callable[[Amounts], None]
) -> tuple[Optimization, dict[str, str]]:
    """Also the files that hold a proven prompt, by name."""
    for each in (suite, *settings.guards):
        each.validate(each.cases)
    splits = split_cases(suite.cases)
    journal = _journal(suite, splits, home, settings)
    with Store(journal.folder(home)) as store, _budget(store, journal, settings.budget) as budget:
        _require_same_app(store, suite)
        journal.outcome = None
        journal.save(store)
        trials = Trials(suite, store, journal, budget, on_step)
        sizes = {"train": len(splits.train), "validation": len(splits.validation), "test": len(splits.test)}
        outcome = Optimization(
            id=journal.id, suite=suite.name, budget=limits_of(settings.budget), splits=sizes, store=str(store.home)
        )
        try:
            finalist = journal.finalist or _masked(store, find_finalist(trials, splits, settings, say))
            journal.finalist = finalist
            journal.save(store)
            outcome.tried, outcome.notes, sizes["test"] = finalist.tried, list(finalist.notes), finalist.test_cases
            budget.limit = settings.budget
            _final_test(trials, finalist.variant, splits.test[: finalist.test_cases], settings.guards, outcome)
        except OutOfBudget:
            outcome.concluded = False
            outcome.reason = "The budget ran out before the final test ended. Give a larger one, with --resume."
        except Unavailable as error:
            raise Unavailable(f"{error} Then go on with --resume.") from None
        spent, outcome.calls_by_role = budget.spent, dict(budget.by_role)
        outcome.calls, outcome.seconds = int(spent.calls), spent.seconds
        outcome.dollars = spent.dollars if spent.dollars and not budget.unpriced else None
        outcome.test_uses = sum(not set(journal.unsealed).isdisjoint(each.unsealed) for each in journals(home))
        journal.outcome = outcome
        journal.save(store)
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
def _budget(store: Store, journal: Journal, limit: Amounts) -> Iterator[Budget]:
    store.claim(journal.id)
    with (store.home / "calls.log").open("a+b", buffering=0) as ledger:
        ledger.seek(0)
        # Each entry starts its own line, so one that a full disk cut short spoils no other.
        earlier = [msgspec.json.decode(line, type=Entry) for line in ledger.read().splitlines() if line.endswith(b"]")]
        budget = Budget(limit, earlier, lambda entry: ledger.write(b"\n" + msgspec.json.encode(entry)))
        try:
            yield budget
        finally:
            budget.limit = NOTHING  # A thread that the app left behind may still call.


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
    comparison = outcome.comparison = trials.compare(before, after)
    outcome.before, outcome.after = comparison.before, comparison.after
    if lost := len(cases) - comparison.cases:
        outcome.notes.append(f"Left out {counted(lost, 'test case')} on which the server failed the starting prompt.")
    is_better = comparison.verdict == "better"  # The one-sided paired test at 2.5%.
    for guard in guards if is_better and not comparison.dropped else ():
        if compared := compare_guard(trials, guard, variant):
            outcome.guards[guard.name] = compared
    fallen = comparison.dropped + [
        f"suite `{name}`"
        for name, each in outcome.guards.items()
        if each.verdict == "worse" or each.dropped or each.difference < -_MOST_GUARD_DROP
    ]
    if doubts := [doubt for each in (comparison, *outcome.guards.values()) for doubt in each.doubts]:
        outcome.concluded, outcome.reason = False, " ".join(doubts)
    elif not is_better:
        outcome.reason = "On the test cases, the best candidate is not significantly better."
    elif fallen:
        outcome.reason = f"The best candidate passes more test cases, but the {fallen[0]} fell."
    else:
        outcome.verdict, outcome.variant, trials.journal.proof = "improved", variant, after.id
        outcome.reason = "The winner passes significantly more of the test cases."
