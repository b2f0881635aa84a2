"""Run a suite, score a run again, and find runs."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from msgspec import structs

from evaltap.api.results import Results
from evaltap.compare.thresholds import decide_alone
from evaltap.core.errors import InputError, Interrupted, Unavailable, did_you_mean
from evaltap.core.options import convert
from evaltap.core.run import ReplayMode, Run
from evaltap.engine.executors import checked_executor
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.session import Session
from evaltap.engine.starting import RunOptions, open_rescoring, open_run
from evaltap.report.progress import show_progress
from evaltap.store import Store
from evaltap.suite import Concurrency, Repeats, Suite
from evaltap.tap.servers import origins_of

if TYPE_CHECKING:
    from evaltap.compare.side import Side


class RunSettings(TypedDict, total=False):
    """The options of `evaltap run`."""

    variant: str | None
    split: str | None
    # A run, a baseline's name, or a baseline file.
    against: "str | Path | Results | None"
    stop_early: bool
    resume: bool
    replay: bool
    offline: bool
    recording: str | Path | None
    repeats: int | None
    concurrency: int | None
    executor: str | None
    servers: Sequence[str]


def run_suite(suite: str | Path, **settings: Unpack[RunSettings]) -> Results:
    """Call the app on every case of a suite file, and score what it did."""
    [results] = run_suites([suite], **settings)
    return results


def run_suites(suites: Sequence[str | Path], **settings: Unpack[RunSettings]) -> list[Results]:
    """Each suite has its own gate, so that a gain in one cannot hide a loss in another."""
    return run_loaded(load_suites(suites), settings)


def load_suites(paths: Sequence[str | Path]) -> list[Suite]:
    from evaltap.suite.file import load_suite

    suites = [load_suite(path) for path in paths]
    for name, count in Counter(suite.name for suite in suites).items():
        if count > 1:
            raise InputError(f"{count} of these suites are named `{name}`.", "Give each its own `name`.")
    return suites


def run_loaded(suites: list[Suite], settings: RunSettings) -> list[Results]:
    return list(run_in_turn(suites, settings))


def run_in_turn(suites: list[Suite], settings: RunSettings) -> Iterator[Results]:
    """Each suite's results as it ends, so that the caller keeps them if a later one is stopped."""
    for name in settings.keys() - RunSettings.__annotations__.keys():
        raise InputError(f"There is no setting `{name}`.", did_you_mean(name, RunSettings.__annotations__))
    against, stop_early, recording = (
        settings.get("against"),
        settings.get("stop_early", False),
        settings.get("recording"),
    )
    options = RunOptions(
        variant=settings.get("variant"),
        resume=settings.get("resume", False),
        replay=replay_mode(settings.get("replay") or bool(recording), settings.get("offline", False)),
    )
    adjust = partial(adjusted, repeats=settings.get("repeats"), concurrency=settings.get("concurrency"))
    executor, servers = settings.get("executor"), settings.get("servers", ())
    suites = [adjust(suite, recording=recording, executor=executor, servers=servers) for suite in suites]
    if (split := settings.get("split")) is not None:
        suites = [suite.only_split(str(split)) for suite in suites]
    with Store() as store:
        resumed = _resumed(store, suites, options.variant) if options.resume else {}
        # A mistake in the last suite must not wait for the first to end.
        bases = [
            baseline_for(store, against, suite, resumed.get(suite.name), exactly=len(suites) > 1, stop_early=stop_early)
            for suite in suites
        ]
        for suite in suites[1:]:
            suite.variant(options.variant)
            suite.validate(suite.cases)
        for suite, base in zip(suites, bases, strict=True):
            resume = options.resume and (suite.name in resumed or suite is suites[0])
            opening = open_run(suite, store, OwnLoop(), structs.replace(options, resume=resume))
            yield run_blocking(finish(store, opening, base=base, stop_early=stop_early))


def _resumed(store: Store, suites: Sequence[Suite], variant: str | None) -> dict[str, Run]:
    """By suite. One that the stopped command never reached must start anew: its last run is of an earlier app."""
    found, newest = {}, 0
    for suite in suites:
        run = last_run(store, suite.name, variant)
        if run and (run.number > newest or run.status != "complete"):
            found[suite.name], newest = run, max(newest, run.number)
    return found


def last_run(store: Store, suite: str, variant: str | None) -> Run | None:
    """The one that `resume` goes on with."""
    return next(
        (run for run in store.runs() if (run.suite, run.variant, run.traces_from) == (suite, variant, None)), None
    )


