"""Every model call of an optimisation: runs of the one engine, and questions to the proposer."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from evaltap.compare.comparing import compare_sides
from evaltap.compare.side import side_of
from evaltap.core.case import Case
from evaltap.core.clock import Clock
from evaltap.core.comparison import Comparison
from evaltap.core.errors import AppError, InputError, Unavailable
from evaltap.core.jsondata import content_hash
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.trace import PROMPT_CUT, TIMED_OUT, Reply, Trace
from evaltap.core.variant import Variant
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.starting import RunOptions, open_run
from evaltap.models import ModelClient, ModelSpec
from evaltap.optimize.journal import Journal, Step
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap import Scope, Tap
from evaltap.tap.budget import NOTHING, Amounts, Budget
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay
from evaltap.wire import Message

_VARIANT = "candidate"
# Room for retries, and for cases that take more than those that were measured.
_MARGIN, _MARGIN_IF_VARIED = 1.05, 1.3
# Where nothing limits them, as when a free model has a budget in money.
_MOST_EXECUTIONS = 10**6


class OutOfBudget(Exception):
    """The budget refused a call, so the step that made it says nothing about its prompt."""


class Seen(Struct):
    """A training case's first execution."""

    case: Case
    trace: Trace
    result: Result


class Trials:
    """`store` is this optimisation's own, so replay never answers with a reply from before it."""

    def __init__(
        self, suite: Suite, store: Store, journal: Journal, budget: Budget, on_step: Callable[[Amounts], None]
    ) -> None:
        self.suite, self.store, self.journal, self.budget = suite, store, journal, budget
        self._on_step = on_step
        # Up to the latest step. Plans rest on this, so that a resumed search retraces its path.
        self.spent = NOTHING
        # By suite and variant: what its runs have cost, and their executions.
        self._costs: dict[str, tuple[Amounts, int]] = {}
        self._margins: dict[str, float] = {}
        # By suite: an execution of the probe, which alone reused no reply.
        self._fresh: dict[str, Amounts] = {}

    def run(self, variant: Variant, cases: Sequence[Case], repeats: int = 1, suite: Suite | None = None) -> Run:
        part, before = part_of(suite or self.suite, list(cases), repeats, {_VARIANT: variant}), self.spent
        what = (part.name, variant, [case.id for case in cases], repeats)
        run = self.store.find(self._step(what, lambda: (run_blocking(self._run(part)), "")).value)
        cost, executions = self._costs.get(key := content_hash(what[:2]), (NOTHING, 0))
        self._costs[key] = cost + self.spent - before, executions + len(cases) * repeats
        return run

    def replay(self, cases: Sequence[Case]) -> None:
        """Run the app again, in this process, on the replies that it has had. No check runs, and no model is called."""
        part = structs.replace(part_of(self.suite, list(cases), 1, {}), executor="local")
        run_blocking(run_offline(part, self.store, None))

    def cost_of(self, variant: Variant, suite: Suite | None = None) -> Amounts:
        """For one execution, going by those so far. Replies that were reused do not make it look cheaper."""
        keys = [content_hash(((suite or self.suite).name, each)) for each in (Variant(), variant)]
        start, *own = (total * (1 / runs) for total, runs in (self._costs[key] for key in keys if key in self._costs))
        return structs.replace(own[0], calls=max(own[0].calls, start.calls)) if own else start

    def most_for(self, variant: Variant, suite: Suite | None = None) -> Amounts:
        """What to keep for one execution."""
        cost, margin = self.cost_of(variant, suite), self._margins[(suite or self.suite).name]
        if variant == Variant():  # It runs first, and so pays for the calls that candidates leave as they are.
            cost = Amounts(*map(max, *map(structs.astuple, (cost, self._fresh[(suite or self.suite).name]))))
        return structs.replace(cost * _MARGIN_IF_VARIED, calls=cost.calls * margin)

    def executions_left(self, variant: Variant) -> int:
        return int(min(_MOST_EXECUTIONS, (self.budget.limit - self.spent).covers(self.cost_of(variant)) + 1e-9))

    def compare(self, before: Run, after: Run) -> Comparison:
        """Without the cases on which the server failed the starting prompt: any other would seem to fix them."""
        stored = self.store.executions(before)
        lost = {
            at
            for at, repeat, result in stored.results()
            if result.outcome != "passed" and _server_failed(stored.trace(at, repeat, requests=False))
        }
        base, new = (
            structs.replace(side, cases=[case for at, case in enumerate(side.cases) if at not in lost])
            for side in (side_of(self.store, before), side_of(self.store, after))
        )
        comparison = compare_sides(self.store, base, new)[0]
        if before.summary and before.summary.check_errors:
            comparison.doubts.append(f"A check broke in run {before.id}.")
        return comparison

    def probe(self, cases: Sequence[Case], suite: Suite | None = None) -> Run:
        """A first run, which shows what a case costs. Refuses a suite that gives nothing to go on."""
        probe = self.run(Variant(), cases, suite=suite)
        seen = self.observe(probe, cases)
        # An app that crashes on what its model wrote may be cured by a better prompt.
        is_curable = any(each.trace.error and any(call.reply.text for call in each.trace.app_calls) for each in seen)
        if not is_curable and all(each.result.outcome == "error" for each in seen):
            first = seen[0].result
            cause = first.error or next(score.reason for score in first.scores if score.status == "error")
            message = f"The first cases all ended in an error: {cause}"
            raise InputError(message, "Make `evaltap run` work first.", place=probe.suite)
        if not any(each.trace.app_calls for each in seen):
            message = "The tap saw no model call, so it has no prompt to change."
            raise InputError(message, "See docs/tap.md.", place=probe.suite)
        is_steady = all(len(each.trace.calls) == 1 for each in seen)
        self._fresh[probe.suite] = self.cost_of(Variant(), suite)
        self._margins[probe.suite] = _MARGIN if is_steady else _MARGIN_IF_VARIED
        return probe

    def observe(self, run: Run, cases: Sequence[Case]) -> list[Seen]:
        stored = self.store.executions(run)
        return [Seen(cases[at], stored.trace(at, 0) or Trace(), result) for at, _, result in stored.results()]

    def shares(self, variant: Variant, cases: Sequence[Case]) -> list[float]:
        """The share of its checks that each case passes."""
        try:
            run = self.run(variant, cases)
        except InputError:
            if not (variant.replace or variant.agents):
                raise
            return [0.0] * len(cases)  # The text that it changes is in none of these cases' prompts.
        return [share_passed(result) for _, _, result in self.store.executions(run).results()]

    def ask(self, spec: ModelSpec, prompt: str) -> Step:
        def work() -> tuple[str, str]:
            host = OwnLoop()
            reply = run_blocking(host.wait(host.loop.create_task(self._ask(spec, prompt))))
            return reply.text, reply.error or "its reply was cut short by the token limit" * reply.cut_short

        return self._step(prompt, work)

    def _step(self, what: object, work: Callable[[], tuple[str, str]]) -> Step:
        key = content_hash(what)
        if key not in self.journal.steps:
            self.budget.refused = 0
            value, problem = work()
            if self.budget.unpriced and self.budget.limit.dollars < math.inf:
                fix = "Give a prompt's model a `price`, or limit the calls or the time instead."
                raise InputError(
                    "A model's price or token count is unknown, so it cannot be held to a sum of money.", fix
                )
            if self.budget.refused:
                self.spent = self.budget.spent
                raise OutOfBudget
            self.journal.steps[key] = Step(value, self.budget.spent, problem)
            self.journal.save(self.store)
            self._on_step(self.budget.spent)
        self.spent = max(self.spent, self.journal.steps[key].spent, key=lambda spent: spent.seconds)
        return self.journal.steps[key]

    async def _run(self, suite: Suite) -> str:
        variant = None if suite.variants[_VARIANT] == Variant() else _VARIANT
        if self.budget.limit.dollars < math.inf and self.spent == NOTHING:
            suite = structs.replace(suite, concurrency=1)  # No price is known yet to hold calls in flight to.
        options = RunOptions(variant=variant, replay="replay", budget=self.budget)
        async with open_run(suite, self.store, OwnLoop(), options) as session:
            await session.complete(enough=lambda *_: self.budget.refused > 0)
            session.summarise()
        return session.run.id

    async def _ask(self, spec: ModelSpec, prompt: str) -> Reply:
        import asyncio

        http = Http()
        try:
            tap = Tap(self.store, Replay(self.store.replies, "proposer", "replay", budget=self.budget))
            client = ModelClient(spec, tap, http, role="proposer")
            async with asyncio.timeout(self.suite.timeout):
                return await client.ask(Scope("proposer", 0, Clock(math.inf)), [Message("user", prompt)])
        except (AppError, InputError, Unavailable, TimeoutError) as error:
            return Reply(error=str(error) or "the call timed out")
        finally:
            await http.close()


