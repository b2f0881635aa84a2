"""Moves executions through the stages: call the app, save the trace, score it, save the result."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, Struct

from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.clock import Clock
from evaltap.core.errors import CheckError, InputError, Unavailable
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.engine.availability import Availability
from evaltap.engine.provenance import Provenance
from evaltap.engine.runner import Runner, Work
from evaltap.engine.scoring import Scoring
from evaltap.engine.tracing import trace_of
from evaltap.models.asking import HOSTED_CONCURRENCY
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap import OUTSIDE, Scope, Tap
from evaltap.targets.target import Target

if TYPE_CHECKING:
    from evaltap.models.judging import Judges

# Traces that may wait to be scored before we stop starting cases.
_BACKLOG_TRACES, _BACKLOG_BYTES = 1_000, 32 * 1024 * 1024
# With no app to call, a lost result costs next to nothing, so results are committed together.
_COMMIT_SECONDS = 0.2
# How long scoring may go on after Ctrl-C. A resume scores the rest.
_PARTING_SECONDS = 2.0
# Built-in checks load their libraries on first use, which a tight limit on the app must not cut off.
_LEAST_CHECK_SECONDS = 2.0


class Job(Struct, gc=False):
    position: int
    repeat: int
    # Given if the app has been called already.
    trace: Trace | None = None
    # Evidence to use instead of collecting it: data, or the `CheckError` that says why there is none.
    evidence: Any = UNSET
    returned: Any = None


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
        return len(run.applied) + len(run.stray_calls) + len(run.unknown_calls) > before


class Pipeline:
    def __init__(
        self,
        suite: Suite,
        cases: list[Case],
        store: Store,
        run: Run,
        runner: Runner,
        app: App | None,
        judges: "Judges | None",
    ) -> None:
        self._suite, self._cases, self._store, self._run = suite, cases, store, run
        self._runner, self._app, self._judges = runner, app, judges
        self._executions = store.executions(run)
        self._user_scoring = suite.evidence is not None or any(check.runs_user_code for check in suite.all_checks())
        self._is_live = app is not None and app.target.is_live
        # Without a number from the suite or the target, it is settled once the first case has shown its model.
        self._limit = (suite.concurrency or app.target.concurrency) if app and self._is_live else 1
        self._threaded = app is not None and app.target.blocking and (self._limit or 1) > 1
        self._scoring_limit = suite.concurrency or (judges.concurrency if judges else 1)
        self._backlog: deque[Job] = deque()
        self._backlog_bytes = 0
        self._calling = self._scoring = 0
        self._committed_at = monotonic()
        self._check_seconds = suite.timeout if self._user_scoring else max(suite.timeout, _LEAST_CHECK_SECONDS)
        self._availability = Availability[Job]()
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
        if self._judges:
            self._backlog.clear()  # A run that is stopping pays for no more calls.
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
        assert self._app is not None
        case, clock = self._cases[job.position], Clock(self._suite.timeout)
        scope = Scope(case.id, job.repeat, clock)
        self._calling += 1
        self._runner.start(Work(partial(self._app.target.call, case, scope), scope, clock, self._threaded, job))

    def _score_backlog(self) -> None:
        # The user's checks may be slow. While cases are in flight, they would eat those cases' time limits.
        if self._user_scoring and self._calling:
            return
        while self._backlog and self._scoring < self._scoring_limit:
            self._runner.raise_if_interrupted()
            seconds = min(self._check_seconds, self._parting.remaining) if self._parting else self._check_seconds
            if self._parting and seconds <= 0:
                self._backlog.clear()
                break
            job = self._backlog.popleft()
            assert job.trace is not None
            case, clock = self._cases[job.position], Clock(seconds)
            context = Context(case, job.trace, None, job.repeat, job.returned)
            collector = self._suite.evidence if job.evidence is UNSET else None
            scoring = Scoring(context, self._suite.checks_of(case), collector, clock)
            function: Callable[[], Any] = scoring
            if isinstance(job.evidence, CheckError) and job.trace.error is None:
                function = partial(scoring.without_evidence, job.evidence)
            elif job.evidence is not UNSET and job.trace.error is None:
                scoring.keep(job.evidence)
            threaded = self._suite.parallel_checks and self._user_scoring and self._scoring_limit > 1
            asked = None
            if self._judges:
                asked = Scope(case.id, job.repeat, clock)
                context.ask = partial(self._judges.ask, asked)
            work = Work(function, OUTSIDE, clock, threaded, (job, scoring, asked))
            if self._runner.start(work, report=False):
                self._take_result(work)
            else:
                self._scoring += 1
        if not self._backlog:
            self._backlog_bytes = 0

    def _take(self, work: Work) -> Unavailable | InputError | None:
        if type(work.owner) is not Job:
            self._scoring -= 1
            self._take_result(work)
            return self._judges.unavailable if self._judges else None
        self._calling -= 1
        try:
            self._take_trace(work)
        except (Unavailable, InputError) as fatal:
            return fatal
        return None

    def _take_trace(self, work: Work) -> None:
        if isinstance(work.error, Unavailable):
            raise work.error
        job, app = work.owner, self._app
        assert app is not None
        trace, job.returned = trace_of(work, timed=self._is_live)
        job.trace = trace
        if self._limit is None:
            self._limit = 1 if app.tap.saw_local_server else HOSTED_CONCURRENCY
        if trace.calls or app.tap.stray_calls or app.tap.unknown_calls:
            learned = app.provenance.observe(trace)
            if app.report_to(self._run) or learned:
                self._store.save(self._run)
        for counted in self._availability.sift(job, trace) if trace.calls else (job,):
            self._save_trace(counted)
        if self._user_scoring and self._is_live and work.seconds > 0.001:
            self._store.commit()  # A check may take the process down.

    def _save_trace(self, job: Job) -> None:
        assert job.trace is not None
        self._backlog_bytes += self._executions.put_trace(job.position, job.repeat, job.trace)
        self._backlog.append(job)
        self.on_trace(job)

    def _take_result(self, work: Work) -> None:
        job, scoring, asked = work.owner
        result = work.value if work.error is None else scoring.broken(work.error)
        if self._parting and result.outcome == "error" and result.error is None:
            return  # Our hurry may be what broke the check.
        if self._judges and self._judges.unavailable and result.outcome == "error":
            return  # It is scored when the run is resumed.
        if asked and asked.calls:
            live = [call for call in asked.calls if not call.replayed]
            costs = [call.cost for call in live if call.reply.error is None]
            result.judging = (len(live), len(asked.calls) - len(live), None if None in costs else sum(costs))
        self._executions.put_result(job.position, job.repeat, result, scoring.collected)
        self._on_result(job, result)
