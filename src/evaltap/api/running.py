"""Run a suite, score a run again, and find runs."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from msgspec import structs

from evaltap.api.results import Results
from evaltap.compare.thresholds import decide_alone
from evaltap.core.errors import InputError, Interrupted, Unavailable
from evaltap.core.options import convert
from evaltap.core.run import ReplayMode, Run
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.session import Session
from evaltap.engine.starting import RunOptions, open_rescoring, open_run
from evaltap.report.progress import show_progress
from evaltap.store import Store
from evaltap.suite import Concurrency, Repeats, Suite


def run_suite(
    suite: str | Path,
    *,
    variant: str | None = None,
    resume: bool = False,
    replay: bool = False,
    offline: bool = False,
    recording: str | Path | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
) -> Results:
    """Call the app on every case of a suite file, and score what it did."""
    from evaltap.suite.file import load_suite

    loaded = adjusted(load_suite(suite), repeats=repeats, concurrency=concurrency, recording=recording)
    options = RunOptions(variant=variant, resume=resume, replay=replay_mode(replay or bool(recording), offline))
    with Store() as store:
        return run_blocking(finish(store, open_run(loaded, store, OwnLoop(), options)))


def score_run(
    run: str | Results = "latest", *, suite: str | Path | None = None, keep_evidence: bool = False
) -> Results:
    """Score a run's traces with the suite's present checks, as a new run. The app is not loaded."""
    from evaltap.suite.file import load_suite

    with Store() as store:
        source = store.find(run_id(run))
        if not (path := suite or source.suite_file):
            fix = f"Name one with --suite, or call `evaluate({source.id!r}, evaluators=...)`."
            raise InputError(f"Run {source.id} came from Python, and has no suite file.", fix)
        opening = open_rescoring(load_suite(path), store, OwnLoop(), source, keep_evidence=keep_evidence)
        return run_blocking(finish(store, opening))


def get_run(run: str = "latest") -> Results:
    """By id, unique prefix, baseline name, or `latest`."""
    with Store() as store:
        return Results(store, store.find(run))


def list_runs(limit: int | None = None) -> list[Results]:
    """Newest first."""
    with Store() as store:
        return [Results(store, run) for run in store.runs(-1 if limit is None else limit)]


def run_id(run: str | Results) -> str:
    return run if isinstance(run, str) else run.id


def replay_mode(replay: bool, offline: bool) -> ReplayMode:
    return "offline" if offline else "replay" if replay else "live"


def adjusted(
    suite: Suite, *, repeats: int | None = None, concurrency: int | None = None, recording: str | Path | None = None
) -> Suite:
    """The suite with what the caller overrides."""
    if repeats is not None and any(case.recorded for case in suite.cases[:1]) and repeats != suite.repeats:
        raise InputError("Recorded outputs cannot be repeated.", "Leave out `repeats`.")
    for name, value, kind in (("repeats", repeats, Repeats), ("concurrency", concurrency, Concurrency)):
        try:
            suite = suite if value is None else structs.replace(suite, **{name: convert(value, kind)})
        except InputError as error:
            raise error.at(name) from None
    return structs.replace(suite, recording=Path(recording)) if recording else suite


async def finish(
    store: Store,
    opening: AbstractAsyncContextManager[Session],
    then: Callable[[Session], Awaitable[None]] | None = None,
) -> Results:
    """Take a session to its end, and decide its gate."""
    run: Run | None = None
    try:
        async with opening as session:
            run = session.run
            with show_progress(run.suite, session.ended, run.cases * run.repeats) as session.progress:
                await session.complete()
            if then:
                await then(session)
            run.decision = decide_alone(run, session.summarise())
            store.save(run)
    except KeyboardInterrupt:
        raise Interrupted(run.id if run else None) from None
    except Unavailable as error:
        raise Unavailable(store.secrets.mask_text(str(error)), run.id if run else None) from None
    # Read back, so that what the caller shows has its keys masked.
    return Results(store, store.find(run.id))
