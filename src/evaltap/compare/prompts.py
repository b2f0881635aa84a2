"""The prompts that an app sent in a run."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from evaltap.core.jsondata import to_json
from evaltap.core.run import Run
from evaltap.core.trace import ModelCall
from evaltap.store import Store
from evaltap.store.executions import Executions
from evaltap.wire import FORMATS, tools_of

# Enough to tell a slot from a coincidence.
CASES_READ = 60
# Of very long prompts, fewer cases are read.
_BYTES_READ, _FEWEST_CASES_READ = 2_000_000, 3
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
    for case, calls in _calls_by_case(store, run):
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


def app_calls(stored: Executions, position: int) -> list[ModelCall]:
    """Those of a case's first repeat that have a prompt."""
    trace = stored.trace(position, 0)
    return [call for call in trace.app_calls if not FORMATS[call.format].is_embedding] if trace else []


def _calls_by_case(store: Store, run: Run) -> Iterator[tuple[str, list[ModelCall]]]:
    stored, size = store.executions(run), 0
    for position, case in enumerate(islice(stored.cases(), CASES_READ)):
        if calls := app_calls(stored, position):
            yield case.id, calls
            size += len(to_json(calls[0].request))
            if size > _BYTES_READ and position + 1 >= _FEWEST_CASES_READ:
                return
