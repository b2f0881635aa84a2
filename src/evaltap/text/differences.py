"""Ways in which a claim's terms differ from those of the sentences nearest to it."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice, pairwise

from evaltap.text.english_words import is_everyday
from evaltap.text.normalise import quote
from evaltap.text.synonyms import OPPOSITES
from evaltap.text.terms import Term, clauses, negated, terms_of
from evaltap.text.units import unit_of

_EDGE = Term("", "", "function")
# This keeps the work for one clause from growing with the context.
_MOST_CLAUSES = 50


def changed_negation(terms: list[Term], nearest: list[list[Term]]) -> str | None:
    ours = [{terms[at].key for at in scope} for scope in negated(terms)]
    theirs: list[set[str]] = []
    affirmed: set[str] = set()
    for sentence in nearest:
        scopes = negated(sentence)
        theirs += [{sentence[at].key for at in scope} for scope in scopes]
        covered = set().union(*scopes)
        affirmed |= {term.key for at, term in enumerate(sentence) if at not in covered}
    if any(not any(scope & other or not (scope and other) for other in theirs) for scope in ours):
        return "it denies what the context does not"
    stated = {term.key for term in terms} - affirmed
    if any(scope & stated and not any(scope & other or not other for other in ours) for scope in theirs):
        return "the context denies it"
    return None


def replaced_word(terms: list[Term], nearest: list[list[Term]], known: set[str]) -> str | None:
    """A word in the very place of another. This finds names that no capital letter marks."""
    places = {place: term for sentence in nearest for place, term in _places(sentence)}
    pairs = {pair for sentence in nearest for pair in pairwise(term.key for term in (_EDGE, *sentence, _EDGE))}
    ours = {term.key for term in terms}
    for place, term in _places(terms):
        other, is_between = places.get(place), place[0] == "between"
        if other is None or other.kind != term.kind or other.key == term.key:
            continue
        if term.key in known:
            is_fact = term.kind == "number" or (term.written[0].isupper() and other.written[0].isupper())
            replaced = is_fact and is_between and not {(place[1], term.key), (term.key, place[2])} & pairs
        else:
            # A number that the context lacks may be a rounding, which is settled elsewhere.
            replaced = term.kind == "word" and term.key[:4] != other.key[:4] and other.key not in ours
            replaced &= is_between or (_is_rare(term) and _is_rare(other))
        if replaced:
            return f"the context has {quote(other.written)} in place of {quote(term.written)}"
    return None


def opposite_word(terms: list[Term], nearest: list[list[Term]]) -> str | None:
    """The sentences have a word's opposite, and not the word, beside one of its neighbours."""
    theirs = {(term.key, beside.key): term for sentence in nearest for term, beside in _neighbours(sentence)}
    ours = {term.key for term in terms}
    for term, beside in _neighbours(terms):
        # 오전 6시 and 오후 9시 may have swapped their numbers.
        for opposite in _opposites().get(term.key, set()) - (set() if beside.kind == "number" else ours):
            if (opposite, beside.key) in theirs and (term.key, beside.key) not in theirs:
                return f"the context has {quote(theirs[opposite, beside.key].written)}, not {quote(term.written)}"
    return None


def changed_unit(terms: list[Term], nearest: list[list[Term]]) -> str | None:
    units: dict[str, set[str]] = {}
    for term in _numbers(chain.from_iterable(nearest)):
        units.setdefault(term.key, set()).add(term.unit)
    for term in _numbers(terms):
        if term.unit and (theirs := units.get(term.key)) and not theirs & {term.unit, ""}:
            return f"the context has {quote(term.written)} in {min(theirs)}, not in {term.unit}"
    return None


def borrowed_number(terms: list[Term], nearest: list[list[Term]]) -> str | None:
    """The words are those of a clause with a number of its own, but the number is from a clause on something else."""
    ours = {term.key for term in terms}
    all_theirs = (clause for sentence in nearest for clause in clauses(sentence))
    theirs = [(_subject(clause), _numbers(clause)) for clause in islice(all_theirs, _MOST_CLAUSES)]
    for clause in filter(_numbers, clauses(terms)):
        words = _subject(clause)
        subject, given = max(theirs, key=lambda each: len(words & each[0]), default=(set(), []))
        rivals = {each.unit: each for each in given if each.key not in ours and words & subject}
        for number in (each for each in _numbers(clause) if each.unit in rivals):
            homes = [other - subject for other, numbers in theirs if any(n.key == number.key for n in numbers)]
            if homes and all(home and not home & ours for home in homes):
                return f"the context has {quote(rivals[number.unit].written)} in place of {quote(number.written)}"
    return None


def _numbers(terms: Iterable[Term]) -> list[Term]:
    return [term for term in terms if term.kind == "number"]


def _subject(clause: list[Term]) -> set[str]:
    """Its words, less those that name a number's unit."""
    words = ((before, term) for before, term in pairwise((_EDGE, *clause)) if term.kind != "number")
    return {term.key for before, term in words if not (before.unit and unit_of(term.written, 0, 0))}


def _neighbours(terms: list[Term]) -> list[tuple[Term, Term]]:
    pairs = list(pairwise(term for term in terms if term.is_content))
    return pairs + [(second, first) for first, second in pairs]


@cache
def _opposites() -> dict[str, set[str]]:
    table: dict[str, set[str]] = {}
    for one, other in ([terms_of(word)[0].key for word in pair] for pair in OPPOSITES):
        table.setdefault(one, set()).add(other)
        table.setdefault(other, set()).add(one)
    return table


def _places(terms: list[Term]) -> Iterator[tuple[tuple[str, str, str], Term]]:
    """Each word and number, with each pair of its neighbours that is telling enough to mark a place."""
    padded = [_EDGE, _EDGE, *terms, _EDGE, _EDGE]
    for at, term in enumerate(padded):
        if term.kind in ("word", "number"):
            for side, one, other in (("between", -1, 1), ("after", -2, -1), ("before", 1, 2)):
                pair = padded[at + one], padded[at + other]
                if pair[0].is_content or pair[1].is_content or term.kind == "number":
                    yield (side, pair[0].key, pair[1].key), term


def _is_rare(term: Term) -> bool:
    return not is_everyday(term.written.lower())