def score_run(
    run: str | Results = "latest",
    *,
    suite: str | Path | None = None,
    keep_evidence: bool = False,
    against: str | Path | Results | None = None,
    executor: str | None = None,
) -> Results:
    """Score a run's traces with the suite's present checks, as a new run. The app is not loaded."""
    with Store() as store:
        source = store.find(run_id(run))
        if not (path := suite or source.suite_file):
            fix = f"Name one with --suite, or call `evaluate({source.id!r}, evaluators=...)`."
            raise InputError(f"Run {source.id} came from Python, and has no suite file.", fix)
        loaded = adjusted(load_suites([path])[0], executor=executor)
        base = baseline_for(store, against, loaded, source)
        opening = open_rescoring(loaded, store, OwnLoop(), source, keep_evidence=keep_evidence)
        return run_blocking(finish(store, opening, base=base))


def baseline_for(
    store: Store,
    against: str | Path | Results | None,
    suite: Suite,
    own: Run | None = None,
    *,
    exactly: bool = False,
    stop_early: bool = False,
) -> "Side | None":
    """A baseline that cannot pass a gate is refused now, before the app is called.

    `own` is the run that is being resumed or scored again. Held to itself, it could only pass.
    """
    if against is None and stop_early:
        raise InputError("Stopping early needs a run to compare with.", "Give --against.")
    if against is None:
        return None
    from evaltap.compare.baselines import find_side, require_sound

    if own and against == "latest":
        against = _complete_before(store, own.traces_from or own.id, suite.name)
    base = find_side(store, against if isinstance(against, Path) else run_id(against), suite.name)
    if own and base.run.id == own.id:
        raise InputError(f"Run {own.id} cannot be its own baseline.", "Give an earlier run, or start a new one.")
    if exactly and base.run.suite != suite.name:
        fix = "Name a run of each suite with `evaltap baseline RUN RUN --name NAME`."
        raise InputError(f"The baseline has no run of `{suite.name}`.", fix)
    require_sound(base.run)
    return base


def _complete_before(store: Store, traces: str, suite: str) -> str:
    """The suite's last complete run that was made from other traces."""
    for run in store.runs():
        if (run.suite, run.status) == (suite, "complete") and traces not in (run.id, run.traces_from):
            return run.id
    raise InputError(f"`{suite}` has no other complete run than {traces}.", "Give another baseline.")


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
    suite: Suite,
    *,
    repeats: int | None = None,
    concurrency: int | None = None,
    recording: str | Path | None = None,
    executor: str | None = None,
    servers: Sequence[str] = (),
) -> Suite:
    """The suite with what the caller overrides."""
    if repeats is not None and any(case.recorded for case in suite.cases[:1]) and repeats != suite.repeats:
        raise InputError("Recorded outputs cannot be repeated.", "Leave out `repeats`.")
    for name, value, kind in (("repeats", repeats, Repeats), ("concurrency", concurrency, Concurrency)):
        try:
            suite = suite if value is None else structs.replace(suite, **{name: convert(value, kind)})
        except InputError as error:
            raise error.at(name) from None
    if executor is not None:
        suite = structs.replace(suite, executor=checked_executor(executor))
    if servers:
        try:
            suite = structs.replace(suite, servers=origins_of(convert(servers, list[str])))
        except InputError as error:
            raise error.at("servers") from None
    return structs.replace(suite, recording=Path(recording)) if recording else suite


async def finish(
    store: Store,
    opening: AbstractAsyncContextManager[Session],
    then: Callable[[Session], Awaitable[None]] | None = None,
    *,
    base: "Side | None" = None,
    stop_early: bool = False,
) -> Results:
    """Take a session to its end, and decide its gate."""
    run: Run | None = None
    try:
        async with opening as session:
            run, forecast_worse = session.run, None
            with show_progress(session):
                if base and stop_early:
                    from evaltap.compare.early import run_until_certain

                    forecast_worse = await run_until_certain(session, base)
                else:
                    await session.complete()
            if then:
                await then(session)
            summary = session.summarise()
            if base:
                from evaltap.compare.gating import decide_against

                run.decision = await decide_against(session, summary, base, forecast_worse)
            else:
                run.decision = decide_alone(run, summary)
            store.save(run)
    except KeyboardInterrupt:
        raise Interrupted(run.id if run else None) from None
    except Unavailable as error:
        raise Unavailable(str(error), run.id if run else None) from None
    # Read back, so that what the caller shows has its keys masked.
    return Results(store, store.find(run.id))
