"""Reads people's names out of an answer, whether or not they are in the database.

Everyone named counts as recommended, and a doubtful word counts as a name: a mistake here should fail a case.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

PARTICLE = "(?:에게|한테|께서|에서|으로|이랑|이며|이고|입니다|이에요|예요|[은는이가을를와과의도만로에랑])"
_HONORIFIC = "(?: ?(?:님|씨))"
_KOREAN_ENDING = rf"{_HONORIFIC}?{PARTICLE}{{0,2}}(?![가-힣])"
_CAPITALISED = r"[A-ZÀ-Þ][a-zß-ÿ]*(?:['-]?[A-Z][a-zß-ÿ]+|-[a-z]+|(?<=[a-zß-ÿ]))"
_KOREAN_NAME = "(?<![가-힣])[김이박최정강조윤장임한오서신권황안송류홍전고문양손배백허유남노][가-힣]{2}(?<![님씨])"
_AND = r"(?:,? and |, | & |[와과] | 및 |,? 그리고 )"
# Stands for a name that has been read, so that no rule reads it again.
_TAKEN = "\0"

_NUMBERED = re.compile(r"(?:^[ #]*|(?<=[.:] ))\d{1,2}(?:[.)]|위[.:]?) +(.{1,80})", re.M)
_BULLETED = re.compile(r"^[-•] +(.{1,80})", re.M)
_LABEL = re.compile(r"(?:name|influencer|이름|인플루언서) ?: *", re.I)
_HEAD_END = re.compile(rf" [-–—] |[:,(|.]|$| (?:is|has|who|with|on|from)\b|{_HONORIFIC}|(?<=[가-힣]{{2}})[은는] ")
# No particle comes before these marks, so "한별이:" is not 한별.
_KOREAN_TITLE = re.compile(rf"([가-힣]{{2,5}}?){_HONORIFIC}? ?[:(|–—-]")
_FULL_NAME = re.compile(rf"\b{_CAPITALISED}(?: {_CAPITALISED}){{1,3}}")
_IN_PROSE = [
    re.compile(pattern, re.M)
    for pattern in (
        # A handle straight after a name is the same person.
        rf"(?<![\w.])(?<!{_TAKEN} )(?<!{_TAKEN}\()(?<!{_TAKEN} \()(@\w{{2,30}})",
        rf"(?:{_TAKEN}{_AND}|\b(?:recommend|suggest) )({_CAPITALISED})",
        rf"(?<=[a-z,:] )({_CAPITALISED}){_AND}{_TAKEN}",
        rf"\b({_CAPITALISED}) and {_TAKEN}",
        rf"(?<![가-힣])([가-힣]{{2,5}}?){_HONORIFIC}{PARTICLE}{{0,2}}(?![가-힣])",
        rf"{_TAKEN}{_HONORIFIC}?{_AND}({_KOREAN_NAME}){_KOREAN_ENDING}",
        rf"({_KOREAN_NAME})(?:{_AND}{_TAKEN}|[을를도] 추천)",
        rf"(?:^|[.!?] )({_KOREAN_NAME})[은는] ",
    )
]
# Words of headings, labels and sentence openings.
_ORDINARY = """
a additionally also an and audience based best both brand campaign campaigns categories category concept count
description engagement english finally first follower followers for grade he her here his however i in influencer
influencers item korean lastly match name on our overall past platform rate reach reason recommendation
recommendations recommended score second she the their therefore these they third this three top why with
although as because but choose consider if meet next since then try when while
고객 광고주 구독자 날 마음 설명 솜 신뢰도 이름 이유 이들 인플루언서 전문가 전문성 조회수 참여율
추천 카테고리 팔로워 플랫폼
"""


def read_names(answer: str, known: Iterable[str], not_names: Iterable[str]) -> list[str]:
    """Each name as written, in order of appearance. `not_names` holds brands, categories and the like."""
    text = unicodedata.normalize("NFKC", answer).replace("’", "'").replace(_TAKEN, " ")
    text = re.sub(r'[*"“”`\[\]]', "", re.sub(r"^\* ", "- ", text, flags=re.M))
    ordinary = set(re.findall(r"[\w']+", " ".join([_ORDINARY, *not_names]).casefold()))
    found: dict[int, str] = {}

    # Longest first, so that a name inside another is not read as a second person.
    choices = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    known_name = re.compile(rf"(?<![\w-])({choices})(?={_KOREAN_ENDING})(?![a-zß-ÿ0-9_]|-[a-z])", re.I)

    def take(spans: Iterable[tuple[int, int]]) -> None:
        nonlocal text
        letters = list(text)
        for start, end in spans:
            found[start] = text[start:end]
            letters[start:end] = _TAKEN * (end - start)
        text = "".join(letters)

    # Whole runs of capitalised words go before known names: "Mina Seo Park" is not Mina Seo.
    take(_without(ordinary, text, _list_heads(text, known_name)))
    take(_without(ordinary, text, (match.span() for match in _FULL_NAME.finditer(text))))
    take(match.span(1) for match in known_name.finditer(text))
    for rule in _IN_PROSE:
        take(_without(ordinary, text, (match.span(1) for match in rule.finditer(text))))
    return [found[start] for start in sorted(found)]


def _list_heads(text: str, known_name: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """What each list item opens with, however little it looks like a name."""
    # Under numbered items, bullets are details.
    for item in list(_NUMBERED.finditer(text)) or _BULLETED.finditer(text):
        label = _LABEL.match(text, item.start(1))
        start = label.end() if label else item.start(1)
        line = text[start : item.end(1)]
        head = _HEAD_END.split(line, maxsplit=1)[0].rstrip()
        if title := _KOREAN_TITLE.match(line):
            yield start, start + title.end(1)
        elif len(head.split()) <= 3 and not known_name.search(head):
            yield start, start + len(head)


def _without(ordinary: set[str], text: str, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Each span less the ordinary words at its ends, if anything is left."""
    for start, end in spans:
        words = re.finditer(r"[@\w'-]+", text[start:end])
        if kept := [word for word in words if word[0].casefold() not in ordinary]:
            yield start + kept[0].start(), start + kept[-1].end()
