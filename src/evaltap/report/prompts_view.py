"""The prompts seen in a run."""

from collections.abc import Iterator

from evaltap.compare.prompts import Prompt
from evaltap.core.words import counted
from evaltap.report.blocks import Block, Heading, Line, Verbatim

_SLOT = "⟨…⟩"


def prompt_blocks(prompts: list[Prompt]) -> Iterator[Block]:
    if not prompts:
        yield Line("The tap saw no prompt in this run.")
        return
    for prompt in prompts:
        kind = (
            f"Tool {prompt.owner}" if prompt.role == "tool" else f"{prompt.role.capitalize()} prompt to {prompt.owner}"
        )
        yield Heading(f"{kind} · seen in {counted(prompt.cases, 'case')}")
        yield Verbatim("".join(_SLOT if part is None else part for part in prompt.parts))
    if any(None in prompt.parts for prompt in prompts):
        yield Heading("")
        yield Line(f"{_SLOT} marks what differed between cases. A variant can `replace` any of the rest.", "dim")
