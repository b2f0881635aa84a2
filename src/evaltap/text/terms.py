"""A normalised sentence as terms that compare equal across inflections, and what its negations cover."""

import re
from functools import cache, lru_cache
from typing import Literal

from msgspec import Struct

from evaltap.text.korean_names import stems
from evaltap.text.numbers import numbers_in
from evaltap.text.search import KOREAN_ENDINGS, UNSPACED
from evaltap.text.sources import LETTER
from evaltap.text.synonyms import GROUPS
from evaltap.text.units import unit_of

# "I" and "my" are left out: what the speaker thinks or does is in no source.
_FUNCTION_WORDS = """
a about actually also am an and are as at be because been being both but by can could did do does for from had has have
he her here him his how however if in indeed into is it its just like of oh on or really s she so such than that the
their them then there these they this those to too very was we well were what when where which while who whom whose will
with would yeah yes you your our d ll m re ve
그 이 저 그리고 또한 또 및 수 것 등 있 입니다 이다 합니다 한다 됩니다 된다
"""
_FUNCTION = frozenset(_FUNCTION_WORDS.split())
_CARDINALS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_SMALL = {word: value for value, word in enumerate(f"{_CARDINALS} seventeen eighteen nineteen".split())}
_TENS = {
    word: 10 * at
    for at, word in enumerate(["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2)
}
_NATIVE = {
    word: value for value, word in enumerate(["한", "두", "세", "네", "다섯", "여섯", "일곱", "여덟", "아홉", "열"], 1)
}
_NUMBER_WORD = re.compile(
    rf"\b(?:(?P<tens>{'|'.join(_TENS)})(?:[- ](?P<units>{'|'.join(list(_SMALL)[1:10])}))?"
    rf"|(?!one of)(?!(?<=no )one|(?<=the )one|(?<=this )one|(?<=that )one)(?P<small>{'|'.join(_SMALL)}))"
    r"(?P<hundred> hundred)?\b"
    rf"|(?<![가-힣])(?P<ten>열(?=[가-힣]))?(?P<native>{'|'.join(_NATIVE)})"
    r" (?=[개명권번시달살대곳잔장]|마리|가지)",
    re.IGNORECASE,
)
_CONTRACTION = re.compile(r"\b(?:can ?not|ca ?n't|wo ?n't)\b| ?n't\b", re.IGNORECASE)
_PIECE = re.compile(rf"[가-힣]+|[{UNSPACED}]+|{LETTER}+|[,;:()、]")
_ENGLISH_ENDING = re.compile(r"(?<=...)(?:ations?|ings?|ions?|ers?|ed|ly|es|(?<!s)s|e)\Z")
_KOREAN_NOUN_VERB = re.compile(r"(..+?)(?:[하합했해한할되됩됐돼된될]|입니|이에|이었|였).*")
_KOREAN_PREDICATE = re.compile(r".+(?:니다|[어아여해세]요|[는았었렸]다|지만|으며|으면)|.[다고지며]")
_NEGATES_NEXT = frozenset(
    ["not", "no", "never", "none", "neither", "nor", "without", "nobody", "nothing", "nowhere", "안", "못"]
)
_NEGATES_PREVIOUS = re.compile("않|없|아[니닙닌님닐]|못[하합했해한할]|불가|금지")
_UNSPACED_NEGATION = re.compile("ません|ない|なかっ|[不没沒未无無]")
_CLAUSE_ENDS = frozenset([*",;:()、", "but", "and", "although", "though", "while", "because", "which", "however"])
_SCOPE = 3


class Term(Struct, frozen=True):
    written: str
    key: str
    # A "loose" term says something, but has too many forms for a difference to prove anything.
    kind: Literal["word", "number", "loose", "function", "negation"]
    # What a number measures, if that is known.
    unit: str = ""

    @property
    def is_content(self) -> bool:
        return self.kind in ("word", "number", "loose")


def with_digits(text: str) -> str:
    """Number words as digits: twenty-one, 여섯 개."""

    def digits(match: re.Match[str]) -> str:
        if match["native"]:
            return str(_NATIVE[match["native"]] + 10 * bool(match["ten"]))
        tens, units = (match["tens"] or "").casefold(), (match["units"] or match["small"] or "").casefold()
        return str((_TENS.get(tens, 0) + _SMALL.get(units, 0)) * (100 if match["hundred"] else 1))

    return _NUMBER_WORD.sub(digits, text)


def terms_of(sentence: str) -> list[Term]:
    text = _CONTRACTION.sub(" not", sentence)
    terms, start = [], 0
    for number in numbers_in(text):
        terms += _words(text[start : number.start])
        unit = unit_of(text, number.start, number.end)
        terms.append(Term(text[number.start : number.end], f"{number.value.normalize():f}", "number", unit))
        start = number.end
    return terms + _words(text[start:])


def clauses(terms: list[Term]) -> list[list[Term]]:
    """The content terms of each clause."""
    found: list[list[Term]] = [[]]
    for term in terms:
        if term.is_content:
            found[-1].append(term)
        if term.key in _CLAUSE_ENDS or (term.written.endswith(("고", "며", "지만")) and len(term.written) > 1):
            found.append([])
    return [clause for clause in found if clause]


def negated(terms: list[Term]) -> list[set[int]]:
    """For each negation, the positions of the terms that it covers."""
    scopes = []
    for at, term in enumerate(terms):
        if term.kind == "negation" and [each.key for each in terms[at + 1 : at + 2]] not in (["only"], ["just"]):
            forward = term.key in _NEGATES_NEXT
            near = range(at + 1, min(at + 12, len(terms))) if forward else range(at - 1, max(at - 12, -1), -1)
            scopes.append(_scope(terms, near))
    return scopes


def _scope(terms: list[Term], near: range) -> set[int]:
    scope: set[int] = set()
    for at in near:
        if len(scope) == _SCOPE or (scope and (terms[at].key in _CLAUSE_ENDS or terms[at].kind == "negation")):
            break
        if terms[at].is_content:
            scope.add(at)
    return scope


def _words(text: str) -> list[Term]:
    return [term for piece in _PIECE.findall(text) for term in _terms_in(piece)]


@lru_cache(maxsize=50_000)
def _terms_in(piece: str) -> tuple[Term, ...]:
    word = piece.casefold()
    if word in _NEGATES_NEXT:
        return (Term(piece, word, "negation"),)
    if word in _FUNCTION or word in _CLAUSE_ENDS:
        return (Term(piece, word, "function"),)
    if "가" <= word[0] <= "힣":
        return _korean(word)
    if re.match(f"[{UNSPACED}]", word):
        return _unspaced(word)
    stem = _english_stem(word)
    return (Term(piece, _synonyms().get(stem, stem), "word"),)


def _english_stem(word: str) -> str:
    stem = _ENGLISH_ENDING.sub("", re.sub("ie[sd]$", "y", word).replace("iz", "is"))
    return re.sub(r"(?<=..)(.)\1\Z", r"\1", stem)


@cache
def _synonyms() -> dict[str, str]:
    return {_english_stem(word): _english_stem(group[0]) for group in GROUPS for word in group}


def _korean(word: str) -> tuple[Term, ...]:
    if negation := _NEGATES_PREVIOUS.search(word):
        before = word[: negation.start()]
        return (*(_korean(before) if before else ()), Term(word, "않", "negation"))
    if word[0] == "있" or re.fullmatch(KOREAN_ENDINGS, word):  # A particle alone follows a number or a Latin word.
        return (Term(word, word[0], "function"),)
    if noun := _KOREAN_NOUN_VERB.fullmatch(word):
        return (Term(word, _without_particles(noun[1]), "loose" if word[len(noun[1])] not in "입이였" else "word"),)
    if _KOREAN_PREDICATE.fullmatch(word) and "입니" not in word:
        # 엽니다, 열어요 and 연다 share only the start of their first syllable.
        return (Term(word, chr(ord(word[0]) - (ord(word[0]) - ord("가")) % 28) + "-", "loose"),)
    stem = _without_particles(word)
    return (Term(word, stem, "word" if len(stem) > 1 else "loose"),)


def _without_particles(word: str) -> str:
    """Until none is left, since 사이 must come out the same as 사이에."""
    while (stem := stems(word)[-1:]) and stem[0] != word:
        word = stem[0]
    return word


def _unspaced(run: str) -> tuple[Term, ...]:
    terms: list[Term] = []
    for at, part in enumerate(re.split(f"({_UNSPACED_NEGATION.pattern})", run)):
        if at % 2:
            terms.append(Term(part, "not" if len(part) == 1 else "않", "negation"))
        elif part:
            pairs = (part[start : start + 2] for start in range(max(1, len(part) - 1)))
            terms += (Term(pair, pair, "loose") for pair in pairs)
    return tuple(terms)
