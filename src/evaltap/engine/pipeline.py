"""Moves executions through the stages: call the app, save the trace, score it, save the result."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from time import monotonic

from msgspec import Struct

from evaltap.core.case import Case
from evaltap.core.clock import Clock
from evaltap.core.errors import InputError, Unavailable
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.engine.availability import Availability
from evaltap.engine.provenance import Provenance
from evaltap.engine.runner import Runner, Work
from evaltap.engine.stages import Job, Stages
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap import Tap
from evaltap.targets.target import Target

# Traces that may wait to be scored before we stop starting cases.
_BACKLOG_TRACES, _BACKLOG_BYTES = 1_000, 32 * 1024 * 1024
# With no app to call, a lost result costs next to nothing, so results are committed together.
_COMMIT_SECONDS = 0.2
# How long scoring may go on after Ctrl-C. A resume scores the rest.
_PARTING_SECONDS = 2.0
# Built-in checks load their libraries on first use, which a tight limit on the app must not cut off.
_LEAST_CHECK_SECONDS = 2.0


class App(Struct):
    target: Target
    tap: Tap
    provenance: Provenance

    def report_to(self, run: Run) -> bool:
        """Copy what the tap has counted. Returns whether any of it is of a new kind, which a kill must not lose."""
        tap, before = self.tap, len(run.applied) + len(run.stray_calls) + len(run.unknown_calls)
        run.applied |= tap.applied
        run.unseen_tools = sorted(tap.high_stakes.unseen) if tap.high_stakes else []
        run.stray_calls, run.unknown_calls = dict(tap.stray_calls), dict(tap.unknown_calls)
        if tap.replay.servers:
            run.servers = dict(tap.replay.servers.answered)
        return len(run.applied) + len(run.stray_calls) + len(run.unknown_calls) > before


class Pipeline:
    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        store: Store,
        run: Run,
        runner: Runner,
        app: App | None,
        stages: Stages,
    ) -> None:
        self._cases, self._store, self._run = cases, store, run
        self._runner, self._app, self._stages, self._judges = runner, app, stages, stages.judges
        self._executions = store.executions(run)
        self._user_scoring, self._is_live = stages.user_scoring, stages.is_live
        self._limit, self._scoring_limit = stages.limit, stages.scoring_limit
        self._scores_elsewhere, stages.on_new_trace = stages.scores_elsewhere, self._replace_trace
        # Checks may look at what an app left behind, so its case keeps its place until it is scored.
        self._leaves_state = self._is_live and run.target.kind != "prompt"
        self._backlog: deque[Job] = deque()
        self._backlog_bytes = 0
        self._calling = self._scoring = 0
        self._committed_at = monotonic()
        self._check_seconds = suite.timeout if self._user_scoring else max(suite.timeout, _LEAST_CHECK_SECONDS)
        self._availability = Availability[Job](store.secrets)
        self._parting: Clock | None = None
        self._on_result: Callable[[Job, Result], object] = lambda *_: None
        self.on_trace: Callable[[Job], object] = lambda _: None
        # Whoever gets the results may stop the run on them, so they must not lag far behind.
        self.wants_results_soon = False

    async def process(self, jobs: Iterator[Job], on_result: Callable[[Job, Result], object]) -> None:
        """Whatever stops this, every trace that had finished is saved first."""
        self._on_result = on_result
        with self._runner.deferring_interrupts():
            try:
                await self._drain(jobs)
                for job in self._availability.settle():
                    self._save_trace(job)
                await self._drain(iter(()))
            except BaseException as error:
                await self._wind_up(hurried=not isinstance(error, Exception))
                raise
            finally:
                self._parting = None
                self._store.commit()

    async def _wind_up(self, *, hurried: bool) -> None:
        ended = await self._runner.cancel()
        for work in ended:
            self._take(work)
        self._calling = self._scoring = 0
        self._store.commit()
        self._parting = Clock(_PARTING_SECONDS) if hurried else None
        if self._judges or self._scores_elsewhere:
            self._backlog.clear()  # A run that is stopping pays for no more calls, and waits for no worker.
        await self._drain(iter(()))

    async def _drain(self, jobs: Iterator[Job]) -> None:
        while True:
            self._score_backlog()
            # Before the next case starts, so that a killed run loses only what was in flight.
            if self._is_live or monotonic() - self._committed_at > _COMMIT_SECONDS:
                self._store.commit()
                self._committed_at = monotonic()
            self._runner.raise_if_interrupted()
            while self._has_room() and (job := next(jobs, None)):
                self._start(job)
            if not self._calling and not self._scoring:
                if not self._backlog:
                    return
                continue
            fatal = None
            for work in await self._runner.ended():
                fatal = self._take(work) or fatal
            if fatal:
                raise fatal

    def _has_room(self) -> bool:
        if self._scores_elsewhere:
            unscored = self._scoring + len(self._backlog)
            if self._leaves_state:
                return self._calling + unscored < (self._limit or 1)
            return self._calling < (self._limit or 1) and unscored < self._scoring_limit
        if self._scoring or self._calling >= (self._limit or 1):
            return False
        if not self._calling and self._backlog:
            return not self._is_live and len(self._backlog) < self._scoring_limit
        most = (self._limit or 1) if self.wants_results_soon else _BACKLOG_TRACES
        return len(self._backlog) < most and self._backlog_bytes < _BACKLOG_BYTES

    def _start(self, job: Job) -> None:
        if job.trace is not None:
            self._backlog.append(job)
            return
        self._calling += 1
        self._runner.start(self._stages.calling(job, self._cases[job.position]))

    def _score_backlog(self) -> None:
        # The user's checks may be slow. While cases are in flight, they would eat those cases' time limits.
        if self._user_scoring and self._calling and not self._scores_elsewhere:
            return
        while self._backlog and (self._scoring < self._scoring_limit or self._scores_elsewhere):
            self._runner.raise_if_interrupted()
            seconds = min(self._check_seconds, self._parting.remaining) if self._parting else self._check_seconds
            if self._parting and seconds <= 0:
                self._backlog.clear()
                break
            job = self._backlog.popleft()
            work = self._stages.scoring(job, self._cases[job.position], seconds)
            if self._runner.start(work, report=False):
                self._take_result(work)
            else:
                self._scoring += 1
        if not self._backlog:
            self._backlog_bytes = 0

    def _take(self, work: Work) -> Unavailable | InputError | None:
        try:
            if type(work.owner) is Job:
                self._calling -= 1
                self._take_trace(work)
                return None
            self._scoring -= 1
            self._take_result(work)
        except (Unavailable, InputError) as fatal:
            return fatal
        return self._judges.unavailable if self._judges else None

    def _take_trace(self, work: Work) -> None:
        job, app = work.owner, self._app
        assert app is not None
        job.trace = trace = self._stages.traced(work)
        if app.tap.halt:
            raise app.tap.halt
        if self._limit is None:
            servers = min((app.tap.replay.servers_for(call.url) for call in trace.calls), default=1)
            self._limit = servers if app.tap.saw_local_server else self._stages.open_limit
        if trace.calls or app.tap.stray_calls or app.tap.unknown_calls:
            learned = app.provenance.observe(trace)
            if app.report_to(self._run) or learned:
                self._store.save(self._run)
        counted = self._availability.sift(job, trace) if trace.calls else (job,)
        for each in counted:
            self._save_trace(each)
        if not counted:
            self._stages.put_off(job)
        if self._user_scoring and self._is_live and work.seconds > 0.001:
            self._store.commit()  # A check may take the process down.

    def _save_trace(self, job: Job) -> None:
        assert job.trace is not None
        self._backlog_bytes += self._executions.put_trace(job.position, job.repeat, job.trace)
        self._backlog.append(job)
        self.on_trace(job)

    def _replace_trace(self, job: Job) -> None:
        assert self._app is not None
        assert job.trace is not None
        self._app.provenance.observe(job.trace)
        self._executions.put_trace(job.position, job.repeat, job.trace)

    def _take_result(self, work: Work) -> None:
        job = work.owner[0]
        result, evidence = self._stages.scored(work)
        if self._parting and result.outcome == "error" and result.error is None:
            return  # Our hurry may be what broke the check.
        if self._judges and self._judges.unavailable and result.outcome == "error":
            return  # It is scored when the run is resumed.
        self._executions.put_result(job.position, job.repeat, result, evidence)
        self._on_result(job, result)
