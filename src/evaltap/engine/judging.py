"""A run's judges, as the pipeline sees them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from evaltap.core.run import Run
from evaltap.engine.runner import Runner
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay

if TYPE_CHECKING:
    from evaltap.models.judging import Judges


@asynccontextmanager
async def open_judges(
    suite: Suite, store: Store, run: Run, runner: Runner, replay: Replay
) -> "AsyncIterator[Judges | None]":
    """None if no check asks a judge."""
    judging = [check for check in suite.all_checks() if check.judges]
    run.judges = [check.identity for check in judging]
    if not judging:
        yield None
        return
    from evaltap.models.judging import Judges

    http = Http()
    judges = Judges(store, http, replay, [spec for check in judging for spec in check.judges])
    if replay.mode == "live":
        judges.require_keys()
    try:
        yield judges
    finally:
        await runner.complete(http.close())
