"""A run while it is being written."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager

from msgspec import UNSET

from evaltap.core.answer import transcript_in
from evaltap.core.case import Case
from evaltap.core.errors import CheckError, EvaltapError, StoreError
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.summary import Summary
from evaltap.core.trace import Trace
from evaltap.engine.pipeline import App, Pipeline
from evaltap.engine.runner import Runner
from evaltap.engine.scales import without_false_verdicts
from evaltap.engine.stages import Job, Stages
from evaltap.engine.tally import Tally
from evaltap.store import Store
from evaltap.store.executions import Executions
from evaltap.suite import Suite
from evaltap.wire import tools_of

# Called with how many executions have ended, and how many there are.
Progress = Callable[[int, int], None]


class Session:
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
        self.suite, self.cases, self.store, self.run, self.app = suite, cases, store, run, app
        self.executions = store.executions(run)
        run.comparison = None
        run.evidence_readers = [check.identity for check in suite.all_checks() if check.runs_user_code and run.evidence]
        run.covers = {check.identity: check.covers for check in suite.all_checks() if check.covers}
        self.progress: Progress | None = None
        # Another run's evidence, to use instead of collecting it.
        self.evidence_from: Executions | None = None
        self._pipeline = Pipeline(suite, cases, store, run, runner, app, stages)
        # Progress is of the slow part.
        self._counts_results = app is None or stages.judges is not None
        self._tally = Tally(cases, run.repeats)
        # By position and repeat: 0 if the app has not been called, 1 if there is a trace, 2 if there is a result.
        self._stage = bytearray(len(cases) * run.repeats)
        self.ended = 0
        self._saw_call = False
        for position, repeat in self.executions.traced():
            self._stage[position * run.repeats + repeat] = 1
            self.ended += not self._counts_results
        for position, repeat, result in self.executions.results():
            self._count(position, repeat, result)
            self.ended += self._counts_results

    async def complete(
        self, order: Iterable[int] | None = None, enough: Callable[[int, int, Result], bool] | None = None
    ) -> None:
        """Do every execution that is not done, for the cases at these positions.

        Once `enough(position, repeat, result)` is true, no more are started.
        """
        stopping = False

        def jobs() -> Iterator[Job]:
            for position in range(len(self.cases)) if order is None else order:
                for repeat in range(self.run.repeats):
                    if stopping:
                        return
                    if job := self._job(position, repeat):
                        yield job

        def on_result(job: Job, result: Result) -> None:
            nonlocal stopping
            self._count(job.position, job.repeat, result)
            if self._counts_results:
                self._advance(job)
            stopping = stopping or (enough is not None and enough(job.position, job.repeat, result))

        self._pipeline.on_trace = (lambda _: None) if self._counts_results else self._advance
        self._pipeline.wants_results_soon = enough is not None
        await self._pipeline.process(jobs(), on_result)

    async def sample(self, wanted: Iterable[tuple[int, int]]) -> dict[tuple[int, int], Result]:
        """Fresh executions for these (position, number) pairs. They are stored, but count in no rate."""
        results, jobs = {}, []
        for position, number in wanted:
            if earlier := self.executions.result(position, self.run.repeats + number):
                results[position, number] = earlier
            else:
                jobs.append(Job(position, self.run.repeats + number))

        def on_result(job: Job, result: Result) -> None:
            results[job.position, job.repeat - self.run.repeats] = result

        self._pipeline.on_trace = lambda _: None
        await self._pipeline.process(iter(jobs), on_result)
        return results

    def summarise(self) -> Summary:
        """Bring the run's summary and problems up to date, and save it."""
        run = self.run
        if scales := self._tally.mixed_scales():
            self._tally = without_false_verdicts(self.executions, self.cases, run.repeats, scales)
        run.summary = self._tally.summary()
        run.status = "partial" if run.summary.unfinished or run.stopped else "complete"
        if self.app:
            self.app.report_to(run)
        run.problems = self._problems() if run.status == "complete" else []
        self.store.save(run)
        return run.summary

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """Whatever ends the block early is recorded as the reason that the run is partial."""
        try:
            try:
                yield
            except BaseException as error:
                if not isinstance(error, StoreError):
                    self.run.stopped = str(error) if isinstance(error, EvaltapError) else "it was interrupted"
                    self.summarise()
                raise
        except StoreError:
            self.store.locks.give_up(self.run.id)
            raise
        finally:
            self.store.release(self.run.id)

    def _stored_trace(self, position: int, repeat: int) -> Trace | None:
        checks = self.suite.checks_of(self.cases[position])
        detailed = self.suite.evidence is not None or any(c.runs_user_code or c.needs_calls for c in checks)
        trace = self.executions.trace(position, repeat, requests=detailed, unmask=True)
        if trace and trace.calls and detailed:
            trace.tools = tools_of(trace.app_calls)
        return trace

    def _job(self, position: int, repeat: int) -> Job | None:
        stage = self._stage[position * self.run.repeats + repeat]
        if stage == 0 and self.app:
            return Job(position, repeat)
        if stage != 1:
            return None
        job = Job(position, repeat, self._stored_trace(position, repeat))
        if self.evidence_from:
            kept = self.evidence_from.evidence(position, repeat, unmask=True)
            job.evidence = CheckError("there is none to keep for this case") if kept is UNSET else kept
        return job

    def _count(self, position: int, repeat: int, result: Result) -> None:
        self._stage[position * self.run.repeats + repeat] = 2
        self._tally.add(position, repeat, result)
        if result.live_calls or result.replayed_calls:
            self._saw_call = True

    def _advance(self, _: Job) -> None:
        self.ended += 1
        if self.progress:
            self.progress(self.ended, len(self._stage))

    def _has_app_call(self) -> bool:
        """A simulated user's calls do not show that the tap can see the app's."""
        traces = (self.executions.trace(*slot, requests=False) for slot in self.executions.traced())
        return any(trace and trace.app_calls for trace in traces)

    def _has_transcript(self) -> bool:
        traces = (self.executions.trace(*slot, requests=False) for slot in self.executions.traced())
        return any(trace and (trace.tool_calls or transcript_in(trace.output)) for trace in traces)

    def _problems(self) -> list[str]:
        run, problems = self.run, []
        saw_call = (self.app is not None and self.app.tap.saw_call) or (self._saw_call and self._has_app_call())
        readers = sorted({check.name for check in self.suite.all_checks() if check.needs_calls})
        # A transcript serves a check, but only the tap can rewrite, replay or stop a call.
        blind = readers if readers and not saw_call and not self._has_transcript() else []
        dependants = [f"the check `{name}`" for name in blind]
        if run.target.kind != "recorded":
            dependants += ["the variant"] * bool(run.overrides and not run.applied)
            dependants += ["replay"] * (run.replay != "live")
            dependants += ["`high_stakes`"] * bool(self.suite.high_stakes and self.app)
        if dependants and not saw_call:
            problems.append(
                f"The tap saw no model call of any case, and {' and '.join(dependants)} cannot work without one. "
                "The app must reach its model in a way that the tap can see: see docs/tap.md."
            )
        elif run.overrides and (unapplied := run.overrides.unapplied(run.applied)):
            problems.append(unapplied)
        servers = self.app.tap.replay.servers if self.app else None
        # A variant's model may be another vendor's.
        if servers and run.replay == "live" and not servers.was_used and not (run.overrides and run.overrides.model):
            problems.append("No model call went to any of the `servers`. List the address that the app calls too.")
        if readers and (unseen := sum(run.stray_calls.values()) + sum(run.unknown_calls.values())):
            problems.append(
                f"{unseen} model calls belonged to no case or had an unknown format, "
                f"so `{readers[0]}` saw only part of what the app did: see docs/tap.md."
            )
        return problems
