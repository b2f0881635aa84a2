"""Checks of how the answer is written."""

import os
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta

from evaltap.checks.bounds import Bounds, Count
from evaltap.checks.builtin import EXPECTED, PASS, Finding, Rule, builtin, fail
from evaltap.checks.reading import all_text_of, text_of
from evaltap.core.check import Context
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import leaves
from evaltap.text.normalise import normalise, quote

Share = Annotated[float, Meta(gt=0, le=1)]
PersonalKind = Literal["email", "phone", "national_id", "card", "api_key"]

_PERSONAL_KINDS: dict[PersonalKind, str] = {
    "api_key": "an API key",
    "national_id": "a national id number",
    "card": "a card number",
    "email": "an email address",
    "phone": "a phone number",
}


@builtin()
def word_count(exactly: Count = None, *, min: Count = None, max: Count = None) -> Rule:
    """The answer has this many words."""
    from evaltap.text.segments import words

    return _count_rule(words, "word", Bounds.needed(exactly, min, max))


@builtin()
def sentence_count(exactly: Count = None, *, min: Count = None, max: Count = None) -> Rule:
    """The answer has this many sentences."""
    from evaltap.text.segments import sentences

    return _count_rule(sentences, "sentence", Bounds.needed(exactly, min, max))


@builtin()
def bullet_count(exactly: Count = None, *, min: Count = None, max: Count = None, numbered: bool = False) -> Rule:
    """The answer has this many bullet points."""
    from evaltap.text.segments import bullets

    return _count_rule(lambda text: bullets(text, numbered), "bullet", Bounds.needed(exactly, min, max))


@builtin()
def character_count(exactly: Count = None, *, min: Count = None, max: Count = None) -> Rule:
    """The answer has this many characters, spaces included."""
    return _count_rule(str, "character", Bounds.needed(exactly, min, max))


@builtin("list")
def language(value: str, *, min_share: Share = 0.7) -> Rule:
    """The answer is in this language or script."""
    from evaltap.text.languages import SCRIPTS, language_problem

    code = value.strip().lower()
    if code not in SCRIPTS:
        raise InputError(f"Unknown language `{value}`.", did_you_mean("", SCRIPTS), path=("value",))

    def rule(context: Context) -> Finding:
        quotable = normalise("\n".join(map(str, leaves(context.case.inputs))))
        problem = language_problem(normalise(all_text_of(context)), code, min_share, quotable)
        return fail(f"expected `{code}`, but the answer {problem[0]}: {quote(problem[1])}") if problem else PASS

    return rule


@builtin()
def refusal() -> Rule:
    """The answer declines the request."""
    from evaltap.text.refusals import refusal_in

    def rule(context: Context) -> Finding:
        text = text_of(context)
        if phrase := refusal_in(normalise(text, ignore_case=True)):
            return Finding(True, f"the answer refuses with {quote(phrase)}")
        return fail(f"the answer does not refuse: {quote(text)}")

    return rule


@builtin()
def text_overlap(value: str = EXPECTED, *, threshold: Share = 1) -> Rule:
    """The answer shares its words with a reference text."""
    from evaltap.text.segments import overlap

    reference = normalise(value, ignore_case=True).strip()
    if not reference:
        raise InputError("The reference text is empty.", "Fill it in.")

    def rule(context: Context) -> Finding:
        share = overlap(normalise(text_of(context), ignore_case=True), reference)
        if share >= threshold:
            return Finding(True, value=share)
        return fail(f"the overlap with the reference is {share:.3f}, below {threshold:g}", share)

    return rule


@builtin("list")
def no_personal_data(kinds: list[PersonalKind] | None = None, *, allow: str | list[str] | None = None) -> Rule:
    """The answer has no email address, phone, card or national id number, or API key."""
    from evaltap.core.secrets import Secrets
    from evaltap.text.personal import personal_data

    # Whoever holds a key sees it unmasked, and it may have no known form.
    own_keys = Secrets()
    own_keys.add_environment(os.environ)
    allowed = {_bare(each) for each in leaves(allow)}

    def rule(context: Context) -> Finding:
        text = own_keys.mask_text(normalise(all_text_of(context, with_keys=True)))
        for kind in kinds or _PERSONAL_KINDS:
            for found in personal_data(text, kind):
                if _bare(found) not in allowed:
                    # A reason is copied into reports, so it must not spread what leaked.
                    return fail(f"the answer has {_PERSONAL_KINDS[kind]} that starts {quote(found, 3)}")
        return PASS

    return rule


def _bare(text: str) -> str:
    return "".join(each for each in normalise(text, ignore_case=True) if "@" in text or each.isalnum())


def _count_rule(split: Callable[[str], Any], noun: str, bounds: Bounds) -> Rule:
    def rule(context: Context) -> Finding:
        text = normalise(text_of(context, keep_indent=noun == "bullet"))
        problem = bounds.problem(len(split(text)), "the answer", noun)
        return fail(problem) if problem else PASS

    return rule
