"""A run, reduced to what a comparison needs. It holds no output, so it also serves as a baseline file."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from evaltap.core.memory import without_collection
from evaltap.core.packed import packed
from evaltap.core.run import Run
from evaltap.core.score import Result, Status
from evaltap.store import Store
from evaltap.store.executions import Executions


class Grades(Struct, frozen=True, omit_defaults=True, gc=False, cache_hash=True):
    """How the checks judged one execution. Most executions share one of a few."""

    # Each score's check identity, name and status.
    scores: tuple[tuple[str, str, Status], ...] = ()
    not_run: tuple[str, ...] = ()
    crashed: bool = False

    def checks(self) -> set[str]:
        return {check for check, _, _ in self.scores}.union(self.not_run)


class Sample(Struct, array_like=True, omit_defaults=True, gc=False):
    # An index into `Side.grades`.
    grades: int
    seconds: float | None = None
    tokens: int | None = None
    cost: float | None = None
    # In the order of the scores. None if each is only the 1 or 0 that its status implies.
    values: list[float | None] | None = None


class SideCase(Struct, omit_defaults=True, gc=False):
    id: str
    hash: str
    samples: list[Sample]
    group: str | None = None
    tags: tuple[str, ...] = ()


class Side(Struct):
    run: Run
    grades: list[Grades]
    cases: Sequence[SideCase]
    # From a baseline file: what the app sent for a few cases, by id. None for a run in the store.
    prompts: dict[str, str] | None = None

    def grades_for(self, case: SideCase) -> list[Grades]:
        return [self.grades[sample.grades] for sample in case.samples]


IMPLIED_VALUES = {"passed": 1, "failed": 0}


def grades_of(result: Result) -> Grades:
    return Grades(
        tuple([(s.check, s.name, s.status) for s in result.scores]), tuple(result.not_run), result.error is not None
    )


def side_of(store: Store, run: Run) -> Side:
    numbers: dict[Grades, int] = {}
    with without_collection():
        cases = packed(_cases(store.executions(run), numbers), SideCase)
    return Side(run, list(numbers), cases)


def _cases(stored: Executions, numbers: dict[Grades, int]) -> Iterator[SideCase]:
    results = stored.results()
    upcoming = next(results, None)
    for position, (case, hashed) in enumerate(stored.cases_with_hashes()):
        samples = []
        while upcoming and upcoming[0] == position:
            samples.append(_sample(upcoming[2], numbers))
            upcoming = next(results, None)
        yield SideCase(case.id, hashed, samples, case.group, case.tags)


def _sample(result: Result, numbers: dict[Grades, int]) -> Sample:
    sample = Sample(numbers.setdefault(grades_of(result), len(numbers)), result.seconds, result.tokens, result.cost)
    for score in result.scores:
        if score.value != IMPLIED_VALUES.get(score.status) and type(score.value) is float:
            sample.values = [None if isinstance(each.value, str) else each.value for each in result.scores]
            break
    return sample
