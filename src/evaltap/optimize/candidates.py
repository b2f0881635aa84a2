"""A candidate prompt, and the variant that makes the app send it."""

from typing import Any

from msgspec import Struct, structs

from evaltap.core.variant import AgentEdit, Example, Variant
from evaltap.core.words import counted
from evaltap.optimize.prompts import Editable
from evaltap.text.normalise import clip
from evaltap.text.templates import as_text

_RESULT_CHARACTERS = 200
# What a chat template puts around a turn, counted as text.
_TURN_BYTES = 15


class Shot(Struct, frozen=True, eq=False):
    """A training case as an example."""

    case: str
    label: str
    # For each agent, by its `when`.
    examples: dict[str, Example]
    # The same for a DSPy program: a demo for each predictor, by name.
    demos: dict[str, dict[str, Any]] = {}

    @property
    def size(self) -> int:
        return max(map(_bytes_of, self.examples.values()))


class Contract(Struct, frozen=True):
    text: str
    # The `when` of the agent that gives the answer.
    agent: str = ""
    # A small model may heed the end of the user's message more than the system prompt.
    is_last: bool = False


class Candidate(Struct, frozen=True):
    rewrites: tuple[tuple[Editable, str], ...] = ()
    contract: Contract | None = None
    shots: tuple[Shot, ...] = ()
    as_turns: bool = True

    def text_of(self, prompt: Editable) -> str:
        return dict(self.rewrites).get(prompt, prompt.text)

    def rewritten(self, prompt: Editable, text: str) -> "Candidate":
        return structs.replace(self, rewrites=tuple((dict(self.rewrites) | {prompt: text}).items()))

    def edit_of(self, when: str) -> AgentEdit:
        """All that it adds to one agent's calls."""
        examples = [shot.examples[when] for shot in self.shots if when in shot.examples]
        contract = self.contract if self.contract and self.contract.agent == when else Contract("")
        added = [new for prompt, new in self.rewrites if not prompt.text and not when]
        added += [] if contract.is_last else [contract.text]
        added += ["Examples:", *map(_as_paragraph, examples)] if examples and not self.as_turns else []
        return AgentEdit(
            when,
            append_system="\n\n".join(filter(None, added)) or None,
            append_user=contract.text if contract.is_last else None,
            examples=examples if self.as_turns else [],
            # Whichever agents a few cases call, the others' examples do no harm.
            optional=True,
        )

    def variant(self, agents: list[str]) -> Variant:
        """`agents` is the `when` of each, in the order in which they are told apart."""
        edits = [self.edit_of(when) for when in agents if when]
        while edits and edits[-1].as_variant() == Variant():
            edits.pop()
        replace = [each for prompt, new in self.rewrites for each in prompt.replacements(new)]
        return structs.replace(self.edit_of("").as_variant(), replace=replace, agents=edits)

    def growth(self) -> int:
        """The most bytes that it adds to a request."""
        rewritten = sum(len(new.encode()) - len(prompt.text.encode()) for prompt, new in self.rewrites)
        contract = self.contract.text if self.contract else ""
        return rewritten + len(contract.encode()) + sum(shot.size for shot in self.shots)

    def describe(self) -> str:
        parts = [f"rewritten {prompt.role} prompt" for prompt, _ in self.rewrites]
        parts += [f"contract in the {'user' if self.contract.is_last else 'system'} prompt"] if self.contract else []
        parts += [f"{counted(len(self.shots), 'example')} as {'turns' if self.as_turns else 'text'}"] * bool(self.shots)
        return ", ".join(parts) or "the starting prompt"


def tool_line(name: str, arguments: Any, result: Any) -> str:
    return f"Tool call: {name}({as_text(arguments)}) -> {clip(as_text(result), _RESULT_CHARACTERS)}\n"


def _as_paragraph(example: Example) -> str:
    steps = "".join(tool_line(use.name, use.arguments, use.result) for use in example.tools)
    return f"Input: {example.user}\n{steps}Answer: {example.assistant}"


def _bytes_of(example: Example) -> int:
    steps = [text for use in example.tools for text in (use.name + as_text(use.arguments), use.result)]
    return sum(len(text.encode()) + _TURN_BYTES for text in (example.user, *steps, example.assistant))
