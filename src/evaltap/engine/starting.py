"""Opens a session: for a new run, a resumed one, or one that scores stored traces again."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from msgspec import Struct, structs

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.options import Problems
from evaltap.core.run import ReplayMode, Run
from evaltap.core.version import __version__
from evaltap.datasets import packed_cases
from evaltap.engine.executors import open_stages
from evaltap.engine.judging import open_judges
from evaltap.engine.loops import Loop
from evaltap.engine.metering import metering_checks
from evaltap.engine.pipeline import App
from evaltap.engine.prompt_files import PromptFiles
from evaltap.engine.provenance import Provenance, git_commit
from evaltap.engine.resuming import Resumption, counterparts, run_to_resume
from evaltap.engine.runner import Runner
from evaltap.engine.session import Session
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap import OUTSIDE, Tap, current_scope
from evaltap.tap.budget import Budget
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay
from evaltap.tap.servers import Servers
from evaltap.targets.target import Target
from evaltap.usercode.exits import no_silent_exit


class RunOptions(Struct, frozen=True, kw_only=True):
    variant: str | None = None
    replay: ReplayMode = "live"
    # Go on with the suite's last run.
    resume: bool = False
    description: str | None = None
    metadata: dict[str, Any] = {}
    budget: Budget | None = None


@asynccontextmanager
async def open_run(suite: Suite, store: Store, host: Loop, options: RunOptions) -> AsyncIterator[Session]:
    """Every mistake that can be found without calling the app is raised before the run is created."""
    variant = suite.variant(options.variant)
    target = _ready_target(suite, store)
    if variant and not target.is_live:
        raise InputError("Recorded outputs cannot change, so they have no variants.", "Leave out --variant.")
    run = _describe(suite, options, target)
    earlier = run_to_resume(store, run) if options.resume else None
    recording, recorded_models = None, []
    if suite.recording and options.replay != "live":
        from evaltap.tap.recordings import load_recording

        recording, header = load_recording(store, suite.recording)
        recorded_models = header.models

    async with AsyncExitStack() as stack:
        resumption = earlier and Resumption(store, earlier, run, suite.cases, suite.folder)
        if earlier and resumption:
            run, cases = earlier, resumption.cases
            stack.callback(store.release, run.id)
        else:
            run.id, cases = store.new_id(), suite.cases
        replay = Replay(
            store.replies,
            run.id,
            run.replay,
            run.repeats,
            bool(earlier),
            recording,
            options.budget,
            _servers(suite, run),
        )
        tap = Tap(store, replay, variant, suite.high_stakes)
        tap.stray_calls.update(run.stray_calls)
        tap.unknown_calls.update(run.unknown_calls)
        stack.enter_context(no_silent_exit())
        runner = stack.enter_context(running(host))
        await stack.enter_async_context(opened(target, tap, runner))
        judges = await stack.enter_async_context(open_judges(suite, store, run, runner, replay))
        files = PromptFiles(suite.folder, suite.file)
        provenance = Provenance(run, target.prompts, recorded_models, tap, files)
        app = App(target, tap, provenance)
        stages = await stack.enter_async_context(open_stages(suite, cases, store, runner, replay, app, judges))
        stages.checking = stack.enter_context(metering_checks(store, replay))
        if resumption:
            resumption.begin()
        else:
            _create(store, run, cases)
        session = Session(suite, cases, store, run, runner, app, stages)
        async with session.saving():
            yield session


@asynccontextmanager
async def open_rescoring(
    suite: Suite, store: Store, host: Loop, source: Run, *, keep_evidence: bool = False
) -> AsyncIterator[Session]:
    """A new run that shares `source`'s traces. A case that still has its inputs is graded as the suite now has it."""
    if keep_evidence and source.evidence is None:
        raise InputError(f"Run {source.id} has no evidence to keep.", "Leave out --keep-evidence.")
    if source.status == "running":
        raise InputError(f"Run {source.id} is still going.", "Wait for it, or stop it first.")
    stored = store.executions(source).cases(unmask=True)
    cases = packed_cases(case or old for case, old in counterparts(stored, suite.cases))
    suite.validate(cases)
    run = structs.replace(
        source,
        id=store.new_id(),
        created=_now(),
        traces_from=source.traces_from or source.id,
        checks=[check.identity for check in suite.checks],
        evidence=source.evidence if keep_evidence else suite.evidence_version,
        gate=suite.gate,
        evaltap_version=__version__,
        status="running",
        stopped=None,
        summary=None,
        decision=None,
        summary_scores=[],
    )
    # A judge that is unchanged is not paid again.
    replay = Replay(
        store.replies, run.id, "replay", run.repeats, servers=Servers(suite.servers) if suite.servers else None
    )
    with no_silent_exit(), running(host) as runner:
        async with (
            open_judges(suite, store, run, runner, replay) as judges,
            open_stages(suite, cases, store, runner, replay, None, judges) as stages,
        ):
            _create(store, run, cases)
            session = Session(suite, cases, store, run, runner, None, stages)
            session.evidence_from = store.executions(source) if keep_evidence else None
            async with session.saving():
                yield session


def _ready_target(suite: Suite, store: Store) -> Target:
    def load() -> Target:
        target = suite.load_target()
        store.secrets.add_environment(os.environ)  # Importing the app may have read a .env file.
        try:
            target.prepare(suite.cases)
        except InputError as error:
            raise suite.located(error.under("target")) from None
        return target

    problems = Problems()
    problems.attempt(partial(suite.validate, suite.cases))
    target = problems.attempt(load)
    problems.raise_any()
    assert target is not None
    return target


@contextmanager
def running(host: Loop) -> Iterator[Runner]:
    token = current_scope.set(OUTSIDE)
    try:
        with closing(Runner(host)) as runner:
            yield runner
    finally:
        current_scope.reset(token)


@asynccontextmanager
async def opened(target: Target, tap: Tap, runner: Runner) -> AsyncIterator[None]:
    http, tap.standing_still = Http(), runner.standing_still
    try:
        await (runner.complete(target.open(tap, http)) if target.opens_on_loop else target.open(tap, http))
        yield
    finally:
        await (runner.complete(_close(target, http)) if target.opens_on_loop or http.is_open else target.close())


def _servers(suite: Suite, run: Run) -> Servers | None:
    if not suite.servers:
        return None
    servers = Servers(suite.servers, [*run.models, *run.judge_models])
    servers.answered.update(run.servers)
    return servers


async def _close(target: Target, http: Http) -> None:
    try:
        await target.close()
    finally:
        await http.close()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _describe(suite: Suite, options: RunOptions, target: Target) -> Run:
    return Run(
        created=_now(),
        suite=suite.name,
        suite_file=str(suite.file) if suite.file else None,
        variant=options.variant,
        overrides=suite.variant(options.variant),
        target=target.identity,
        cases=len(suite.cases),
        repeats=suite.repeats,
        checks=[check.identity for check in suite.checks],
        evidence=suite.evidence_version,
        gate=suite.gate,
        replay=options.replay,
        git_commit=git_commit(suite.folder),
        evaltap_version=__version__,
        description=options.description,
        metadata=options.metadata,
    )


def _create(store: Store, run: Run, cases: Sequence[Case]) -> None:
    hashes = [case.content_hash() for case in cases]
    run.cases_hash = content_hash(sorted(hashes))
    store.create(run, cases, hashes)
