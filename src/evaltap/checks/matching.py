"""Checks that compare the answer with given text or values."""

from typing import Any

from evaltap.checks.builtin import EXPECTED, PASS, Finding, Rule, builtin, fail
from evaltap.checks.reading import Part, all_text_of, text_of
from evaltap.checks.sameness import comparable, differences, same
from evaltap.core.check import Context
from evaltap.core.errors import CheckError, InputError
from evaltap.text.jsontext import data_or_text
from evaltap.text.normalise import composed, normalise, quote
from evaltap.text.search import has_term, stands_alone

Terms = str | list[str]

_REGEX_SECONDS = 5
_WRAPPERS = frozenset({"output", "answer", "expected", "reference", "response", "result", "label"})


@builtin("list")
def equals(value: Any = EXPECTED, *, ignore_case: bool = False) -> Rule:
    """The answer is the value."""

    def rule(context: Context) -> Finding:
        actual, wanted, output = context.answer, data_or_text(value), context.trace.output
        if value is context.case.expected and _only_wraps(value, context):
            [wanted] = value.values()
        if isinstance(wanted, dict) and isinstance(output, dict) and not isinstance(context, Part):
            actual = output if output.keys() & wanted.keys() else actual
        if same(actual, wanted, ignore_case):
            return PASS
        return fail(next(differences(*comparable(actual, wanted), ignore_case=ignore_case)))

    return rule


@builtin()
def one_of(values: list[Any] = EXPECTED, *, ignore_case: bool = False) -> Rule:
    """The answer is one of the values."""
    if not values:
        raise InputError("The list of values is empty.", "List the answers that are allowed.")

    def rule(context: Context) -> Finding:
        if any(same(context.answer, value, ignore_case) for value in values):
            return PASS
        return fail(f"the answer is {quote(context.answer)}, not one of {quote(values, 100)}")

    return rule


@builtin("list")
def contains(value: Terms = EXPECTED, *, ignore_case: bool = False, whole_word: bool = False) -> Rule:
    """The answer has the text, or every text of a list."""
    return contains_rule(value, ignore_case, whole_word)


def contains_rule(value: Terms, ignore_case: bool, whole_word: bool) -> Rule:
    terms = _terms(value, ignore_case)

    def has(text: str, term: str) -> bool:
        if has_term(text, term, whole_word):
            return True
        return term.isdecimal() and 3 < len(term) < 20 and term[0] != "0" and has_term(text, f"{int(term):,}")

    def rule(context: Context) -> Finding:
        text = normalise(text_of(context), ignore_case)
        missing = [given for term, given in terms.items() if not has(text, term)]
        return fail(f"the answer does not contain {quote(', '.join(missing))}") if missing else PASS

    return rule


@builtin("list")
def not_contains(value: Terms = EXPECTED, *, ignore_case: bool = True, whole_word: bool = False) -> Rule:
    """The answer has none of the texts."""
    terms = _terms(value, ignore_case, blanks=(" ", "\n", "\n\n", "\t"))

    def has(text: str, term: str) -> bool:
        if " " in term and term.split(" ") == term.split():
            text = " ".join(text.split())  # A phrase may be wrapped, or spaced more widely.
        return has_term(text, term, True) if whole_word else term in text

    def rule(context: Context) -> Finding:
        text = text_of(context)
        if "\\u" in text:
            text += "\n" + all_text_of(context, with_keys=True)  # JSON may spell a term in escapes.
        text = normalise(text, ignore_case)
        found = [given for term, given in terms.items() if has(text, term)]
        return fail(f"the answer contains {quote(', '.join(found))}") if found else PASS

    return rule


@builtin()
def starts_with(value: Terms = EXPECTED, *, ignore_case: bool = False) -> Rule:
    """The answer starts with the text, or with any text of a list."""
    terms = _terms(value, ignore_case)

    def rule(context: Context) -> Finding:
        text = normalise(text_of(context), ignore_case)
        if any(text.startswith(term) and stands_alone(text, 0, len(term), False) for term in terms):
            return PASS
        return fail(f"the answer starts with {quote(text_of(context), 30)}, not {quote(value)}")

    return rule


@builtin()
def ends_with(value: Terms = EXPECTED, *, ignore_case: bool = False) -> Rule:
    """The answer ends with the text, or with any text of a list."""
    terms = _terms(value, ignore_case)

    def rule(context: Context) -> Finding:
        text = normalise(text_of(context), ignore_case)
        if any(text.endswith(term) and stands_alone(text, len(text) - len(term), len(text), False) for term in terms):
            return PASS
        return fail(f"the answer ends with {quote(text_of(context)[-30:])}, not {quote(value)}")

    return rule


@builtin()
def regex(pattern: str, *, ignore_case: bool = False, full: bool = False) -> Rule:
    """The pattern matches somewhere in the answer, or the whole of it."""
    # Unlike `re`, this library can give up on a pattern that would backtrack for hours.
    import regex as library

    if not pattern:
        raise InputError("An empty pattern would match anything.", "Write a pattern.", path=("pattern",))
    try:
        compiled = library.compile(composed(pattern), library.IGNORECASE if ignore_case else 0)
    except library.error as error:
        fix = "Put a backslash before each of ( ) [ ] { } . * + ? that stands for itself."
        raise InputError(f"The pattern is not valid: {error}.", fix, path=("pattern",)) from None
    find = compiled.fullmatch if full else compiled.search

    def rule(context: Context) -> Finding:
        try:
            match = find(composed(text_of(context)), timeout=_REGEX_SECONDS)
        except TimeoutError:
            raise CheckError(f"The pattern took over {_REGEX_SECONDS} s on this answer. Simplify it.") from None
        if match:
            return Finding(True, f"the answer has {quote(match[0])}")
        return fail(f"the answer does not match {quote(pattern)}")

    return rule


def _only_wraps(expected: Any, context: Context) -> bool:
    """Whether the one key of `expected` just holds the reference answer, as in a LangSmith row."""
    if not isinstance(expected, dict) or len(expected) != 1:
        return False
    [key], answer = expected, data_or_text(context.answer)
    if isinstance(answer, dict):
        return key in _WRAPPERS and key not in answer
    # {"approved": true} is not {"rejected": true}.
    return key in _WRAPPERS or isinstance(context, Part) or not isinstance(context.trace.output, dict)


def _terms(value: Terms, ignore_case: bool, blanks: tuple[str, ...] = ()) -> dict[str, str]:
    """Each term as it is searched for, with its spelling as given."""
    terms = {normalise(term, ignore_case): term for term in ([value] if isinstance(value, str) else value)}
    if not terms or any(not term.strip() and term not in blanks for term in terms):
        raise InputError("The text to look for is empty, so it would decide nothing.", "Fill it in.")
    return terms
