"""Calls and scores executions on Ray's workers, in the place of `Stages`."""

import asyncio
import math
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

import ray

from evaltap.core.case import Case
from evaltap.core.clock import Clock
from evaltap.core.errors import CheckError, EvaltapError
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.core.version import __version__
from evaltap.engine.on_ray.desk import Desk
from evaltap.engine.on_ray.plan import Origin, Plan, pack_cases, pack_code, samples_of
from evaltap.engine.on_ray.pool import LOST, Member, Pool, crew_for
from evaltap.engine.on_ray.project import Project
from evaltap.engine.on_ray.switchboard import switchboard_on
from evaltap.engine.pipeline import App
from evaltap.engine.runner import Work
from evaltap.engine.stages import Job, Stages
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap import OUTSIDE
from evaltap.tap.replay import Replay

if TYPE_CHECKING:
    from evaltap.models.judging import Judges

RAN_AGAIN = "ran again after its worker died"
_TRIES = 3
_DIED = f"ended its worker's process {_TRIES} times. It may crash, call os._exit or run out of memory"


class RayStages(Stages):
    """A worker that called a case is kept until it has scored it, since checks may look at what the app left there."""

    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        store: Store,
        replay: Replay,
        app: App | None,
        judges: "Judges | None",
    ) -> None:
        target = app.target if app else None
        super().__init__(suite, target, judges)
        self._tap = app.tap if app else None
        self._calls_elsewhere = target is not None and target.computes
        self.scores_elsewhere = self.user_scoring
        size = suite.concurrency or max(1, int(ray.cluster_resources().get("CPU", 0)))
        if self._calls_elsewhere:
            self.limit, self.open_limit = suite.concurrency, size
        if self.scores_elsewhere:
            self.scoring_limit = 2 * size
        self._judging = asyncio.Semaphore(suite.concurrency or judges.concurrency) if judges else nullcontext()
        # By position and repeat: the worker that a job keeps, and the jobs that have lost one.
        self._kept: dict[tuple[int, int], Member] = {}
        self._again: set[tuple[int, int]] = set()
        context, project = ray.get_runtime_context(), Project(suite.folder)
        node, job = context.get_node_id(), context.get_job_id()
        crew, self._board = crew_for(suite.load_target, (node, job)), switchboard_on(node, job)
        import_path = [str(Path(entry).resolve()) for entry in sys.path]
        origin = Origin(node, __version__, project.root, Path.cwd(), import_path, crew.name)
        self._desk = Desk(store, replay, project)
        self._pool = Pool(crew, self._plan(cases, replay, origin), self._desk, size)

    def calling(self, job: Job, case: Case) -> Work:
        if not self._calls_elsewhere:
            return super().calling(job, case)
        # The time limit runs on the worker, so that waiting for one is free.
        return Work(partial(self._call, job, case), OUTSIDE, Clock(math.inf), False, job)

    def traced(self, work: Work) -> Trace:
        if not self._calls_elsewhere:
            return super().traced(work)
        trace: Trace = _value_of(work)
        return trace

    def put_off(self, job: Job) -> None:
        if member := self._kept.pop((job.position, job.repeat), None):
            self._pool.give_back(member)

    def scoring(self, job: Job, case: Case, seconds: float) -> Work:
        if not self.scores_elsewhere:
            return super().scoring(job, case, seconds)
        return Work(partial(self._score, job, case, seconds), OUTSIDE, Clock(math.inf), False, (job,))

    def scored(self, work: Work) -> tuple[Result, Any]:
        scored: tuple[Result, Any] = _value_of(work) if self.scores_elsewhere else super().scored(work)
        return scored

    async def close(self) -> None:
        await self._pool.close(self._suite.load_target)

    async def _call(self, job: Job, case: Case) -> Trace:
        trace: Trace | None = await self._attempt(job, partial(self._call_on, job, case))
        if not self.scores_elsewhere:
            self.put_off(job)
        return trace or Trace(error=f"The app {_DIED}.")

    async def _score(self, job: Job, case: Case, seconds: float) -> tuple[Result, Any]:
        caller = self._kept.get((job.position, job.repeat))

        async def score_on(member: Member) -> Any:
            if caller and member is not caller:  # What the app left behind went with its worker.
                job.trace = await self._call_on(job, case, member)
                self.on_new_trace(job)
            async with self._judging:
                return await self._ask(member, "score", job, pack_cases([case]), seconds)

        assert job.trace is not None
        scored: tuple[Result, Any] | None = await self._attempt(job, score_on) if job.trace.error is None else None
        self.put_off(job)
        return scored or self._without_checks(job, case, seconds)

    def _without_checks(self, job: Job, case: Case, seconds: float) -> tuple[Result, Any]:
        """The app failed, or else no check could end."""
        work = super().scoring(job, case, seconds)
        work.error = CheckError(f"scoring this case {_DIED}")
        return super().scored(work)

    async def _attempt(self, job: Job, act: Callable[[Member], Awaitable[Any]]) -> Any:
        """None if it killed every worker that began it. Only one attempt's answer is ever taken."""
        slot, deaths = (job.position, job.repeat), 0
        while deaths < _TRIES:
            member = self._kept.pop(slot, None) or await self._pool.take()
            has_begun, again = False, slot in self._again
            try:
                # Opening also shows that it lives: a lost node leaves idle workers that only seem to.
                if deaths or member.again != again:
                    await self._pool.open(member, again=again)
                has_begun = True
                outcome = await act(member)
            except LOST:
                self._pool.lose(member)
                self._again.add(slot)
                deaths += has_begun
            else:
                self._kept[slot] = member
                return outcome
        return None

    async def _call_on(self, job: Job, case: Case, member: Member) -> Trace:
        unseen = self._tap.high_stakes.unseen if self._tap and self._tap.high_stakes else set()
        trace: Trace = await self._ask(member, "call", job, pack_cases([case]), unseen)
        if member.again:
            trace.flags.append(RAN_AGAIN)
        return trace

    async def _ask(self, member: Member, stage: str, *arguments: Any) -> Any:
        outcome, seen = await self._pool.ask(member, stage, *arguments)
        self._desk.learn(seen.secrets)
        if self._tap:
            seen.add_to(self._tap)
        if error := self._desk.failure or (outcome if isinstance(outcome, EvaltapError) else None):
            raise error
        return outcome

    def _plan(self, cases: Sequence[Case], replay: Replay, origin: Origin) -> Plan:
        suite, tap = self._suite, self._tap
        checks = suite.checks if self.scores_elsewhere else []
        code = (suite.load_target if self._calls_elsewhere else None, checks, suite.evidence)
        return Plan(
            token=token_hex(8),
            board=self._board,
            origin=origin,
            file=suite.file and (suite.folder.resolve() / suite.file.name).relative_to(origin.root),
            code=b"" if suite.file else pack_code(code),
            samples=pack_cases(samples_of(cases)),
            target=self._target.identity.version if self._target and self._calls_elsewhere else None,
            checks=[check.identity for check in checks],
            evidence=suite.evidence_version,
            timeout=suite.timeout,
            variant=tap.variant if tap else None,
            high_stakes=suite.high_stakes,
            judges=self.judges.identities if self.judges else [],
            run_id=replay.run_id,
            mode=replay.mode,
            repeats=replay.repeats,
            resumed=replay.resumed,
            recording=replay.recording,
            has_budget=replay.budget is not None,
            servers=suite.servers,
        )


def _value_of(work: Work) -> Any:
    if work.error is not None:
        raise work.error
    return work.value
