"""The prompts that an app sent in a run."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from evaltap.core.run import Run
from evaltap.core.trace import ModelCall
from evaltap.store import Store
from evaltap.wire import FORMATS, tools_of

# Enough to tell a slot from a coincidence.
_CASES_READ = 60
_CASES_SAMPLED = 3
_LONGEST_SAMPLE = 20_000
_SHORTEST_TEMPLATE = 20


class Prompt(Struct):
    role: Literal["system", "user", "tool"]
    # The tool's name, or the model's.
    owner: str
    # The text that never varied, with None for each place that did.
    parts: list[str | None]
    # How many of the cases that were read sent it.
    cases: int


def prompts_of(store: Store, run: Run) -> list[Prompt]:
    from evaltap.text.fixed_parts import fixed_parts, group_by_template

    seen: dict[Literal["system", "user"], dict[tuple[str, str], str]] = {"system": {}, "user": {}}
    tools: dict[tuple[str, str], int] = {}
    for case, calls in _calls_by_case(store, run, _CASES_READ):
        for call in calls:
            messages = FORMATS[call.format].messages(call.request)
            for role, texts in seen.items():
                # The last user's message, since examples may come before it.
                if found := [message.text for message in messages if message.role == role and message.text]:
                    texts.setdefault((case, found[0 if role == "system" else -1]), call.model)
        for tool in tools_of(calls):
            tools[tool.name, tool.description] = tools.get((tool.name, tool.description), 0) + 1
    prompts = []
    for role, texts in seen.items():
        pairs = list(texts)
        for group in group_by_template(pairs):
            cases = len({pairs[index][0] for index in group})
            parts = fixed_parts(pairs[index][1] for index in group)
            # A user's message that is only the case's own text is no prompt.
            is_template = None in parts and sum(len(part or "") for part in parts) >= _SHORTEST_TEMPLATE
            if role == "system" or (is_template and cases > 1):
                prompts.append(Prompt(role, texts[pairs[group[0]]], parts, cases))
    return prompts + [Prompt("tool", name, [text], cases) for (name, text), cases in tools.items()]


def sample_prompts(store: Store, run: Run) -> dict[str, str]:
    """For a few cases: the first request in full, and any other system prompts and the tools."""
    samples = {}
    for case, calls in islice(_calls_by_case(store, run, _CASES_READ), _CASES_SAMPLED):
        requests = [FORMATS[call.format].messages(call.request) for call in calls]
        messages = [*requests[0], *(each for later in requests[1:] for each in later if each.role == "system")]
        pieces = [f"[{message.role}]\n{message.text}" for message in messages]
        pieces += [f"[tool {tool.name}]\n{tool.description}" for tool in tools_of(calls)]
        samples[case] = "\n".join(dict.fromkeys(pieces))[:_LONGEST_SAMPLE]
    return samples


def _calls_by_case(store: Store, run: Run, most: int) -> Iterator[tuple[str, list[ModelCall]]]:
    stored = store.executions(run)
    for position, case in enumerate(islice(stored.cases(), most)):
        trace = stored.trace(position, 0)
        if trace and (calls := [call for call in trace.app_calls if not FORMATS[call.format].is_embedding]):
            yield case.id, calls
