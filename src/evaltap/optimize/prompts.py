"""The app's prompts, and the agents that send them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from msgspec import Struct

from evaltap.compare.prompts import Prompt
from evaltap.core.trace import ModelCall, Trace
from evaltap.core.variant import Replacement
from evaltap.wire import FORMATS

SLOT = re.compile(r"\{\{slot_\d+\}\}")
# Fewer characters might be in a case's own text.
_SHORTEST_MARK = 12


class Editable(Struct, frozen=True):
    """One of the app's prompts, with a numbered slot for each place that differs between cases."""

    role: str
    owner: str
    # Empty for the system prompt of an app that sends none.
    text: str

    @classmethod
    def of(cls, prompt: Prompt, sent: Sequence[str]) -> "Editable":
        """`sent` is the text of the messages that it was found in."""
        numbers, text = count(1), ""
        for part in prompt.parts:
            if part is None:
                text += f"{{{{slot_{next(numbers)}}}}}"
            else:
                # The space after a slot's last word was counted with that word, but is the prompt's.
                is_spaced = bool(text) and all(f" {part}" in each for each in sent if part in each)
                text += " " * is_spaced + part
        return cls(prompt.role, prompt.owner, text)

    def replacements(self, new: str) -> list[Replacement]:
        """One for each stretch of fixed text that `new`, which has the same slots, changes."""
        pairs = zip(SLOT.split(self.text), SLOT.split(new), strict=True)
        return [Replacement(old, part) for old, part in pairs if old and old != part]

    def is_in(self, call: ModelCall) -> bool:
        sent = [each.text for each in FORMATS[call.format].messages(call.request) if each.role == self.role]
        parts = SLOT.split(self.text)
        # Whole, since another agent's prompt may hold all of this one.
        return bool(self.text) and any(
            all(part in text for part in parts) if parts[1:] else text.strip() == self.text.strip()
            for text in (sent[-1:] if self.role == "user" else sent)
        )


class Agent(Struct, frozen=True):
    """The calls that share their prompts."""

    # Words that tell its calls from those of the agents after it. Empty for an app's only agent.
    when: str
    prompts: tuple[Editable, ...]
    format: str


def prompted_calls(trace: Trace) -> list[ModelCall]:
    return [call for call in trace.app_calls if not FORMATS[call.format].is_embedding]


def agents_of(prompts: Sequence[Editable], traces: Sequence[Trace]) -> list[Agent]:
    """Prompts that never meet in one case are one agent's. An agent with no words of its own is left out."""
    calls: dict[tuple[Editable, ...], list[ModelCall]] = {}
    has_several = False
    for trace in traces:
        found = [(tuple(each for each in prompts if each.is_in(call)), call) for call in prompted_calls(trace)]
        has_several |= len({own for own, _ in found}) > 1
        for own, call in found:
            calls.setdefault(own, []).append(call)
    if not has_several:
        own = tuple(prompt for prompt in prompts if prompt.role != "tool")
        return [Agent("", own, each[0].format) for each in list(calls.values())[:1]]
    # The longest first, since one agent's prompt may hold all of another's.
    order = sorted(calls, key=lambda own: -sum(len(prompt.text) for prompt in own))
    sent = {own: [FORMATS[call.format].prompt_text(call.request) for call in calls[own]] for own in order}
    agents = []
    for own in order:
        fixed = [part for prompt in own for part in SLOT.split(prompt.text)]
        if when := mark_of(fixed, [text for other in sent if other != own for text in sent[other]]):
            agents.append(Agent(when, own, calls[own][0].format))
            del sent[own]
    return agents


def agent_of(call: ModelCall, agents: Sequence[Agent]) -> Agent | None:
    sent = FORMATS[call.format].prompt_text(call.request)
    return next((agent for agent in agents if agent.when in sent), None)


def mark_of(texts: Sequence[str], others: Sequence[str]) -> str | None:
    """The fewest lines in a row of one of `texts` that are in none of `others`."""
    return next((run for run in _runs_of_lines(texts) if not any(run in other for other in others)), None)


def _runs_of_lines(texts: Iterable[str]) -> Iterator[str]:
    split = [text.splitlines(keepends=True) for text in texts]
    for size in (1, 2, 4, 8, max(map(len, split), default=1)):
        for lines in split:
            runs = ("".join(lines[at : at + size]).strip() for at in range(max(1, len(lines) - size + 1)))
            yield from (run for run in runs if len(run) >= _SHORTEST_MARK)
