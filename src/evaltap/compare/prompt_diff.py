"""How the prompts of two runs differ."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

from evaltap.compare.pairing import Paired
from evaltap.compare.prompts import CASES_READ, app_calls
from evaltap.compare.side import Side, SideCase
from evaltap.core.jsondata import content_hash, json_text, shared_prefix
from evaltap.store import Store
from evaltap.wire import FORMATS, Message, tools_of

_CASES_SAMPLED = 3
_LONGEST_SAMPLE = 20_000
# Matching is quadratic.
_MOST_MATCHED_LINES = 2_000
_MAX_DIFF_LINES = 200
_CONTEXT_LINES = 2
_LONGEST_LINE, _CONTEXT_CHARACTERS = 600, 80


def sample_prompts(store: Store, side: Side) -> dict[str, str]:
    """For a baseline file: what the app sent for a few cases, by id."""
    sent = ((case.id, _sent(store, side, case)) for case in side.cases[:CASES_READ])
    return dict(islice(((case, _clipped(text)) for case, text in sent if text), _CASES_SAMPLED))


def prompt_diff(store: Store, base: Side, new: Side, paired: Paired) -> str:
    """Of what the app sent for one and the same case, so that only the prompt's own changes show."""
    for before, now in islice(_sent_by_both(store, base, new, paired), _CASES_SAMPLED):
        if before != now:
            return _diff(before.splitlines(), now.splitlines())
    return ""


def _sent_by_both(store: Store, base: Side, new: Side, paired: Paired) -> Iterator[tuple[str, str]]:
    known = (
        (old, case)
        for old, case, _ in paired
        if (base.prompts is None or old.id in base.prompts) and (new.prompts is None or case.id in new.prompts)
    )
    has_file = base.prompts is not None or new.prompts is not None

    def text(side: Side, case: SideCase) -> str:
        if side.prompts is not None:
            return side.prompts[case.id]
        return _clipped(_sent(store, side, case)) if has_file else _sent(store, side, case)

    for old, case in islice(known, CASES_READ if base.run.models and new.run.models else 0):
        if (before := text(base, old)) and (now := text(new, case)):
            yield before, now


def _sent(store: Store, side: Side, case: SideCase) -> str:
    """The first request in full, and any other system prompts and the tools."""
    calls = app_calls(store.executions(side.run), side.cases.index(case))
    first, *others = [FORMATS[call.format].messages(call.request) for call in calls] or [[]]
    messages = [*first, *(each for later in others for each in later if each.role == "system")]
    pieces = [f"[{message.role}]\n{message.text or _calls_in(message)}" for message in messages]
    pieces += [f"[tool {tool.name}]\n{tool.description}" for tool in tools_of(calls)]
    return "\n".join(dict.fromkeys(pieces))


def _calls_in(message: Message) -> str:
    return "\n".join(f"{call.name}({json_text(call.arguments)})" for call in message.tool_calls)


def _clipped(text: str) -> str:
    """A change in the part that is left out still shows, in its hash."""
    rest = text[_LONGEST_SAMPLE:]
    return f"{text[:_LONGEST_SAMPLE]}\n[{len(rest):,} more characters, hash {content_hash(rest, 8)}]" if rest else text


def _diff(before: list[str], now: list[str]) -> str:
    start = max(0, shared_prefix(before, now) - _CONTEXT_LINES)
    end = max(0, shared_prefix(before[start:][::-1], now[start:][::-1]) - 2 * _CONTEXT_LINES)
    old, fresh = (lines[start : len(lines) - end][:_MOST_MATCHED_LINES] for lines in (before, now))
    lines = list(islice(unified_diff(old, fresh, lineterm="", n=_CONTEXT_LINES), 3, _MAX_DIFF_LINES))
    return "\n".join(_shortened(line, lines) for line in lines)


def _shortened(line: str, lines: list[str]) -> str:
    """A long line is shown from where it parts from the likest line of the other run."""
    if line.startswith("@"):
        return "@@"
    if len(line) <= _LONGEST_LINE:
        return line
    other = {"+": "-", "-": "+"}.get(line[0])
    common = max((shared_prefix(line[1:], each[1:]) for each in lines if each[0] == other), default=0)
    start = 1 + max(0, common - _CONTEXT_CHARACTERS)
    end = start + _LONGEST_LINE
    return f"{line[0]}{'…' * (start > 1)}{line[start:end]}{'…' * (end < len(line))}"
