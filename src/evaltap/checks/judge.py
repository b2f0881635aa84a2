"""A model that grades answers by a rubric."""

from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from evaltap.checks.covering import Covers, declared, of_rubric
from evaltap.checks.filling import variables_of
from evaltap.checks.locations import Location
from evaltap.checks.reading import Part, Unmet, select
from evaltap.checks.sources import find_sources, require_sources
from evaltap.core.case import Case
from evaltap.core.check import Check, Context
from evaltap.core.errors import CheckError, InputError, Unanswered
from evaltap.core.jsondata import content_hash
from evaltap.core.options import Problems, convert, convert_fields
from evaltap.core.score import Score
from evaltap.text.select import json_path
from evaltap.text.templates import Template, as_text

if TYPE_CHECKING:
    from evaltap.checks.judge_replies import Verdict
    from evaltap.models import ModelSpec

# The smallest context that a local and a hosted model are likely to have, and what our prompt and the reply take.
_LOCAL_WINDOW, _HOSTED_WINDOW, _RESERVED_TOKENS = 4_096, 100_000, 800

Ask = Callable[[dict[str, Any]], Awaitable["Verdict"]]


def judge(
    rubric: str,
    *,
    model: str | dict[str, Any],
    scale: int | list[int] | None = None,
    threshold: float | None = None,
    context: str | None = None,
    explain: bool = True,
    path: str | None = None,
    name: str = "judge",
    covers: Covers | None = None,
) -> Check:
    """A model says whether the answer meets the rubric: a ready one's name, or a sentence of your own."""
    from evaltap.checks.judge_prompts import RUBRICS, criterion_of, question
    from evaltap.checks.judge_replies import PASS_FAIL, scale_form

    # A suite file's options arrive converted, but a Python caller's may be of any type.
    given = dict(zip(OPTIONS, (rubric, model, scale, threshold, context, explain, path, name), strict=True))
    rubric, model, scale, threshold, context, explain, path, name = convert_fields(given, OPTIONS).values()
    problems = Problems()
    if not name.strip():
        problems.add("The name is empty.", "Write one, or leave `name` out.", "name")
    spec = problems.attempt(lambda: judge_model(model), "model")
    fill = problems.attempt(lambda: criterion_filler(rubric))
    where = problems.attempt(lambda: Location(context), "context") if context else None
    at = problems.attempt(lambda: json_path(path), "path") if path else None
    ends = problems.attempt(lambda: _ends(scale, threshold))
    problems.raise_any()
    assert spec is not None and fill is not None
    form = scale_form(*ends) if ends else PASS_FAIL
    kind = next((each for each, text in RUBRICS.items() if text == criterion_of(rubric)), None)

    def validate(case: Case) -> None:
        fill(case)
        if where:
            where.validate(case)

    def grade(whole: Context) -> Awaitable[list[Score]]:
        found = select(whole, at) if at else None
        shown = _shown(whole if found is None else Part(whole, found[0] if len(found) == 1 else found), kind, where)
        if (asker := whole.ask) is None:
            raise CheckError("a judge can only be asked in a run")

        def ask(texts: dict[str, Any]) -> Awaitable["Verdict"]:
            return asker(spec, question(fill(whole.case), form, texts, explain=explain))

        in_pieces = kind in ("faithfulness", "safety") and not ends
        return conclude(_ask_in_pieces(ask, shown, _room(spec)) if in_pieces else ask(shown))

    async def conclude(pending: Awaitable["Verdict"]) -> list[Score]:
        value, reason = await pending
        if isinstance(value, str):
            failed = value == "fail"
            return [
                Score(name, "failed" if failed else "passed", int(not failed), reason or "the judge said fail" * failed)
            ]
        if threshold is None:
            return [Score(name, "measured", value, reason)]
        return [Score(name, "passed" if value >= threshold else "failed", value, reason or f"the judge gave {value}")]

    # Our own wording is part of what a calibration vouches for. Where the model is served is not.
    wording = question(criterion_of(rubric), form, {}, explain=explain).system
    settings = (spec.name, spec.temperature, spec.top_p, spec.seed, spec.params, threshold, context, path)
    needs_calls = bool(where and where.needs_calls)
    version = content_hash((wording, settings))
    return declared(Check(name, version, grade, validate, True, needs_calls, (spec,), of_rubric(kind)), covers)


OPTIONS: dict[str, Any] = {key: hint for key, hint in judge.__annotations__.items() if key not in ("return", "covers")}


