"""A normalised answer as the statements that it makes, each with the sources that it cites."""

import re
from collections.abc import Iterator

from msgspec import Struct

from evaltap.text.abstentions import abstains_in
from evaltap.text.segments import sentences
from evaltap.text.terms import terms_of

_NOUN = r"(?:sources?|context|documents?|docs?|passages?|texts?|references?|citations?|information)"
_KOREAN_NOUN = "(?:문서|자료|출처|근거|문맥)"
_MARKER = re.compile(
    rf"[\[【]\^?(?P<listed>[^\[\]【】\n]{{1,200}})[\]】](?P<link>\([^()\s]{{1,500}}\))?"
    rf"|\((?:{_NOUN}|{_KOREAN_NOUN})(?:: ?| (?=\d))(?P<named>[^()\[\n]{{1,200}})\)",
    re.IGNORECASE,
)
_PREFIX = re.compile(rf"\A(?:{_NOUN}|{_KOREAN_NOUN})(?:: ?| #?|(?=\d))|†.*", re.IGNORECASE)
_NUMBERED = re.compile(r" ?\[(\d+)\]")
# Words about where a fact is from, which are no part of the fact.
_ATTRIBUTION = re.compile(
    rf"""\b(?:according\ to|based\ on|as\ (?:stated|mentioned|shown)\ in|see|refer\ to|from|in)
        (?: (?:\ the)?(?:\ provided|\ given)?\ {_NOUN}(?:\ provided|\ given)?(?:\ \d{{1,2}}\b)?(?=\ ?[,.:\[]|\Z)
          | (?=\ \[\d) ),?
    | \Ai\ (?:found|can\ confirm)(?:\ that)?\b
    | \A(?:the\ )?(?:provided\ )?{_NOUN}(?:\ \d{{1,2}})?\ (?:says?|states?|mentions?)(?:\ that)?\b
    | \A(?:they|it)\ only\ (?:says?|states?|mentions?)(?:\ that)?\b
    | \A\W*(?:(?:the\ )?answer\ is\b|(?:answer|{_NOUN}|{_KOREAN_NOUN}|답변?)\**:|{_NOUN}(?=\ ?\[\d))
    | (?:제공된\ )?(?:{_KOREAN_NOUN}|(?<=\]))(?:에\ (?:따르면|의하면),?|[을를]?\ (?:참고|참조)(?:하세요|하십시오)?)""",
    re.VERBOSE | re.IGNORECASE,
)
_COURTESY = re.compile(
    r"""\W*(?:yes|yeah|no|not\ really|sure|certainly|of\ course|ok(?:ay)?|hello|hi
    | (?:i'm\ |i\ am\ )?sorry | unfortunately | thanks?(?:\ you)? | would\ you\ like\ [a-z\ ]{1,60}(?=\?)
    | (?:good|great)\ question | (?:i\ )?hope\ (?:this|that)\ helps
    | (?:please\ )?let\ me\ know\ if\ you\ (?:have|need)(?:\ (?:any|anything|else|more|other|further|questions|help))+
    | is\ there\ anything\ else(?:\ i\ can\ help(?:\ you)?\ with)? | here(?:'s|\ is)\ (?:what\ i\ found|the\ answer)
    | 네|예|아니요|안녕하세요|죄송합니다|죄송하지만|감사합니다
    | 도움이\ 되[셨었](?:길|기를|으면)\ (?:바랍니다|좋겠습니다|합니다)
    | (?:(?:더|또|다른|추가로?|추가적인)\ ){0,2}(?:궁금하?[한신]|질문|문의)(?:\ ?(?:점|것|사항))?[이가]?\ 있으시?면
      (?:\ 언제든지?|\ 편하게)?\ (?:말씀|질문|문의|알려|물어)[해봐]?\ ?주세요
    | (?:if\ you\ have\ (?:(?:any|more|other|further)\ ){0,2}questions,\ )?(?:please\ )?feel\ free\ to\ ask
    )\ ?(?:[,.!?:]+\s*|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
# What follows "I don't know" may be a guess.
_TURN = re.compile(
    r"[;—]| - |,? (?:but|however|though|although|so|and (?=it|the|i\b))\b,?"
    r"|,(?= (?:it|the|there|which|maybe|probably|perhaps)\b)|(?<=not sure|n't know),"
    r"|(?<=지만)[, ]|(?<=으나)[, ]|(?<=는데)[, ]|(?<=が)、|但是?",
    re.IGNORECASE,
)


class Statement(Struct):
    text: str
    # What its markers hold, as written.
    cites: list[str]


class Reading(Struct):
    claims: list[Statement]
    # Of the whole answer, with those that follow no claim.
    cites: list[str]
    abstains: bool = False
    # It says that it does not know no later than in the sentence of its first claim.
    opens_abstaining: bool = False


def read_answer(text: str) -> Reading:
    markers: list[list[str]] = []

    def number(marker: re.Match[str]) -> str:
        listed = (marker["listed"] or marker["named"]).strip()
        if marker["link"] and not listed.isdecimal():
            markers.append([marker["link"][1:-1]])
            return f"{listed} [{len(markers) - 1}]"
        markers.append(_cited(listed))
        return f"[{len(markers) - 1}]"

    reading = Reading([], [])
    for sentence in sentences(_MARKER.sub(number, text)):
        cites = [cited for at in _NUMBERED.findall(sentence) for cited in markers[int(at)]]
        reading.cites += cites
        parts, is_first = list(_parts(sentence)), not reading.claims
        if not parts and reading.claims and not reading.claims[-1].cites:
            reading.claims[-1].cites = cites
        for part in parts:
            if abstains_in(part):
                reading.abstains = True
                reading.opens_abstaining |= is_first
            else:
                reading.claims.append(Statement(part, cites))
    return reading


def without_source_word(cited: str) -> str:
    """`Source 2` as `2`."""
    return _PREFIX.sub("", cited)


def _cited(listed: str) -> list[str]:
    if span := re.fullmatch(r"(\d{1,2}) ?[-–] ?(\d{1,2})", listed):
        return [str(each) for each in range(int(span[1]), int(span[2]) + 1)] or [listed]
    return [each.strip() for each in re.split("[,;]", listed) if each.strip()]


def _parts(sentence: str) -> Iterator[str]:
    for part in _TURN.split(sentence) if abstains_in(sentence) else [sentence]:
        start, part = 0, part.strip()
        while courtesy := _COURTESY.match(part, start):
            start = courtesy.end()
        part = part[start:]
        bare = _NUMBERED.sub("", part if abstains_in(part) else _ATTRIBUTION.sub("", part)).strip(" ,")
        # "It does." says no more than "Yes."
        if any(term.kind != "function" for term in terms_of(bare)):
            yield bare
