"""A judge's choice between two runs' answers, asked in both orders."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Literal

from msgspec import Struct

from evaltap.checks.judge import criterion_filler
from evaltap.checks.judge_prompts import RUBRICS, question, shown_input, shown_tool_calls, shown_turns
from evaltap.checks.judge_replies import PAIRWISE, Verdict
from evaltap.checks.sources import find_sources
from evaltap.compare.pairing import match_cases
from evaltap.compare.side import SideCase
from evaltap.core.check import Context
from evaltap.core.clock import Clock
from evaltap.core.comparison import Unshared
from evaltap.core.errors import CheckError, InputError, Unanswered
from evaltap.core.question import Question
from evaltap.core.run import Run
from evaltap.core.summary import Calls, Interval
from evaltap.core.trace import Trace
from evaltap.models import ModelSpec
from evaltap.models.judging import Judges
from evaltap.stats.paired import Pair, compare_rates
from evaltap.store import Store
from evaltap.tap import Scope
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay
from evaltap.text.templates import as_text

Choice = Literal["base", "new", "tie"]

_SECONDS_A_CASE = 600


class Pairing(Struct):
    """One case. `first` is the choice with the base run's answer shown first. None: no readable verdict."""

    id: str
    first: Choice | None
    swapped: Choice | None
    base_length: int
    new_length: int
    reason: str
    # False if the answers were the same, or one run had none, so that no judge was needed.
    judged: bool = True
    group: str | None = None

    @property
    def choice(self) -> Choice | None:
        """A judge that changes its mind with the order has no preference."""
        if self.first is None or self.swapped is None:
            return None
        return self.first if self.first == self.swapped else "tie"


class Preference(Struct, kw_only=True):
    base: str
    new: str
    verdict: Literal["better", "worse", "same", "inconclusive"]
    wins: int
    losses: int
    ties: int
    # The part of `ties` in which the two orders disagreed.
    flips: int
    errors: int
    # The share of cases that the new run won, less the share that it lost.
    difference: float
    interval: Interval
    p_value: float
    calls: Calls
    unshared: Unshared
    cases: list[Pairing]

    @property
    def exit_code(self) -> int:
        return 3 if self.errors else 1 if self.verdict == "worse" else 0


