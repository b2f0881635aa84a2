"""A candidate prompt, and the variant that makes the app send it."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

import msgspec
from msgspec import Struct

from evaltap.compare.prompts import Prompt
from evaltap.core.jsondata import to_json
from evaltap.core.variant import Example, Replacement, Variant
from evaltap.core.words import counted

SLOT = re.compile(r"\{\{slot_\d+\}\}")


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


class Shot(Struct, frozen=True):
    """An example made of a training case."""

    case: str
    label: str
    user: str
    assistant: str
    # The tool calls that led to the answer, a line each. Turns cannot carry them.
    steps: str = ""


class Candidate(Struct, frozen=True):
    rewrites: tuple[tuple[Editable, str], ...] = ()
    contract: str = ""
    # A small model may heed the end of the user's message more than the system prompt.
    contract_last: bool = False
    shots: tuple[Shot, ...] = ()
    as_turns: bool = True

    def text_of(self, prompt: Editable) -> str:
        return dict(self.rewrites).get(prompt, prompt.text)

    def variant(self) -> Variant:
        added = [new for prompt, new in self.rewrites if not prompt.text]
        added += [self.contract] if self.contract and not self.contract_last else []
        if self.shots and not self.as_turns:
            added += ["Examples:", *(f"Input: {s.user}\n{s.steps}Answer: {s.assistant}" for s in self.shots)]
        return Variant(
            replace=[each for prompt, new in self.rewrites for each in prompt.replacements(new)],
            append_system="\n\n".join(added) or None,
            append_user=self.contract if self.contract and self.contract_last else None,
            examples=[Example(shot.user, shot.assistant) for shot in self.shots] if self.as_turns else [],
        )

    def growth(self) -> int:
        """How many bytes it adds to a request."""
        variant = self.variant()
        added = [variant.append_system or "", variant.append_user or "", *(each.new for each in variant.replace)]
        added += [example.user + example.assistant for example in variant.examples]
        return len("".join(added).encode()) - sum(len(each.old.encode()) for each in variant.replace)

    def describe(self) -> str:
        parts = [f"rewritten {prompt.role} prompt" for prompt, _ in self.rewrites]
        parts += [f"contract in the {'user' if self.contract_last else 'system'} prompt"] * bool(self.contract)
        parts += [f"{counted(len(self.shots), 'example')} as {'turns' if self.as_turns else 'text'}"] * bool(self.shots)
        return ", ".join(parts) or "the starting prompt"

    def files(self, prompts: Sequence[Editable]) -> dict[str, str]:
        """Each prompt that it changes, whole, and the turns."""
        variant, files = self.variant(), {}
        for prompt, name in zip(prompts, _file_names(prompts), strict=True):
            added = {"system": variant.append_system, "user": variant.append_user}.get(prompt.role)
            text = "\n\n".join(filter(None, (prompt.text and self.text_of(prompt), added)))
            if text != prompt.text:
                files[name] = text
        if variant.append_user and not any(prompt.role == "user" for prompt in prompts):
            files["user.txt"] = f"{{{{slot_1}}}}\n\n{variant.append_user}"
        if variant.examples:
            pairs = ((("user", each.user), ("assistant", each.assistant)) for each in variant.examples)
            turns = [{"role": role, "content": text} for pair in pairs for role, text in pair]
            files["examples.json"] = msgspec.json.format(to_json(turns)).decode() + "\n"
        return files


def _file_names(prompts: Sequence[Editable]) -> Iterator[str]:
    stems = [f"tool-{re.sub(r'[^A-Za-z0-9_]', '_', p.owner)[:60]}" if p.role == "tool" else p.role for p in prompts]
    for at, stem in enumerate(stems):
        yield f"{stem}-{stems[: at + 1].count(stem)}.txt" if stems.count(stem) > 1 else f"{stem}.txt"
