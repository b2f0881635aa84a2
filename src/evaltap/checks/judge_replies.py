"""The verdict in a judge's reply. What the judged text itself says is never taken for it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from evaltap.core.question import Unreadable
from evaltap.text.jsontext import NotJson, bracketed_spans, fenced, parse_json
from evaltap.text.normalise import normalise
from evaltap.text.templates import as_text


class Verdict(NamedTuple):
    value: str | int
    reason: str


class Form(NamedTuple):
    """The verdicts that a judge may give."""

    key: str
    values: tuple[str, ...] | tuple[int, ...]
    # Other keys that models use for it.
    aliases: tuple[str, ...] = ()

    def schema(self, explain: bool) -> dict[str, Any]:
        kind = "string" if isinstance(self.values[0], str) else "integer"
        # The reason comes first, so that the verdict can rest on it.
        fields = {"reason": {"type": "string"}} if explain else {}
        properties: dict[str, Any] = fields | {self.key: {"type": kind, "enum": list(self.values)}}
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def value_of(self, given: Any) -> str | int:
        spelled = _visible(str(given)).strip().lower().removesuffix(".0")
        spelled = _SYNONYMS.get(spelled, spelled) if self is PASS_FAIL else spelled
        for value in self.values:
            if str(value).lower() == spelled:
                return value
        raise Unreadable(f'"{spelled[:40]}" is not one of {", ".join(map(str, self.values))}')


PASS_FAIL = Form("verdict", ("pass", "fail"), ("pass", "passed", "판정"))
PAIRWISE = Form("winner", ("A", "B", "tie"), ("verdict",))
_SYNONYMS = dict.fromkeys(("true", "passed", "통과", "합격"), "pass") | dict.fromkeys(
    ("false", "failed", "실패", "불합격"), "fail"
)
_REASON_KEYS = ("reason", "reasoning", "explanation")


def scale_form(low: int, high: int) -> Form:
    return Form("score", tuple(range(low, high + 1)), ("rating",))


def read_verdict(reply: str, form: Form, judged: str) -> Verdict:
    """`judged` is all the text that the judge was shown."""
    shown, reply = _squeezed(judged), reply.strip()
    body = (fenced(reply) or reply).strip() if reply.startswith("```") and reply.endswith("```") else reply
    if alone := re.fullmatch(_alone(form), _visible(body)):
        found = [(Verdict(form.value_of(alone[1]), ""), True)]
        # One word cannot hide in the judged text, unless that is the same one word.
        quoted = {found[0][0].value} if f">{alone[1].lower()}<" in shown else set()
    elif bracketed_spans(body) == [body]:
        found = list(_candidates(body, form))
        quoted = set(form.values) if _squeezed(body) in shown else set()
    else:
        found = list(_candidates(reply, form))
        # In prose, a judge may quote a part of the answer, or reword it.
        quoted = set(map(form.value_of, re.findall(rf"(?:{_keys(form)})[:=]({_words(form)})", shown)))
    own = next((verdict for verdict, is_firm in found if is_firm and verdict.value not in quoted), None)
    values = {verdict.value for verdict, _ in found}
    # Only a fail overrules a quotation. Otherwise an answer could hide the judge's fail by holding it too.
    if len(values - quoted if own and own.value == "fail" else values) > 1:
        raise Unreadable("it gives verdicts that contradict each other")
    if own is None:
        raise Unreadable(
            "its only verdict is also in the judged text" if values & quoted else f"it has no `{form.key}`"
        )
    return own


def _candidates(reply: str, form: Form) -> Iterator[tuple[Verdict, bool]]:
    """Each verdict, and whether it is stated rather than only mentioned."""
    prose, end = [], 0
    for span in bracketed_spans(reply):
        start = reply.index(span, end)
        prose.append(reply[end:start])
        end = start + len(span)
        try:
            data = parse_json(span)
        except NotJson as error:
            if re.search(rf"\b({_keys(form)})\b", span, re.IGNORECASE):
                raise Unreadable(str(error)) from None
            continue
        in_mid_sentence = re.match(r"[ ,.;]*\w", reply[end : end + 10])
        yield from _in_data(data, form, is_firm=not in_mid_sentence)
    yield from _in_prose(_visible("\n".join([*prose, reply[end:]])).strip(), form)


def _in_data(data: Any, form: Form, is_firm: bool) -> Iterator[tuple[Verdict, bool]]:
    """A nested verdict may be on a detail, so it can only contradict."""
    if isinstance(data, dict):
        reason = next((as_text(value) for key, value in data.items() if key.lower() in _REASON_KEYS), "")
        for key, value in data.items():
            if _visible(key).strip().lower() in (form.key, *form.aliases):
                yield Verdict(form.value_of(value), reason), is_firm
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _in_data(inner, form, is_firm=False)


def _in_prose(prose: str, form: Form) -> Iterator[tuple[Verdict, bool]]:
    top, label = form.values[-1], rf"(?:final |최종 )?(?:{_keys(form)}|verdict)[ *\"']*+[:=]"
    for line in prose.splitlines():
        if alone := re.fullmatch(_alone(form), line):
            yield Verdict(form.value_of(alone[1]), prose), False
        elif stated := re.match(rf"(?i)[ *#>-]*+{label}[ *\"'`]*+(\w+)", line):
            form.value_of(stated[1])  # "Verdict: not met" must not be passed over.
    for found in re.finditer(rf"(?i)(?<![\w-]){label}[\s*\"'`]*+({_words(form)})\b(?![.,]\d)", prose):
        before, after = prose[max(0, found.start() - 20) : found.start()], prose[found.end() : found.end() + 20]
        opens = re.search(r"(\A|[\n.!?。])[ \t*#>-]*\Z", before)
        closes = re.match(rf"(/{top}| out of {top})?[ *\"'`]*(\Z|[\r\n.!。]|(;|[-–—] )(?! ?\d))", after)
        yield Verdict(form.value_of(found[1]), prose), bool(opens and closes and not re.match(r"/\D", after))


def _keys(form: Form) -> str:
    return "|".join((form.key, *form.aliases))


def _words(form: Form) -> str:
    """The longest first, so that 10 is not read as 1."""
    words = [str(value).lower() for value in form.values] + (list(_SYNONYMS) if form is PASS_FAIL else [])
    return "|".join(sorted(words, key=len, reverse=True))


def _alone(form: Form) -> str:
    return rf"(?i)[\s*\"'`]*+({_words(form)})[\s*\"'`.!]*+"


def _visible(text: str) -> str:
    if text.isascii():
        return text
    return "".join(each for each in normalise(text) if unicodedata.category(each) != "Cf")


def _squeezed(text: str) -> str:
    return re.sub(r"[\s*\"'`\\.!]", "", _visible(text)).lower()
