"""A run, reduced to what one check said of each output."""

from collections.abc import Hashable
from typing import Any, Literal

from msgspec import Struct

from evaltap.core.answer import answer_of
from evaltap.core.check import check_name
from evaltap.core.errors import InputError, Unanswered, did_you_mean
from evaltap.core.jsondata import content_hash
from evaltap.core.run import Run
from evaltap.core.score import Result, Score
from evaltap.core.trace import Trace
from evaltap.engine.reading import executions_of, summary_of
from evaltap.store import Store
from evaltap.text.templates import as_text


class Judged(Struct, gc=False):
    """One execution that the check applies to."""

    output_id: str
    case_id: str
    repeat: int
    cluster: Hashable
    tags: tuple[str, ...]
    verdict: Literal["passed", "failed", "error", "measured"]
    value: float | None
    length: int


class Outputs(Struct):
    run: Run
    check: str
    identities: set[str]
    judged: list[Judged]
    # The cluster of each execution that crashed before the check. There is nothing to label, and none is a pass.
    not_run: list[Hashable]

    def population(self) -> str:
        return content_hash([each.output_id for each in self.judged])


def output_id(case_hash: str, trace: Trace) -> str:
    """Two agents that both answer "Done" after different actions did not give the same output."""
    actions = [(call.name, call.arguments, call.result) for call in trace.tool_calls]
    # The letter keeps a spreadsheet from reading it as a number.
    return f"o{content_hash((case_hash, trace.output, actions, trace.turns, trace.files))}"


def answer_or_output(trace: Trace) -> Any:
    try:
        return answer_of(trace.output)
    except Unanswered:
        return trace.output


def outputs_of(store: Store, run: Run, check: str | None) -> Outputs:
    """With no `check`, that of the run's only judge, or its only check."""
    if summary_of(store, run).unfinished:
        raise InputError(f"Run {run.id} is not finished.", "Finish it with `evaltap run --resume`, or name another.")
    stored = store.executions(run)
    named: dict[str, set[str]] = {name: set() for name in summary_of(store, run).checks}
    for *_, scored in stored.results():
        for score in scored.scores:
            if score.name in named:
                named[score.name].add(score.check)
    check = _chosen(run, named, check)
    outputs = Outputs(run, check, named[check], [], [])
    hashes = {case.id: hashed for case, hashed in zip(stored.cases(), stored.case_hashes(), strict=True)}
    for each in executions_of(store, run):
        case, result = each.case, each.result
        cluster = hashes[case.id] if case.group is None else ("group", case.group)
        found = result and _score_of(result, outputs)
        if found and found.status != "skipped":
            value = None if isinstance(found.value, str) or found.status == "error" else found.value
            key, length = output_id(hashes[case.id], each.trace), len(as_text(answer_or_output(each.trace)))
            outputs.judged.append(Judged(key, case.id, each.repeat, cluster, case.tags, found.status, value, length))
        elif result and outputs.identities.intersection(result.not_run):
            outputs.not_run.append(cluster)
    if not outputs.judged:
        raise InputError(f"`{check}` graded no output in run {run.id}.", "Name another check or run.")
    return outputs


def _chosen(run: Run, named: dict[str, set[str]], check: str | None) -> str:
    if check is None:
        candidates = [name for name, identities in named.items() if identities.intersection(run.judges)] or list(named)
        if len(candidates) != 1:
            raise InputError("Say which check the labels are for, with --check.", did_you_mean("", named))
        return candidates[0]
    if check in named:
        return check
    # A Python check may name its one score differently.
    if len(given := [name for name, identities in named.items() if check in map(check_name, identities)]) == 1:
        return given[0]
    raise InputError(f"Run {run.id} has no check `{check}`.", did_you_mean(check, named))


def _score_of(result: Result, outputs: Outputs) -> Score | None:
    """A check that broke never got to name its scores."""
    named = (score for score in result.scores if score.name == outputs.check)
    broken = (score for score in result.scores if score.status == "error" and score.check in outputs.identities)
    return next(named, None) or next(broken, None)
