"""The verdict in a judge's reply. What the judged text itself says is never taken for it."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from evaltap.core.question import Unreadable
from evaltap.text.jsontext import NotJson, bracketed_spans, fenced, parse_json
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


PASS_FAIL = Form("verdict", ("pass", "fail"), ("pass", "passed"))
PAIRWISE = Form("winner", ("A", "B", "tie"), ("verdict",))
_SYNONYMS = {"true": "pass", "passed": "pass", "false": "fail", "failed": "fail"}
_REASON_KEYS = ("reason", "reasoning", "explanation")


def scale_form(low: int, high: int) -> Form:
    return Form("score", tuple(range(low, high + 1)), ("rating",))


def read_verdict(reply: str, form: Form, judged: str) -> Verdict:
    """`judged` is all the text that the judge was shown."""
    shown = _squeezed(judged)
    found = list(_candidates(reply, form))
    own = [(verdict, is_firm) for text, verdict, is_firm in found if not text or _squeezed(text) not in shown]
    if len({verdict.value for verdict, _ in own}) > 1:
        raise Unreadable("it gives verdicts that contradict each other")
    for verdict, is_firm in own:
        if is_firm:
            return verdict
    raise Unreadable("its only verdict is also in the judged text" if found and not own else f"it has no `{form.key}`")


def _candidates(reply: str, form: Form) -> Iterator[tuple[str, Verdict, bool]]:
    """Each verdict, the text that gives it, and whether it is stated rather than only mentioned."""
    try:
        whole = parse_json(fenced(reply) or reply if reply.lstrip().startswith("```") else reply)
    except NotJson:
        whole = None
    prose = reply
    for span in bracketed_spans(reply):
        prose = prose.replace(span, "\n")
        try:
            fields = parse_json(span)
        except NotJson as error:
            if re.search(rf"\b({_keys(form)})\b", span, re.IGNORECASE):
                raise Unreadable(str(error)) from None
            continue
        if isinstance(fields, Mapping):
            yield from ((span, verdict, True) for verdict in _in_object(fields, form))
    if not isinstance(whole, Mapping):
        yield from _in_prose(_visible(prose).strip(), form)


def _in_object(fields: Mapping[str, Any], form: Form) -> Iterator[Verdict]:
    reason = next((as_text(value) for key, value in fields.items() if key.lower() in _REASON_KEYS), "")
    for key, value in fields.items():
        if _visible(key).strip().lower() in (form.key, *form.aliases):
            yield Verdict(form.value_of(value), reason)


def _in_prose(prose: str, form: Form) -> Iterator[tuple[str, Verdict, bool]]:
    words = "|".join(map(str, form.values)) + ("|passed|failed" if form is PASS_FAIL else "")
    if alone := re.fullmatch(rf"[\s*\"'`]*({words})[\s*\"'`.!]*", prose, re.IGNORECASE):
        # One word cannot hide in the judged text, unless that is the same one word.
        yield f">{alone[1]}<", Verdict(form.value_of(alone[1]), ""), True
        return
    labelled = rf"(?<![\w-])(?:final )?(?:{_keys(form)}|verdict)[ *\"']*[:=][\s*\"'`]*({words})\b(?![.,]\d)"
    for found in re.finditer(labelled, prose, re.IGNORECASE):
        before, after = prose[max(0, found.start() - 20) : found.start()], prose[found.end() : found.end() + 20]
        opens = re.search(r"(\A|[\n.!?。])[ \t*#>-]*\Z", before)
        closes = re.match(rf"(/{form.values[-1]})?[ *\"'`]*(\Z|[\n.!;]|[-–—] )", after) and not re.match(r"/\D", after)
        yield found[0], Verdict(form.value_of(found[1]), prose), bool(opens and closes)


def _keys(form: Form) -> str:
    return "|".join((form.key, *form.aliases))


def _visible(text: str) -> str:
    if text.isascii():
        return text
    return "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")


def _squeezed(text: str) -> str:
    return re.sub(r"[\s*\"'`\\]", "", _visible(text)).lower()
