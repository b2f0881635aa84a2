"""Why a run that would go must stay."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.core.run import Run
from evaltap.store import Store


class _Cell(Struct):
    run: str


class AblationRuns(Struct):
    id: str
    cells: list[_Cell]


class Need(Struct):
    reason: str
    fix: str = "Add --force to delete it all the same."


class Needs:
    """Asked twice: before the store is locked, to do the slow reading, and again under the lock."""

    def __init__(self, store: Store, *, force: bool, only_replies: bool) -> None:
        self._store, self._force, self._only_replies = store, force, only_replies
        self._outputs: dict[tuple[str, str], set[tuple[str, str]]] = {}

    def among(self, wanted: set[str], runs: list[Run]) -> dict[str, Need]:
        """By the id of each wanted run that stays. `runs` are all of them, newest first."""
        held = self._store.locks.held()
        needs = {run_id: Need("it is still going", "Wait for it, or stop it first.") for run_id in wanted & held}
        if not self._force:
            for name, run_id in self._store.baselines():
                if run_id in wanted:
                    needs.setdefault(run_id, Need(f"it is the baseline `{name}`"))
            going = wanted - needs.keys()
            needs |= self._resumable(going, runs) if self._only_replies else self._labelled(going, runs)
        ablations = [] if self._force or self._only_replies else self._store.ablations(AblationRuns)
        # A run that stays may keep others, and those others in turn.
        while more := dict(self._tied(wanted - needs.keys(), runs, ablations)):
            needs |= more
        return needs

    def _tied(self, going: set[str], runs: list[Run], ablations: list[AblationRuns]) -> Iterator[tuple[str, Need]]:
        for run in runs if not (self._force and self._only_replies) else ():
            if run.id not in going and run.traces_from in going:
                yield run.traces_from, Need(f"run {run.id} shares its traces", f"Name {run.id} too.")
        for ablation in ablations:
            cells = {cell.run for cell in ablation.cells}
            if not cells <= going:
                need = Need(f"the ablation {ablation.id} needs it", "Name all of its runs, or add --force.")
                yield from ((run_id, need) for run_id in cells & going)

    def _resumable(self, going: set[str], runs: list[Run]) -> dict[str, Need]:
        need = Need("it is partial, and resuming it would pay for its calls again")
        return {run.id: need for run in runs if run.id in going and run.status != "complete"}

    def _labelled(self, going: set[str], runs: list[Run]) -> dict[str, Need]:
        """A label says nothing without its output, so the newest run that has the output stays."""
        work = self._store.labels.human_work()
        checks = {check for check, _ in work}
        leaving = [run for run in runs if run.id in going]
        at_risk = {key for run in leaving for key in self._outputs_of(run, checks) & work}
        needs = {}
        for run in [*(run for run in runs if run.id not in going), *leaving]:
            if at_risk and (saved := at_risk & self._outputs_of(run, {check for check, _ in at_risk})):
                at_risk -= saved
                if run.id in going:
                    needs[run.id] = Need("it has outputs that were labelled, or drawn for labelling")
        return needs

    def _outputs_of(self, run: Run, checks: set[str]) -> set[tuple[str, str]]:
        """In the form of `Labels.human_work`."""
        from evaltap.calibrate.outputs import outputs_of

        found = set()
        for check in checks if run.summary is None else checks.intersection(run.summary.checks):
            if (run.id, check) not in self._outputs:
                self._outputs[run.id, check] = set()
                with suppress(InputError):  # Then it cannot be labelled either.
                    outputs = outputs_of(self._store, run, check)
                    keys = {(check, key) for key in (outputs.population(), *(e.output_id for e in outputs.judged))}
                    self._outputs[run.id, check] = keys & self._store.labels.human_work()
            found |= self._outputs[run.id, check]
        return found
