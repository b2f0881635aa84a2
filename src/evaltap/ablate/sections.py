"""Variants that each leave out one section of a prompt."""

import re
from collections.abc import Iterable

from evaltap.compare.prompts import Prompt
from evaltap.core.variant import Replacement, Variant

# The coarsest of these that divides a prompt is used: paragraphs, lines, sentences.
_DIVIDERS = (r"(?<=\n\n)(?=[^\n])", r"(?<=\n)(?=[^\n])", r"(?<=[.!?] )(?=\S)|(?<=[。！？])(?=\S)")
_SLOT = "\x00"
_NAME_LENGTH = 40


def section_variants(prompts: Iterable[Prompt]) -> dict[str, Variant]:
    """A section that holds a case's own text stays: without it there would be no task."""
    texts = ["".join(_SLOT if part is None else part for part in each.parts) for each in prompts if each.role != "tool"]
    variants: dict[str, Variant] = {}
    for section in dict.fromkeys(section for text in texts for section in _sections(text)):
        # Dropping it would also cut it out of another section.
        if any(text.count(section) > 1 for text in texts):
            continue
        words = " ".join(section.split())
        shown = words if len(words) <= _NAME_LENGTH else f"{words[: _NAME_LENGTH - 1]}…"
        variants[f'without {len(variants) + 1} "{shown}"'] = Variant(replace=[Replacement(section, "")])
    return variants


def _sections(text: str) -> list[str]:
    sections: list[str] = []
    for divider in _DIVIDERS:
        sections = [each for each in re.split(divider, text) if _SLOT not in each and each.strip()]
        if len(sections) > 1:
            break
    return sections
