"""How far normalised passages support a claim, by rules: names, numbers, negation and shared words."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

from evaltap.text.claims import Claim, name_claims, number_claims
from evaltap.text.differences import borrowed_number, changed_negation, changed_unit, opposite_word, replaced_word
from evaltap.text.normalise import quote
from evaltap.text.segments import sentences
from evaltap.text.sources import Sources
from evaltap.text.terms import Term, clauses, terms_of, with_digits

# These keep the work for one claim from growing with the passages.
_BOUNDED = re.compile(r".{1,1000}(?:\s|\Z)|.{1000}", re.DOTALL)
_MAX_CANDIDATES = 200
_REFERS_BACK = re.compile(r"(?i)(?:it|its|he|his|she|her|they|their|this|these)\b|[이그](?:곳|것|[는가 ])")
_THREE_NAMES = re.compile(r"\b(?=([A-Z][a-z]+) [A-Z][a-z]*\.? ([A-Z][a-z]+))")
_DATE_WORD = re.compile(
    r"(?<=[a-z\d] )May\b|\b(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august"
    r"|(?:septem|octo|novem|decem)ber)|[월화수목금토일]요일"
)
_SPEAKER = frozenset({"i", "me", "my"})


class Support(NamedTuple):
    # From 0 to 1.
    score: float
    # What is missing or different.
    problem: str = ""


class _Sentence:
    def __init__(self, text: str, first: "_Sentence | None", previous: "_Sentence | None") -> None:
        self.text = text
        self.is_heading = not text.rstrip().endswith((".", "!", "?", "。"))
        self.terms = terms_of(text)
        self.keys = {term.key for term in self.terms if term.is_content}
        # What it is about may be named only in the passage's first line, or in the sentence before.
        refers_back = _REFERS_BACK.match(text)
        has_own_name = not refers_back and any(term.written[0].isupper() and term.is_content for term in self.terms[1:])
        if has_own_name and first and not first.is_heading:
            first = None
        self.background = [each for each in (first, previous if refers_back else None) if each]


class Passages:
    def __init__(self, texts: Iterable[str]) -> None:
        self._by_key: defaultdict[str, list[_Sentence]] = defaultdict(list)
        for text in texts:
            first = previous = None
            for piece in (piece for each in sentences(with_digits(text)) for piece in _BOUNDED.findall(each)):
                previous = _Sentence(piece, first, previous)
                first = first or previous
                for key in previous.keys:
                    self._by_key[key].append(previous)

    def support(self, claim: str) -> Support:
        """The share of the claim's words in the sentences nearest to it, or 0 if a fact differs from them."""
        claim = with_digits(claim)
        terms = terms_of(claim)
        content = [term for term in terms if term.is_content]
        if not (nearest := self._nearest(terms)):
            return Support(0, "none of its words is in the context")
        around = [*dict.fromkeys([*nearest, *(each for sentence in nearest for each in sentence.background)])]
        known = {key for sentence in around for key in sentence.keys}
        # A heading may hold a number as part of a name. Any other sentence's numbers are facts of their own.
        numbered = [each.text for each in around if each in nearest or each.is_heading]
        facts, theirs = Facts([each.text for each in around], numbered), [each.terms for each in nearest]
        problem = (
            mere_question(claim)
            or facts.unknown_number(claim)
            or facts.unknown_name(claim)
            or ("it speaks of the speaker" if _SPEAKER & {term.key for term in content} - known else None)
            or changed_negation(terms, theirs)
            or changed_unit(terms, theirs)
            or borrowed_number(terms, theirs)
            or opposite_word(terms, theirs)
            or replaced_word(terms, theirs, known)
        )
        if problem:
            return Support(0, problem)
        missing = [term.written for term in content if term.key not in known and term.kind != "number"]
        return Support(1 - len(missing) / len(content), f"the context lacks {quote(', '.join(missing))}")

    def _nearest(self, terms: list[Term]) -> list[_Sentence]:
        """One sentence for each clause, since words gathered from several may be said of different things."""
        words = {term.key for term in terms if term.is_content and term.kind != "number"}
        chosen = (self._nearest_to(clause, words) for clause in clauses(terms))
        return [*dict.fromkeys(filter(None, chosen))]

    def _nearest_to(self, clause: list[Term], words: set[str]) -> _Sentence | None:
        keys = dict.fromkeys(term.key for term in clause)
        rarest_first = sorted((self._by_key[key] for key in keys if key in self._by_key), key=len)
        own = words.intersection(keys)

        def worth(sentence: _Sentence) -> tuple[int, ...]:
            """Numbers count last, so that a wrong one does not choose the sentence that happens to have it."""
            reach = sentence.keys.union(*(each.keys for each in sentence.background))
            return len(own & reach), len(own & sentence.keys), len(words & reach), len(sentence.keys.intersection(keys))

        return max(islice(chain.from_iterable(rarest_first), _MAX_CANDIDATES), key=worth, default=None)


class Facts:
    """The names, numbers and dates of some texts, which no paraphrase brings in."""

    def __init__(self, texts: list[str], numbers_from: list[str] | None = None) -> None:
        # A middle name may be left out.
        self._names = Sources([*texts, *(" ".join(name) for text in texts for name in _THREE_NAMES.findall(text))])
        self._numbers = self._names if numbers_from in (None, texts) else Sources(numbers_from or ())
        self._dates = {date.casefold() for text in texts for date in _DATE_WORD.findall(text)}

    def unknown_number(self, claim: str) -> str | None:
        return _first_unknown("number", number_claims(claim, self._numbers))

    def unknown_name(self, claim: str) -> str | None:
        dates = ((date, date.casefold() in self._dates) for date in _DATE_WORD.findall(claim))
        return _first_unknown("name", name_claims(claim, self._names)) or _first_unknown("date", dates)


def mere_question(claim: str) -> str | None:
    """An answer that repeats the question shares its words with the context, but says nothing."""
    return "it is a question" if claim.endswith("?") else None


def _first_unknown(noun: str, claims: Iterable[Claim]) -> str | None:
    unknown = next((stated for stated, known in claims if not known), None)
    return unknown and f"the context does not give the {noun} {quote(unknown)} for it"