def _server_failed(trace: Trace | None) -> bool:
    if trace is None or not trace.calls or TIMED_OUT in trace.flags:
        return False
    last = trace.calls[-1]
    return last.reply.error is not None and (last.status in (0, 200, 408, 429) or last.status >= 500)


async def run_offline(suite: Suite, store: Store, variant: str | None) -> Run:
    """Without checks, which might call a judge."""
    bare = structs.replace(suite, checks=[], evidence=None, cases=[structs.replace(c, checks=()) for c in suite.cases])
    async with open_run(bare, store, OwnLoop(), RunOptions(variant=variant, replay="offline")) as session:
        await session.complete()
        session.summarise()
    return session.run


def part_of(suite: Suite, cases: list[Case], repeats: int, variants: dict[str, Variant]) -> Suite:
    """Without the gate, whose tags a few cases may lack, and without replies recorded elsewhere."""
    return structs.replace(suite, cases=cases, repeats=repeats, variants=variants, gate=None, recording=None)


def share_passed(result: Result) -> float:
    """A prompt that overflowed the context earns nothing, whatever came of it."""
    judged = [score.status for score in result.scores if score.status not in ("skipped", "measured")]
    return judged.count("passed") / len(judged) if judged and PROMPT_CUT not in result.flags else 0.0
