"""A stored run, read back."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct

from evaltap.core.case import Case
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.summary import Summary
from evaltap.core.trace import Trace
from evaltap.datasets import packed_cases
from evaltap.engine.tally import Tally
from evaltap.store import Store


class Execution(Struct):
    """Everything about one repeat of one case."""

    case: Case
    repeat: int
    trace: Trace
    evidence: Any
    # None if the run stopped before it was scored.
    result: Result | None


def summary_of(store: Store, run: Run) -> Summary:
    """A run that was killed, or is still going, has none stored."""
    if run.summary is None:
        executions = store.executions(run)
        tally = Tally(packed_cases(executions.cases()), run.repeats)
        for position, repeat, result in executions.results():
            tally.add(position, repeat, result)
        run.summary = tally.summary()
    return run.summary


def executions_of(
    store: Store, run: Run, *, requests: bool = False, case_id: str | None = None, unpassed: bool = False
) -> Iterator[Execution]:
    """In case order, one in memory at a time. With `requests`, each model call has its request."""
    stored = store.executions(run)
    slots: Iterator[tuple[int, Case | None, int]]
    if unpassed:
        slots = ((position, stored.case(position), repeat) for position, repeat in stored.unpassed())
    else:
        cases = enumerate(stored.cases())
        slots = ((at, case, n) for at, case in cases if case_id in (None, case.id) for n in range(run.repeats))
    for position, case, repeat in slots:
        if case and (trace := stored.trace(position, repeat, requests=requests)):
            evidence = stored.evidence(position, repeat) if run.evidence else None
            yield Execution(
                case, repeat, trace, None if evidence is UNSET else evidence, stored.result(position, repeat)
            )
