"""Numbers in normalised text: 30,000, 30k, 3만, 삼만 명 and 三万 are all one number."""

import re
from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct

_SMALL_UNITS: dict[str, int] = {
    unit: 10**power for power, units in enumerate(("십十", "백百", "천千"), 1) for unit in units
}
_LARGE_UNITS: dict[str, int] = {
    unit: 10_000**power for power, units in enumerate(("만万萬", "억億亿", "조兆"), 1) for unit in units
}
_NUMERALS = {
    numeral: value
    for value, numerals in enumerate(("일一", "이二两兩", "삼三", "사四", "오五", "육六", "칠七", "팔八", "구九"), 1)
    for numeral in numerals
}
_POWERS = {"hundred": 2, "k": 3, "thousand": 3, "m": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "trillion": 12}

_DIGITS = r"(?:\d{1,3}(?:,\d{3})++(?!\d)|\d++)(?:\.\d++)?"
# 만큼, 만점, 조각 and 조건 are words of their own.
_UNITS = r"(?:[십백천十百千]?(?:[만万萬억億亿兆](?![큼점족])|조(?![각건항]))|[십백천十百千])"
# A small m is metres or minutes, unless it counts people.
_SUFFIX = (
    r"(?:[kKMB]|bn|m(?= (?:followers|subscribers|views|users))| (?i:hundred|thousand|[mb]illion|trillion))(?![A-Za-z])"
)
# After a number, these words subtract.
_SIGN_WORD = r"(?<!\d)(?<!\d\ )(?:\b(?i:minus|negative)\ |영하|마이너스|マイナス|氷点下|零下|(?<![正胜勝])[负負])\ ?"
_NUMBER = re.compile(
    rf"""(?=[-.\dmMnN영마マ氷零负負십백천만억{"".join(_NUMERALS)}])  # Spares most places the rest.
    (?P<sign>(?:(?<![A-Za-z\d%)\-가-힣])-|{_SIGN_WORD})[$€£₩¥]?)?
    (?: (?!(?<=\b제)\d++조)  # 제3조 is an article.
        (?P<units>{_DIGITS}(?:{_UNITS}|\ [만억](?=[\ 원명개회]|\Z))|\b만(?=\ ?\d천))
      | (?P<digits>{_DIGITS}|(?<![\w.])\.\d++)
        (?:(?P<exponent>[eE][+-]?\d\d?)(?!\w)|(?P<suffix>(?-x:{_SUFFIX})))?
      | (?P<spelled>(?<![가-힣])(?:[일이삼사오육칠팔구]?(?:[만억]\ (?=[이삼사오육칠팔구]?[백천])|[십백천만억])){{1,8}}
                    [일이삼사오육칠팔구]?
                    (?=\ ?[원명개회](?![^\W이을은의에입도만]))
          | [一二两兩三四五六七八九][十百千万萬億亿][一二两兩三四五六七八九十百千万萬億亿零]{{0,16}}) )""",
    re.VERBOSE,
)
# The rest of 1억 2천만 or 3만 5000, but not the 5 of "3만 5위".
_FURTHER = re.compile(rf" ?{_DIGITS}{_UNITS}|(?:\d++| (?:\d,\d{{3}}|\d{{3,4}}))(?![\d%]|[.,]\d)")
_PIECE = re.compile(rf"{_DIGITS}|\S")


class Number(Struct, frozen=True):
    value: Decimal
    start: int
    end: int
    # The worth of its last digit, if it may have been rounded: 100,000 for 1.2M. Else 0.
    step: Decimal


def numbers_in(text: str) -> Iterator[Number]:
    end = 0
    while match := _NUMBER.search(text, end):
        end = match.end()
        if match["digits"]:
            scale = Decimal(10) ** _POWERS.get((match["suffix"] or "").strip().lower(), 0)
            written = Decimal(match["digits"].replace(",", "")[:400] + (match["exponent"] or ""))
            value = written if scale == 1 else written * scale
            step = _last_place(written) * scale if match["suffix"] or "." in match["digits"] else Decimal(0)
        else:
            start = match.end("sign") if match["sign"] else match.start()
            value, step = _with_units(text[start:end])
            while match["units"] and not text[end - 1].isdecimal() and (more := _FURTHER.match(text, end)):
                if end - start > 60 or not _continues(text[start:end], more[0]):
                    break
                end = more.end()
                value, step = _with_units(text[start:end])
        yield Number(value.copy_negate() if match["sign"] else value, match.start(), end, step)


def _continues(head: str, tail: str) -> bool:
    """Whether the tail fills the places below the head's last unit, as 2천만 does after 1억 and 5백만 after 2천."""
    if head[-1] in _SMALL_UNITS:
        return _with_units(tail.rstrip("".join(_LARGE_UNITS)))[0] < _SMALL_UNITS[head[-1]]
    return _with_units(tail)[0] < _LARGE_UNITS[head[-1]]


def _with_units(spelling: str) -> tuple[Decimal, Decimal]:
    """The value, and the worth of its last digit."""
    total = group = digits = step = Decimal(0)
    for piece in _PIECE.findall(spelling.replace("零", "")):
        if piece in _SMALL_UNITS:
            group, digits = group + (digits or 1) * _SMALL_UNITS[piece], Decimal(0)
            step = (step or 1) * Decimal(_SMALL_UNITS[piece])
        elif piece in _LARGE_UNITS:
            total += (group + digits if step else 1) * _LARGE_UNITS[piece]
            group = digits = Decimal(0)
            step = (step or 1) * Decimal(_LARGE_UNITS[piece])
        else:
            digits = Decimal(_NUMERALS.get(piece) or piece.replace(",", "")[:400])
            step = _last_place(digits)
    return total + group + digits, step


def _last_place(number: Decimal) -> Decimal:
    return Decimal(10) ** int(number.as_tuple().exponent)
