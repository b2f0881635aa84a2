"""Moves executions through the stages: call the app, save the trace, score it, save the result."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import Any

from msgspec import UNSET, Struct

from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.clock import Clock
from evaltap.core.errors import CheckError, Unavailable
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.engine.provenance import Provenance
from evaltap.engine.runner import Runner, Work
from evaltap.engine.scoring import Scoring
from evaltap.engine.tracing import trace_of, unavailable_cause
from evaltap.models.asking import HOSTED_CONCURRENCY
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap import OUTSIDE, Scope, Tap
from evaltap.targets.target import Target

# Traces that may wait to be scored before we stop starting cases.
_BACKLOG_TRACES, _BACKLOG_BYTES = 1_000, 32 * 1024 * 1024
# With no app to call, a lost result costs next to nothing, so results are committed together.
_COMMIT_SECONDS = 0.2
# An app that cannot use its model on this many cases in a row will fail on the rest too.
_UNAVAILABLE_IN_A_ROW = 3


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


class Pipeline:
    def __init__(
        self, suite: Suite, cases: list[Case], store: Store, run: Run, runner: Runner, app: App | None
    ) -> None:
        self._suite, self._cases, self._store, self._run = suite, cases, store, run
        self._runner, self._app = runner, app
        self._executions = store.executions(run)
        self._user_scoring = suite.evidence is not None or any(check.runs_user_code for check in suite.all_checks())
        self._is_live = app is not None and app.target.is_live
        # Without a number from the suite or the target, it is settled once the first case has shown its model.
        self._limit = (suite.concurrency or app.target.concurrency) if app and self._is_live else 1
        self._threaded = app is not None and app.target.blocking and (self._limit or 1) > 1
        self._scoring_limit = suite.concurrency or 1
        self._backlog: deque[Job] = deque()
        self._backlog_bytes = 0
        self._calling = self._scoring = 0
        self._committed_at = monotonic()
        self._unavailable: list[Job] = []
        self._on_result: Callable[[Job, Result], object] = lambda *_: None
        self.on_trace: Callable[[Job], object] = lambda _: None
        # Whoever gets the results may stop the run on them, so they must not lag far behind.
        self.wants_results_soon = False

    async def process(self, jobs: Iterator[Job], on_result: Callable[[Job, Result], object]) -> None:
        """Whatever stops this, all that had finished is scored and saved first."""
        self._on_result = on_result
        try:
            await self._drain(jobs)
        except BaseException:
            ended = await self._runner.cancel()
            self._calling = self._scoring = 0
            for work in ended:
                self._take(work, counted=False)
            self._store.commit()
            await self._drain(iter(()))
            raise
        finally:
            self._store.commit()

    async def _drain(self, jobs: Iterator[Job]) -> None:
        while True:
            self._score_backlog()
            # Before the next case starts, so that a killed run loses only what was in flight.
            if self._is_live or monotonic() - self._committed_at > _COMMIT_SECONDS:
                self._store.commit()
                self._committed_at = monotonic()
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
            job = self._backlog.popleft()
            assert job.trace is not None
            case, clock = self._cases[job.position], Clock(self._suite.timeout)
            context = Context(case, job.trace, None, job.repeat, job.returned)
            collector = self._suite.evidence if job.evidence is UNSET else None
            scoring = Scoring(context, self._suite.checks_of(case), collector, clock)
            function: Callable[[], Any] = scoring
            if isinstance(job.evidence, CheckError) and job.trace.error is None:
                function = partial(scoring.without_evidence, job.evidence)
            elif job.evidence is not UNSET and job.trace.error is None:
                scoring.keep(job.evidence)
            threaded = self._suite.parallel_checks and self._user_scoring and self._scoring_limit > 1
            work = Work(function, OUTSIDE, clock, threaded, (job, scoring))
            if self._runner.start(work, report=False):
                self._take_result(work)
            else:
                self._scoring += 1
        if not self._backlog:
            self._backlog_bytes = 0

    def _take(self, work: Work, counted: bool = True) -> Unavailable | None:
        if type(work.owner) is Job:
            self._calling -= counted
            return self._take_trace(work)
        self._scoring -= counted
        self._take_result(work)
        return None

    def _take_trace(self, work: Work) -> Unavailable | None:
        if isinstance(work.error, Unavailable):
            return work.error
        job, app = work.owner, self._app
        assert app is not None
        trace, job.returned = trace_of(work, timed=self._is_live)
        job.trace = trace
        learned = bool(trace.calls) and app.provenance.observe(trace)
        self._backlog_bytes += self._executions.put_trace(job.position, job.repeat, trace)
        self._backlog.append(job)
        if self._limit is None:
            self._limit = 1 if app.tap.saw_local_server else HOSTED_CONCURRENCY
        self.on_trace(job)
        if trace.calls:
            if learned or not app.tap.applied <= self._run.applied:
                self._run.applied |= app.tap.applied
                self._store.save(self._run)
            if fatal := self._note_availability(job, trace):
                return fatal
        if self._user_scoring and self._is_live and work.seconds > 0.001:
            self._store.commit()  # A check may take the process down.
        return None

    def _note_availability(self, job: Job, trace: Trace) -> Unavailable | None:
        if (cause := unavailable_cause(trace)) is None:
            self._unavailable.clear()
            return None
        self._unavailable.append(job)
        if len(self._unavailable) < min(_UNAVAILABLE_IN_A_ROW, len(self._cases) * self._run.repeats):
            return None
        # They say nothing about the app, so a resumed run does them again.
        for failed in self._unavailable:
            self._executions.forget(failed.position, failed.repeat)
        self._backlog = deque(job for job in self._backlog if not any(job is failed for failed in self._unavailable))
        return Unavailable(cause)

    def _take_result(self, work: Work) -> None:
        job, scoring = work.owner
        result = work.value if work.error is None else scoring.broken(work.error)
        self._executions.put_result(job.position, job.repeat, result, scoring.collected)
        self._on_result(job, result)
