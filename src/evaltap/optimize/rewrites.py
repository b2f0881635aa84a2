"""What the proposer is asked, and why its answer may be refused before any call is spent on it."""

import re
from collections import Counter
from collections.abc import Sequence

from evaltap.calibrate.families import plain
from evaltap.core.answer import without_reasoning
from evaltap.core.case import Case
from evaltap.core.errors import Unanswered
from evaltap.core.jsondata import leaves
from evaltap.core.urls import is_local, split_url
from evaltap.models.spec import ModelSpec, resolve
from evaltap.optimize.candidates import tool_line
from evaltap.optimize.prompts import SLOT, Editable, prompted_calls
from evaltap.optimize.splits import labeller
from evaltap.optimize.trials import Seen
from evaltap.tap.prices import Price
from evaltap.text.normalise import clip, quote
from evaltap.text.templates import as_text
from evaltap.wire import CHAT_FORMATS, FORMATS

_PLACEHOLDER = re.compile(r"\{\{\s*[\w.]+\s*\}\}|\{[^\W\d]\w*\}")
_SUBJECTS = {"system": "system prompt", "user": "template for the user's message", "tool": "description of a tool"}
_SHOWN_CHARACTERS = 500
# A local model that rambles costs minutes, so it gets only these beyond the length of the prompt.
_ADDED_TOKENS, _THINKING_TOKENS = 150, 1024
# A run of this many bytes is no coincidence: five words of English, or ten syllables of Korean.
_COPIED_BYTES, _SHORTEST_ANSWER_BYTES = 30, 4


def own_model(seen: Sequence[Seen], prompts: Sequence[Editable], price: Price | None) -> ModelSpec | None:
    """The model that the app called, if it can be reached with no key, or with the one that its vendor's SDK reads."""
    calls = [call for each in seen for call in prompted_calls(each.trace)]
    if not calls:
        return None
    call, thinks = calls[0], any(call.reply.reasoning or "</think>" in call.reply.text for call in calls)
    tokens = max(len(prompt.text.encode()) for prompt in prompts) // 3 + _ADDED_TOKENS + _THINKING_TOKENS * thinks
    provider, origin = FORMATS[call.format].provider, split_url(call.url)[0]
    if provider not in CHAT_FORMATS:
        return None
    name, most = f"{provider}/{call.model}", tokens if is_local(origin) else None
    if split_url(resolve(ModelSpec(name)).url)[0] == origin:
        return ModelSpec(name, max_tokens=most, price=price)
    url = call.url if call.format == CHAT_FORMATS[provider].name else origin
    return ModelSpec(name, url, max_tokens=most, price=price) if is_local(origin) else None


def question(prompt: Editable, text: str, failures: Sequence[Seen], number: int, refusal: str) -> str:
    subject = _SUBJECTS[prompt.role] + f" named {prompt.owner}" * (prompt.role == "tool")
    slots = (
        "The app fills in each {{slot_N}}. Keep every one, in the same order, and add no other placeholder."
        if SLOT.search(text)
        else "Add no placeholder."
    )
    paragraphs = [
        f"An app sends a language model this {subject}:\n<prompt>\n{text}\n</prompt>",
        "It failed on these cases:",
        *map(_failure, failures),
        f"Write improved version {number}. Find what the failures have in common, and state it as short, general "
        f"rules. Do not quote these cases or their answers. Keep the prompt's language. {slots}",
        f"Your last version was refused: {refusal}." if refusal else "",
        "Reply with the whole new text between <prompt> and </prompt>.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _failure(seen: Seen) -> str:
    reasons = [f"{score.name}: {score.reason or 'failed'}" for score in seen.result.scores if score.status == "failed"]
    fields = {
        "Input": seen.case.inputs,
        "Steps": "".join(tool_line(call.name, call.arguments, call.result) for call in seen.trace.tool_calls),
        "Output": seen.trace.output,
        "Expected": seen.case.expected,
        "Problem": seen.trace.error or "; ".join(reasons),
    }
    texts = {name: as_text(value) for name, value in fields.items()}
    return "\n".join(f"{name}: {clip(text, _SHOWN_CHARACTERS)}" for name, text in texts.items() if text)


def proposal_in(reply: str, prompt: Editable) -> str:
    """With the white space that the prompt has at its ends, which sets it off from a slot."""
    try:
        text = without_reasoning(reply).rpartition("<prompt>")[2].partition("</prompt>")[0].strip()
    except Unanswered:
        return ""
    old = prompt.text
    return text and old[: len(old) - len(old.lstrip())] + text + old[len(old.rstrip()) :]


def refusal_of(new: str, prompt: Editable, train: Sequence[Case], seen: Sequence[Seen]) -> str | None:
    if not new:
        return "it is empty"
    had, has = (Counter(_PLACEHOLDER.findall(text)) for text in (prompt.text, new))
    if lost := had.keys() - has.keys():
        return f"it loses the placeholder {min(lost)}"
    if invented := has.keys() - had.keys():
        return f"it invents the placeholder {min(invented)}"
    if SLOT.findall(new) != SLOT.findall(prompt.text):
        return "it repeats or reorders the placeholders"
    if copied := _copied(new, prompt.text, train):
        return f"it copies {quote(copied)} from a training case"
    return _unsendable(new, prompt, seen) if prompt.text else None


def spills(new: str, prompt: Editable, prompts: Sequence[Editable]) -> str | None:
    """The tap would change the other prompt too, which the winner's files would not."""
    others = [each.text for each in prompts if each != prompt]
    shared = (each.old for each in prompt.replacements(new) if any(each.old in text for text in others))
    return next((f"it changes {quote(old)}, which is in another prompt too" for old in shared), None)


def _unsendable(new: str, prompt: Editable, seen: Sequence[Seen]) -> str | None:
    """The tap replaces exact text wherever it is, so the replacements must give `new` and touch nothing else."""
    text = prompt.text
    inputs = [leaf for each in seen for leaf in leaves(each.case.inputs) if isinstance(leaf, str)]
    for replacement in prompt.replacements(new):
        if any(replacement.old in value for value in inputs):
            return f"it changes {quote(replacement.old)}, which is in a case's own text too"
        text = text.replace(replacement.old, replacement.new)
    return None if text == new else "it adds or changes text beside a placeholder that cannot be set apart from it"


def _copied(new: str, old: str, train: Sequence[Case]) -> str | None:
    """A label may be named, since it is no one case's answer."""
    new, old, label = plain(new), plain(old), labeller(train)
    labels = Counter(map(label, train))
    fresh = _runs(new) - _runs(old)
    for case in train:
        answers = [] if label(case) and labels[label(case)] > 1 else leaves(case.expected)
        for text in map(plain, map(as_text, answers)):
            # Korean attaches particles to a word, so only Latin letters and digits continue one.
            is_new = len(text.encode()) >= _SHORTEST_ANSWER_BYTES and text in new and text not in old
            if is_new and re.search(f"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])", new):
                return text
        for value in (*answers, *leaves(case.inputs)):
            if shared := fresh & _runs(plain(as_text(value))):
                return min(shared).decode(errors="ignore")
    return None


def _runs(text: str) -> set[bytes]:
    data = text.encode()
    return {data[at : at + _COPIED_BYTES] for at in range(len(data) - _COPIED_BYTES + 1)}
