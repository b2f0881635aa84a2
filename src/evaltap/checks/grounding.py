"""The check that the answer invents no name or number."""

import re
from collections.abc import Iterator
from typing import Any

from evaltap.checks.builtin import Finding, Rule, builtin, fail
from evaltap.checks.reading import all_text_of
from evaltap.core.check import Context
from evaltap.core.errors import InputError
from evaltap.core.jsondata import leaves
from evaltap.core.trace import ToolCall
from evaltap.text.jsontext import data_or_text, fenced
from evaltap.text.normalise import normalise, quote
from evaltap.text.tool_errors import tool_failed

_RANK_KEYS = frozenset({"rank", "ranking", "position", "index", "no", "순위", "번호"})
_NAME_KEYS = frozenset({"name", "influencer", "이름", "名前", "姓名"})
_FOUND_NOTHING = (
    r"(?i)not found|no (?:\w+ )?(?:results?|match|such|found)|not exist|찾을 수 없|찾지 못|결과[가는]? 없|존재하지 않"
)


@builtin("list", needs_calls=True)
def grounded(*, names: bool = True, numbers: bool = True, allow: str | list[str] | None = None) -> Rule:
    """Every name and number in the answer is in a tool result or in the case's inputs."""
    from evaltap.text.claims import name_claims, number_claims
    from evaltap.text.sources import Sources

    if not (names or numbers):
        raise InputError("With `names` and `numbers` both off, nothing is checked.", "Turn one on.")

    def rule(context: Context) -> Finding:
        all_text_of(context)  # An empty answer invents nothing, but is no pass.
        sources = Sources(map(str, [*leaves(allow), *_known(context)]))
        claims: list[tuple[str, bool]] = []
        for key, value in _fields(_as_data(context.answer)):
            text = normalise(str(value))
            if names:
                claims.extend(name_claims(text, sources))
                if key in _NAME_KEYS:
                    claims.append((text, sources.has_name(text)))
            if numbers and key not in _RANK_KEYS:
                claims.extend(number_claims(text, sources))
        if invented := [claim for claim, known in dict.fromkeys(claims) if not known]:
            reason = f"not in any tool result or input: {quote(', '.join(invented[:20]), 120)}"
            return fail(reason, 1 - len(invented) / len(set(claims)))
        return Finding(True, "" if claims else "the answer states no name or number")

    return rule


def _known(context: Context) -> Iterator[Any]:
    yield from leaves(context.case.inputs)
    yield from (turn.user for turn in context.trace.turns)
    for call in context.trace.tool_calls:
        yield from _facts(call)


def _facts(call: ToolCall) -> list[str]:
    """The values of a result. "Nobody is called Ann Lee" only echoes the model, so the echo is taken out."""
    # JSON inside a text block or a wrapper may hold Korean as \u escapes.
    values = [str(leaf) for outer in leaves(call.result) for leaf in leaves(data_or_text(outer))]
    keys = [str(key) for key in set(leaves(data_or_text(call.result), with_keys=True)) - set(values)]
    size = sum(map(len, values))
    if tool_failed(call) or (size < 300 and re.search(_FOUND_NOTHING, " ".join(values))) or _is_empty_search(call):
        for argument in filter(None, map(str, leaves(call.arguments))):
            echo = re.compile(rf"(?<![A-Za-z\d]){re.escape(argument)}(?![A-Za-z\d])", re.IGNORECASE)
            values = [echo.sub("…", value) for value in values]
        return values
    return values + sorted(keys)


def _is_empty_search(call: ToolCall) -> bool:
    result = data_or_text(call.result)
    if not isinstance(result, dict):
        return False
    return result.get("found") is False or any(result.get(key) == [] for key in ("results", "matches", "items", "hits"))


def _as_data(answer: Any) -> Any:
    if isinstance(answer, str) and answer.lstrip().startswith("```") and answer.rstrip().endswith("```"):
        answer = fenced(answer) or answer
    return data_or_text(answer)


def _fields(data: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value, with the key that it is under."""
    if isinstance(data, dict):
        for name, value in data.items():
            if " " in name or not name.isascii():
                yield "", name  # Data may be keyed by people's names.
            yield from _fields(value, name.lower())
    elif isinstance(data, list):
        for item in data:
            yield from _fields(item, key)
    elif data is not None and not isinstance(data, bool):
        yield key, data