def criterion_filler(rubric: str) -> Callable[[Case], str]:
    """From a case to the rubric's text for it. That raises `InputError` if the case lacks what the rubric needs."""
    from evaltap.checks.judge_prompts import RUBRICS, criterion_of

    text = criterion_of(rubric)
    template = Template(text)

    def fill(case: Case) -> str:
        if text == RUBRICS["correctness"] and case.expected is None:
            raise InputError("The `correctness` rubric needs an `expected` answer.", "Add one to the case.")
        return template.render(variables_of(case))

    return fill


def judge_model(model: Any) -> "ModelSpec":
    from evaltap.models.spec import ModelSpec, resolve

    spec: ModelSpec = convert({"name": model} if isinstance(model, str) else model, ModelSpec)
    resolve(spec)
    return spec


def _ends(scale: int | list[int] | None, threshold: float | None) -> tuple[int, int] | None:
    if scale is None:
        if threshold is not None:
            raise InputError("A threshold needs a scale.", "Add `scale: 5`, for one.", path=("threshold",))
        return None
    ends = [1, scale] if isinstance(scale, int) else list(scale)
    if len(ends) != 2 or not 0 <= ends[0] < ends[1] <= 100:
        raise InputError(
            "This is no scale.", "Give its top, such as 5, or both ends, such as [0, 10].", path=("scale",)
        )
    if threshold is not None and not ends[0] < threshold <= ends[1]:
        fix = f"Give the lowest score that passes, above {ends[0]} and at most {ends[1]}."
        raise InputError("With this threshold, the judge would make no difference.", fix, path=("threshold",))
    return ends[0], ends[1]


def _shown(context: Context, kind: str | None, where: Location | None) -> dict[str, Any]:
    """Only what the rubric is about: the question or the expected answer would pass for a source."""
    from evaltap.checks.judge_prompts import shown_input, shown_tool_calls, shown_turns

    case, trace, answer = context.case, context.trace, as_text(context.answer).strip()
    if not answer:
        raise Unanswered("the answer is empty")
    sources = (
        require_sources(context, where) if kind == "faithfulness" else find_sources(context, where) if where else []
    )
    listed = "\n".join(f"[{source.id}] {source.text}" for source in sources)
    if kind == "faithfulness":
        return {"sources": listed, "answer": answer}
    if where and not sources:
        raise Unmet(f"there is no context at `{where.source}`")
    return {
        "input": shown_input(case),
        "conversation": shown_turns(trace),
        "sources": listed,
        "tool_calls": shown_tool_calls(trace) if kind in ("task_completion", None) else None,
        "expected": case.expected if kind in ("correctness", "task_completion", None) else None,
        "answer": answer,
    }


def _room(spec: "ModelSpec") -> int:
    from evaltap.models.spec import resolve

    window = spec.params.get("num_ctx") or (_LOCAL_WINDOW if resolve(spec).is_local else _HOSTED_WINDOW)
    return max(int(window) - _RESERVED_TOKENS, 200)


async def _ask_in_pieces(ask: Ask, shown: dict[str, Any], room: int) -> "Verdict":
    """Every part of the answer must pass. A sentence is supported if any piece of the sources supports it."""
    from evaltap.text.segments import sentences

    if sum(_tokens(as_text(text)) for text in shown.values()) <= room:
        return await ask(shown)
    pieces = list(_pieces(shown.get("sources") or "", room * 2 // 3))
    parts = sentences(shown["answer"]) if len(pieces) > 1 else []
    for part in (piece for each in parts or [shown["answer"]] for piece in _pieces(each, room // 3)):
        for sources in pieces or [""]:
            verdict = await ask({"sources": sources, "answer": part})
            if verdict.value == "pass":
                break
        else:
            return verdict._replace(reason=f'on "{part[:200]}": {verdict.reason}')
    return verdict


def _pieces(text: str, tokens: int) -> Iterator[str]:
    """They overlap by a fifth, so that what one piece cuts through is whole in the next."""
    size = max(1, int(len(text) * tokens / max(_tokens(text), 1)))
    for start in range(0, len(text), max(1, size * 4 // 5)):
        yield text[start : start + size]
        if start + size >= len(text):
            return


def _tokens(text: str) -> float:
    """On the high side: small models' tokenizers spend more than a token on a Korean syllable."""
    wide = len(text.encode()) - len(text)
    return (len(text) + 2 * wide) / 3