async def prefer(store: Store, base: Run, new: Run, rubric: str, spec: ModelSpec) -> Preference:
    """On each case's first repeat. Verdicts that the store already has are not asked for again."""
    import asyncio

    for run in (base, new):
        if run.status != "complete":
            raise InputError(f"Run {run.id} is partial.", "Finish it with --resume.")
    criterion, http = criterion_filler(rubric), Http()
    judges = Judges(store, http, Replay(store.replies, f"{base.id}+{new.id}", "replay"), [spec])
    stored = [store.executions(run) for run in (base, new)]
    cases = [list(each.cases()) for each in stored]
    hashed = [
        [SideCase(case.id, hash, []) for case, hash in zip(c, s.case_hashes(), strict=True)]
        for c, s in zip(cases, stored, strict=True)
    ]
    positions, unshared = match_cases(*hashed)
    matched = list(positions)
    if not matched:
        raise InputError("The runs have no case in common.", "Give two runs of the same cases.")
    for case in (cases[1][now] for _, now in matched):
        try:
            criterion(case)  # Before any call is paid for.
        except InputError as error:
            raise InputError(error.problems[0].message, error.problems[0].fix, place=f"case {case.id}") from None
    calls, pairings, waiting = Calls(), {}, iter(matched)

    def context_of(side: int, position: int) -> Context:
        trace = stored[side].trace(position, 0, requests=False)
        assert trace is not None
        return Context(cases[side][position], trace)

    async def work() -> None:
        for before, now in waiting:
            scope = Scope(cases[1][now].id, 0, Clock(math.inf))
            contexts = context_of(0, before), context_of(1, now)
            text = criterion(contexts[1].case)
            pairings[now] = await _judge_both_ways(partial(judges.ask, scope, spec), text, *contexts)
            calls.replayed += sum(call.replayed for call in scope.calls)
            calls.live += sum(not call.replayed for call in scope.calls)

    workers = [asyncio.create_task(work()) for _ in range(judges.concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await http.close()
    return _tally(base, new, [pairings[now] for _, now in matched], calls, unshared)


async def _judge_both_ways(
    ask: Callable[[Question], Awaitable[Verdict]], criterion: str, base: Context, new: Context
) -> Pairing:
    import asyncio

    case, old, fresh = new.case, _answer(base), _answer(new)
    pairing = Pairing(case.id, None, None, len(old), len(fresh), "", group=case.group)
    # What an agent did is part of its answer: two that both say "done" may differ in all else.
    if old and fresh and (criterion == RUBRICS["task_completion"] or criterion not in RUBRICS.values()):
        old, fresh = _with_steps(old, base.trace), _with_steps(fresh, new.trace)
    if old == fresh or not old or not fresh:
        pairing.first = pairing.swapped = "tie" if old == fresh else "new" if fresh else "base"
        pairing.reason, pairing.judged = "the answers are the same" if old == fresh else "one run has no answer", False
        return pairing
    shown = {"input": shown_input(case), "expected": case.expected}
    if criterion == RUBRICS["faithfulness"]:
        shown = {"sources": "\n".join(dict.fromkeys(each.text for side in (base, new) for each in find_sources(side)))}
    orders: list[tuple[Choice, Choice]] = [("base", "new"), ("new", "base")]
    answers, choices = {"base": old, "new": fresh}, list[Choice | None]()
    for a, b in orders:
        try:
            async with asyncio.timeout(_SECONDS_A_CASE):
                both = {"answer_A": answers[a], "answer_B": answers[b]}
                verdict = await ask(question(criterion, PAIRWISE, shown | both, explain=True))
            choices.append(a if verdict.value == "A" else b if verdict.value == "B" else "tie")
            pairing.reason = pairing.reason or verdict.reason
        except (CheckError, TimeoutError) as error:
            choices.append(None)
            pairing.reason = str(error) or "the judge timed out"
    pairing.first, pairing.swapped = choices
    return pairing


def _with_steps(answer: str, trace: Trace) -> str:
    steps = {"Conversation": shown_turns(trace), "Tool calls": shown_tool_calls(trace)}
    return "".join(f"{title}:\n{text}\n\n" for title, text in steps.items() if text) + answer


def _answer(context: Context) -> str:
    try:
        return "" if context.trace.error else as_text(context.answer).strip()
    except Unanswered:
        return ""


def _tally(base: Run, new: Run, pairings: list[Pairing], calls: Calls, unshared: Unshared) -> Preference:
    clusters: dict[Hashable, Pair] = {}
    for each in pairings:
        if each.choice:
            cluster = each.group or (each.id,)
            lost, trials, won, _ = clusters.get(cluster, (0, 0, 0, 0))
            clusters[cluster] = (
                lost + (each.choice == "base"),
                trials + 1,
                won + (each.choice == "new"),
                trials + 1,
            )
    change, choices = compare_rates(Counter(clusters.values())), Counter(each.choice for each in pairings)
    flips = sum(each.choice == "tie" and each.first != each.swapped for each in pairings)
    return Preference(
        base=base.id,
        new=new.id,
        # A judge that only ever picks the first answer has not shown that the runs are the same.
        verdict="inconclusive" if change.verdict == "same" and flips > len(pairings) / 10 else change.verdict,
        wins=choices["new"],
        losses=choices["base"],
        ties=choices["tie"],
        flips=flips,
        errors=choices[None],
        difference=change.difference,
        interval=change.interval,
        p_value=change.p_value,
        calls=calls,
        unshared=unshared,
        cases=pairings,
    )
