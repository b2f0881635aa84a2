"""Finding a term in normalised text."""

import re

# What may follow a Korean noun within the same word: particles, the copula and titles.
KOREAN_ENDINGS = (
    "(?:님|씨|들)?(?:(?:께서|께|에게서?|한테|에서|으?로서?|부터|까지|처럼|보다|마다|조차|밖에|하고|이?랑|[에와과만])[은는도만의]?"
    "|이?(?:라고|라는|예요|에요|었[가-힣]+|였[가-힣]+|[나다며고죠요는가를도의])|입니다|입니까|인데|[은이을야인])?"
)
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_MYRIAD = "[만억万萬億亿]"
# The 5천 of 1만 5천.
_LOWER_PLACES = r" ?\d{1,4}[천백千百]"
_MULTIPLIER = rf"(?:{_MYRIAD}|[천백千百])(?![큼점족])|(?:[kK]| thousand| [mb]illion)(?![A-Za-z])"


def has_term(text: str, term: str, whole_word: bool = False) -> bool:
    """Whether the term occurs. A number is never found inside a longer one: 8 is not in 128, 8.5, -8 or 8만."""
    if not (whole_word or term[0].isdecimal() or term[-1].isdecimal()):
        return term in text
    start = text.find(term)
    while start >= 0:
        if stands_alone(text, start, start + len(term), whole_word):
            return True
        start = text.find(term, start + 1)
    return False


def stands_alone(text: str, start: int, end: int, whole_word: bool) -> bool:
    """Whether `text[start:end]` is no piece of a longer number, nor of a longer word if `whole_word`."""
    first, last = text[start], text[end - 1]
    before, after = text[max(0, start - 2) : start], text[end : end + 20]
    if first.isdecimal():
        if re.search(r"\d\.?\Z|(?<![\w-])-\Z|(?<!\S)\.\Z", before):
            return False
        if re.fullmatch(r"\d,\d{3}\D?", before + text[start : start + 4]):
            return False
        if re.search(rf"\d{_MYRIAD} ?\Z", text[max(0, start - 3) : start]) and re.match(_LOWER_PLACES, text[start:end]):
            return False
    if last.isdecimal() and re.match(rf"\.?\d|,\d{{3}}(?!\d)|{_MULTIPLIER}", after):
        return False
    if first.isdecimal() and re.match(_MYRIAD, last) and re.match(_LOWER_PLACES, after):
        return False
    if not whole_word:
        return True
    if _joined(before[-1:], first) or re.match(r"'t\b", after):
        return False
    if _is_hangul(last):
        return re.match(f"{KOREAN_ENDINGS}(?![가-힣])", after) is not None
    return not _joined(last, after[:1])


def _joined(left: str, right: str) -> bool:
    """Chinese and Japanese mark no word ends, and a change of script is one: `Busan은`."""
    if not (left.isalnum() and right.isalnum()) or re.search(f"[{UNSPACED}]", left + right):
        return False
    return _is_hangul(left) == _is_hangul(right)


def _is_hangul(character: str) -> bool:
    return "가" <= character <= "힣"
