"""Examples from labelled training cases, and from the app's own passing traces."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random

from evaltap.core.answer import answer_of
from evaltap.core.case import Case
from evaltap.core.errors import Unanswered
from evaltap.core.trace import ModelCall, Trace
from evaltap.core.variant import Example, ToolUse
from evaltap.optimize.candidates import Shot
from evaltap.optimize.prompts import Agent, agent_of, prompted_calls
from evaltap.optimize.splits import in_turns, labeller
from evaltap.optimize.trials import Seen
from evaltap.text.templates import as_text
from evaltap.wire import FORMATS, tool_calls_of


def shots_from(train: Sequence[Case], seen: Sequence[Seen], agents: Sequence[Agent]) -> list[Shot]:
    """A case that has not run gets its message from the app's template, and so costs no call."""
    last = answerer(seen, agents)
    finals = {each.case.id: calls[-1] for each in seen if (calls := prompted_calls(each.trace))}
    asked = {id: _user_message(call) for id, call in finals.items() if last and agent_of(call, agents) == last}
    passed = {each.case.id: _shown_by(each.trace, agents) for each in seen if each.result.outcome == "passed"}
    render, (before, after), label = _template(seen, asked), _wrapping(seen), labeller(train)
    # A bare answer would teach an agent to skip its tools.
    uses_tools = any(each.trace.tool_calls for each in seen)
    shots = []
    for case in train:
        user, answer = asked.get(case.id) or render(case), as_text(case.expected)
        if examples := passed.get(case.id):
            shots.append(Shot(case.id, label(case), examples))
        elif last and user and answer and not uses_tools:
            shots.append(Shot(case.id, label(case), {last.when: Example(user, before + answer + after)}))
    return shots


def answerer(seen: Sequence[Seen], agents: Sequence[Agent]) -> Agent | None:
    """The agent that most often has the last word."""
    last = Counter(agent_of(calls[-1], agents) for each in seen if (calls := prompted_calls(each.trace)))
    return max(last, key=last.__getitem__, default=None)


def draw(pool: Sequence[Shot], size: int, room: int, dice: Random, first: Sequence[Shot] = ()) -> tuple[Shot, ...]:
    """`first`, and then as many of each label as of any other, in no order that a model could follow.

    `room` is in bytes.
    """
    chosen: dict[Shot, None] = {}
    ranked = in_turns(dict.fromkeys((*first, *dice.sample(pool, len(pool)))), lambda shot: shot.label)
    for shot in (*first, *ranked):
        if len(chosen) < size and shot.size <= room and shot not in chosen:
            chosen[shot] = None
            room -= shot.size
    return tuple(dice.sample(list(chosen), len(chosen)))


def _shown_by(trace: Trace, agents: Sequence[Agent]) -> dict[str, Example]:
    """Each agent's last exchange."""
    calls, examples = [call for call in prompted_calls(trace) if call.reply.error is None], {}
    for agent in agents:
        if own := [call for call in calls if agent_of(call, agents) == agent]:
            user, said = _user_message(own[-1]), own[-1].reply.text.strip()
            made = tool_calls_of([call for call in own if _user_message(call) == user])
            sound = [each for each in made if isinstance(each.arguments, dict) and each.result and not each.failed]
            if user and said and bool(sound) == bool(made):
                uses = [ToolUse(each.name, each.arguments, as_text(each.result)) for each in sound]
                examples[agent.when] = Example(user, said, uses)
    return examples


def _user_message(call: ModelCall) -> str:
    return next(
        (each.text for each in reversed(FORMATS[call.format].messages(call.request)) if each.role == "user"), ""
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
    """What the model mostly writes around the answer that the app returns, such as a tag."""
    found = Counter[tuple[str, str]]()
    for each in seen:
        try:
            answer = as_text(answer_of(each.trace.output)).strip()
        except Unanswered:
            continue
        if answer and (calls := prompted_calls(each.trace)):
            before, match, after = calls[-1].reply.text.strip().rpartition(answer)
            found[before, after] += bool(match)
    return next((wrapping for wrapping, times in found.items() if 2 * times > len(seen)), ("", ""))
