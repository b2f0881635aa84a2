"""A run's judges, as the pipeline sees them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from evaltap.core.run import ModelIdentity, Run
from evaltap.engine.runner import Runner
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay

if TYPE_CHECKING:
    from evaltap.models.judging import Judges

_RECENT_RUNS = 100


@asynccontextmanager
async def open_judges(
    suite: Suite, store: Store, run: Run, runner: Runner, replay: Replay
) -> "AsyncIterator[Judges | None]":
    """None if no check asks a judge."""
    judging = [check for check in suite.all_checks() if check.judges]
    run.judges = [check.identity for check in judging]
    if not judging:
        run.judge_models = []
        yield None
        return
    from evaltap.models.judging import Judges, identify

    def earlier() -> Iterator[ModelIdentity]:
        yield from run.judge_models
        yield from (model for each in store.runs(_RECENT_RUNS) for model in each.judge_models)

    http, specs = Http(), suite.judge_specs()
    run.judge_models = identify(specs, replay, earlier)
    judges = Judges(store, http, replay, specs, run.judge_models)
    if replay.mode == "live":
        judges.require_keys()
    try:
        yield judges
    finally:
        await runner.complete(http.close())
