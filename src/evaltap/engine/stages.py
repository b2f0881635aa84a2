"""How one execution is called and scored, in this process. The pipeline decides when."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, Struct

from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.clock import Clock
from evaltap.core.errors import CheckError, Unavailable
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.engine.runner import Work
from evaltap.engine.scoring import Scoring
from evaltap.engine.tracing import trace_of
from evaltap.models import HOSTED_CONCURRENCY
from evaltap.suite import Suite
from evaltap.tap import OUTSIDE, Scope
from evaltap.targets.target import Target

if TYPE_CHECKING:
    from evaltap.models.judging import Judges


class Job(Struct, gc=False):
    position: int
    repeat: int
    # Given if the app has been called already.
    trace: Trace | None = None
    # Evidence to use instead of collecting it: data, or the `CheckError` that says why there is none.
    evidence: Any = UNSET
    returned: Any = None


class Stages:
    """The `Work` of a call is owned by its job, and that of scoring by a tuple."""

    # Scoring takes none of this process's time.
    scores_elsewhere = False
    # How many cases run at once where nothing gives a number, and the app calls no local model.
    open_limit = HOSTED_CONCURRENCY

    def __init__(self, suite: Suite, target: Target | None, judges: "Judges | None") -> None:
        self._suite, self._target, self.judges = suite, target, judges
        self.user_scoring = suite.evidence is not None or any(check.runs_user_code for check in suite.all_checks())
        self.is_live = target is not None and target.is_live
        # Without a number from the suite or the target, it is settled once the first case has shown its model.
        self.limit = (suite.concurrency or target.concurrency) if target and self.is_live else 1
        self.scoring_limit = suite.concurrency or (judges.concurrency if judges else 1)
        # The scope that checks and evidence run in.
        self.checking = OUTSIDE
        # Told of a job that had to be called again after its trace was saved.
        self.on_new_trace: Callable[[Job], object] = lambda _: None
        self._threads_calls = target is not None and target.blocking and (self.limit or 1) > 1
        self._threads_checks = suite.parallel_checks and self.user_scoring and self.scoring_limit > 1

    def calling(self, job: Job, case: Case) -> Work:
        assert self._target is not None
        clock = Clock(self._suite.timeout)
        scope = Scope(case.id, job.repeat, clock)
        return Work(partial(self._target.call, case, scope), scope, clock, self._threads_calls, job)

    def traced(self, work: Work) -> Trace:
        """Raises `Unavailable`."""
        if isinstance(work.error, Unavailable):
            raise work.error
        trace, work.owner.returned = trace_of(work, timed=self.is_live)
        return trace

    def put_off(self, job: Job) -> None:
        """The job has been called, and will be scored only after others have, if at all."""

    def scoring(self, job: Job, case: Case, seconds: float) -> Work:
        assert job.trace is not None
        clock = Clock(seconds)
        context = Context(case, job.trace, None, job.repeat, job.returned)
        collector = self._suite.evidence if job.evidence is UNSET else None
        scoring = Scoring(context, self._suite.checks_of(case), collector, clock)
        function: Callable[[], Any] = scoring
        if isinstance(job.evidence, CheckError) and job.trace.error is None:
            function = partial(scoring.without_evidence, job.evidence)
        elif job.evidence is not UNSET and job.trace.error is None:
            scoring.keep(job.evidence)
        asked = None
        if self.judges:
            asked = Scope(case.id, job.repeat, clock)
            context.ask = partial(self.judges.ask, asked)
        return Work(function, self.checking, clock, self._threads_checks, (job, scoring, asked))

    def scored(self, work: Work) -> tuple[Result, Any]:
        """The result, and the evidence."""
        _, scoring, asked = work.owner
        result = work.value if work.error is None else scoring.broken(work.error)
        if asked and asked.calls:
            live = [call for call in asked.calls if not call.replayed]
            costs = [call.cost for call in live if call.reply.error is None]
            result.judging = (len(live), len(asked.calls) - len(live), None if None in costs else sum(costs))
        return result, scoring.collected
