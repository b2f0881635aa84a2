"""Outputs of our own making, scored by the engine. A scratch store keeps them out of the user's runs."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.errors import Unavailable
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.starting import open_rescoring
from evaltap.store import Store
from evaltap.suite import Suite


def regrade(suite: Suite, run: Run, given: Sequence[tuple[Case, Trace]], *, judges: bool) -> list[Result]:
    """With only the checks that ask a judge, or with only the others."""
    if not given:
        return []
    cases = [_keeping(suite, case, judges) for case, _ in given]
    checks = [check for check in suite.checks if bool(check.judges) == judges]
    narrowed = structs.replace(suite, cases=cases, checks=checks, gate=None, _built={})
    with TemporaryDirectory(prefix="evaltap-") as folder, Store(Path(folder)) as store:
        source = structs.replace(
            run, id=store.new_id(), cases=len(cases), repeats=1, traces_from=None, status="complete"
        )
        store.create(source, cases, [""] * len(cases))
        stored = store.executions(source)
        for position, (_, trace) in enumerate(given):
            stored.put_trace(position, 0, trace)
        store.commit()

        async def score() -> list[Result]:
            async with open_rescoring(narrowed, store, OwnLoop(), source) as session:
                await session.complete()
                return [result for *_, result in session.executions.results()]

        try:
            return run_blocking(score())
        except Unavailable as error:
            raise Unavailable(store.secrets.mask_text(str(error))) from None


def _keeping(suite: Suite, case: Case, judges: bool) -> Case:
    own = zip(case.checks, suite.checks_of(case)[len(suite.checks) :], strict=True)
    return structs.replace(case, checks=tuple(spec for spec, check in own if bool(check.judges) == judges))
