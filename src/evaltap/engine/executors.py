"""Where a run's stages happen: in this process, or on Ray's workers."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.engine.pipeline import App
from evaltap.engine.runner import Runner
from evaltap.engine.stages import Stages
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap.replay import Replay

if TYPE_CHECKING:
    from evaltap.models.judging import Judges


def checked_executor(executor: object) -> str:
    if not isinstance(executor, str) or not re.fullmatch(r"local|ray(@(auto|[\w.:\[\]-]+:\d{1,5}))?", executor):
        fix = "Give `local`, `ray`, or `ray@HOST:PORT` with the address that `ray start --head` printed."
        raise InputError(f"There is no executor `{executor}`.", fix)
    if executor != "local":
        from importlib.util import find_spec

        if find_spec("ray") is None:
            raise InputError("Ray is not installed.", "Run: pip install 'evaltap[ray]'")
    return executor


@asynccontextmanager
async def open_stages(
    suite: Suite,
    cases: Sequence[Case],
    store: Store,
    runner: Runner,
    replay: Replay,
    app: App | None,
    judges: "Judges | None",
) -> AsyncIterator[Stages]:
    """A run that only waits for servers needs no cluster, whatever its executor."""
    is_heavy = suite.evidence or any(check.runs_user_code and not check.judges for check in suite.all_checks())
    if suite.executor == "local" or not (is_heavy or (app and app.target.computes)):
        yield Stages(suite, app.target if app else None, judges)
        return
    from evaltap.engine.on_ray.connection import connect

    connect(suite.executor.partition("@")[2])
    from evaltap.engine.on_ray.stages import RayStages

    stages = RayStages(suite, cases, store, replay, app, judges)
    try:
        yield stages
    finally:
        await runner.complete(stages.close())
