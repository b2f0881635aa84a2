"""Examples from labelled training cases, and from the app's own passing traces."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random

from evaltap.core.answer import answer_of
from evaltap.core.case import Case
from evaltap.core.errors import Unanswered
from evaltap.core.trace import Trace
from evaltap.optimize.candidates import Shot
from evaltap.optimize.splits import in_turns, labeller
from evaltap.optimize.trials import Seen
from evaltap.text.normalise import clip
from evaltap.text.templates import as_text
from evaltap.wire import FORMATS

_MOST_CHARACTERS = 8_000
_RESULT_CHARACTERS = 200


def shots_from(train: Sequence[Case], seen: Sequence[Seen]) -> list[Shot]:
    """A case that has not run gets its message from the app's template, and so costs no call."""
    asked = {each.case.id: text for each in seen if (text := user_message(each.trace))}
    passed = {each.case.id: each.trace for each in seen if each.result.outcome == "passed" and each.trace.app_calls}
    render, (before, after), label = _template(seen, asked), _wrapping(seen), labeller(train)
    # A bare answer would teach an agent to skip its tools.
    uses_tools = any(each.trace.tool_calls for each in seen)
    shots = []
    for case in train:
        user = asked.get(case.id) or render(case)
        if user and (trace := passed.get(case.id)) and (said := trace.app_calls[-1].reply.text.strip()):
            shots.append(Shot(case.id, label(case), user, said, tool_steps(trace)))
        elif user and as_text(case.expected) and not uses_tools:
            shots.append(Shot(case.id, label(case), user, before + as_text(case.expected) + after))
    return shots


def draw(pool: Sequence[Shot], size: int, dice: Random, first: Sequence[Shot] = ()) -> tuple[Shot, ...]:
    """`first`, and then as many of each label as of any other, in no order that a model could follow."""
    shuffled = dice.sample(list(pool), len(pool))
    chosen: dict[str, Shot] = {}
    room = _MOST_CHARACTERS
    ranked = in_turns({shot.case: shot for shot in (*first, *shuffled)}.values(), lambda shot: shot.label)
    for shot in (*first, *ranked):
        length = len(shot.user) + len(shot.steps) + len(shot.assistant)
        if len(chosen) < size and length <= room and shot.case not in chosen:
            chosen[shot.case] = shot
            room -= length
    return tuple(dice.sample(list(chosen.values()), len(chosen)))


def user_message(trace: Trace) -> str:
    for call in trace.app_calls:
        if said := [each.text for each in FORMATS[call.format].messages(call.request) if each.role == "user"]:
            return said[-1]
    return ""


def tool_steps(trace: Trace) -> str:
    return "".join(
        f"Tool call: {call.name}({as_text(call.arguments)}) -> {clip(as_text(call.result), _RESULT_CHARACTERS)}\n"
        for call in trace.tool_calls
    )


def _template(seen: Sequence[Seen], asked: dict[str, str]) -> Callable[[Case], str]:
    """Only a template that gives back every message that was seen is trusted."""
    cases = [each.case for each in seen if each.case.id in asked]
    for case in cases if len(cases) > 1 else ():
        render = _template_of(case, asked[case.id])
        if len({render(each) for each in cases}) > 1 and all(render(each) == asked[each.id] for each in cases):
            return render
    return lambda _: ""


def _template_of(case: Case, message: str) -> Callable[[Case], str]:
    names = {text: name for name, value in case.inputs.items() if (text := as_text(value)) and text in message}
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pieces = re.split(f"({values})", message) if names else [message]
    return lambda other: "".join(
        as_text(other.inputs.get(names[piece])) if at % 2 else piece for at, piece in enumerate(pieces)
    )


def _wrapping(seen: Sequence[Seen]) -> tuple[str, str]:
    """What the model mostly writes around the answer that the app returns, such as DSPy's field markers."""
    found = Counter[tuple[str, str]]()
    for each in seen:
        try:
            answer = as_text(answer_of(each.trace.output)).strip()
        except Unanswered:
            continue
        if answer and each.trace.app_calls:
            before, match, after = each.trace.app_calls[-1].reply.text.strip().rpartition(answer)
            found[before, after] += bool(match)
    return next((wrapping for wrapping, times in found.items() if 2 * times > len(seen)), ("", ""))
