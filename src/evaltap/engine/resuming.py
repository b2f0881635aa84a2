"""Which run `--resume` goes on with, and whether it may."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.run import Run
from evaltap.datasets import packed_cases
from evaltap.engine.prompt_files import has_changed
from evaltap.engine.provenance import require_same_weights
from evaltap.store import Store


def run_to_resume(store: Store, fresh: Run) -> Run | None:
    """The last run of this suite under this variant, unless a later one under another is unfinished."""
    runs = [run for run in store.runs() if (run.suite, run.traces_from) == (fresh.suite, None)]
    same = next((run for run in runs if run.variant == fresh.variant), None)
    if runs and runs[0].status != "complete" and (same is None or same.status == "complete"):
        how = f"with `--variant {runs[0].variant}`" if runs[0].variant else "without --variant"
        raise InputError(f"Run {runs[0].id} is of another variant.", f"Resume it {how}, or start a new run.")
    return same


class Resumption:
    """Making one claims the run or refuses. The stored run is untouched until `begin`."""

    def __init__(self, store: Store, run: Run, fresh: Run, cases: Sequence[Case], folder: Path) -> None:
        self._store, self._run, self._fresh = store, run, fresh
        stored = packed_cases(store.executions(run).cases(unmask=True))
        # The suite's cases, in the run's order.
        self.cases = packed_cases(case for case, _ in counterparts(stored, cases) if case)
        _require_same_test(run, fresh, folder, same_cases=len(self.cases) == len(stored) == len(cases))
        store.claim(run.id)
        # Scoring is cheap beside the app, and results from two versions of a check must not mix.
        self._regrades = (run.checks, run.evidence) != (fresh.checks, fresh.evidence) or any(
            case.checks or old.checks or (case.expected, case.metadata) != (old.expected, old.metadata)
            for case, old in zip(self.cases, stored, strict=True)
        )
        run.replay = run.replay if (fresh.replay, run.replay) == ("live", "replay") else fresh.replay

    def begin(self) -> None:
        """In an order that leaves no stale verdict or result, wherever the process is killed."""
        run, fresh, executions = self._run, self._fresh, self._store.executions(self._run)
        if self._regrades:
            executions.forget_results()
        hashes = [case.content_hash() for case in self.cases]
        run.checks, run.evidence, run.gate = fresh.checks, fresh.evidence, fresh.gate
        run.cases_hash = content_hash(sorted(hashes))
        run.status, run.stopped, run.summary, run.decision = "running", None, None, None
        run.problems, run.summary_scores = [], []
        self._store.save(run)
        executions.put_cases(self.cases, hashes)


def counterparts(stored: Iterable[Case], present: Sequence[Case]) -> Iterator[tuple[Case | None, Case]]:
    """The present case that has the same id and inputs, if one has, beside each stored case."""
    positions: dict[str, int] = {}
    for position, old in enumerate(stored):
        case = present[position] if position < len(present) else None
        if case is None or case.id != old.id:  # Few files are reordered, and the index is large.
            positions = positions or {each.id: at for at, each in enumerate(present)}
            case = present[positions[old.id]] if old.id in positions else None
        yield case if case and case.inputs == old.inputs else None, old


def _require_same_test(run: Run, fresh: Run, folder: Path, *, same_cases: bool) -> None:
    subject = "model" if run.target.label != fresh.target.label and run.target.kind == "prompt" else "target"
    changes = {
        subject: (run.target.kind, run.target.version) != (fresh.target.kind, fresh.target.version),
        "variant": run.overrides != fresh.overrides,
        "cases": not same_cases,
        "repeats": run.repeats != fresh.repeats,
    }
    changes |= {f"prompt file {name}": has_changed(folder / name, old) for name, old in run.prompt_files.items()}
    if changed := [what for what, differs in changes.items() if differs]:
        fix = "Start a new run. With --replay, it reuses every model call that is unchanged."
        raise InputError(f"Run {run.id} cannot be resumed: its {' and '.join(changed)} changed.", fix)
    if fresh.replay != "offline":
        require_same_weights(run)
