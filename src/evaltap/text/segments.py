"""Normalised text cut into words, sentences, list items and tokens."""

import re
from collections import Counter

from evaltap.text.search import UNSPACED

_UNSPACED = re.compile(f"([{UNSPACED}])")
_BULLET = r"(?:[-*+–][ \t]++|[•·・●○▪◦‣][ \t]*+)"
_NUMBERING = r"(?:\(?\d{1,3}[.)](?!\d)|\d{1,3}、|[①-⑳])[ \t]*+"
LIST_ITEM = re.compile(
    rf"^(?P<indent>[ \t]*+)(?:#++ )?(?:(?:\*\*)?(?P<number>{_NUMBERING})|{_BULLET})(?P<body>[^\n]*)", re.MULTILINE
)
_CLOSERS = r"""["')\]」』*]*+"""
_SENTENCE_END = re.compile(
    rf"""(?=[.!?。\n습입합됩어에예해세네아])  # Spares most places the five tries.
    (?: (?<![.!?])[.!?]++{_CLOSERS}(?:\ ?\[\d+\])*+(?=\s|\Z)
    | (?<=[가-힣{UNSPACED}])[.!?]++(?=[가-힣{UNSPACED}])
    | 。++{_CLOSERS}(?!(?<=[」』])[とっ])
    | (?:[습입합됩]니다|[어에예해세네아]요)(?=\ [가-힣\d])
    | \n(?![a-z]) )""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Jr|Sr|vs|Fig|approx|e\.g|i\.e)|\b[A-Z]\.[A-Z]|\d{4}\. \d\d?)\Z")
# After these a full stop ends a sentence only if a capital follows.
_MAYBE_ABBREVIATION = re.compile(r"(?:\b(?:etc|Inc|Ltd|Co|No|[a-z]\.[a-z])|\b\d{4}|\.\.)\Z")
_INITIAL = re.compile(r"(?:\A|\b[A-Z][a-z]*\.? )[A-Z]\Z")
_TOKEN = re.compile(
    rf"(?P<unspaced>[가-힣{UNSPACED}]+)|(?:(?<!\S)-)?\d+(?:[.,]\d+)*" rf"|[^\s\d!-@\[-`{{-~가-힣{UNSPACED}。、「」…—–]+"
)


def words(text: str) -> list[str]:
    """What white space separates, less bare punctuation. Each Chinese or Japanese character is a word."""
    spaced = text if text.isascii() else " ".join(_UNSPACED.split(text))
    return [word for word in spaced.split() if word[0].isalnum() or _says_something(word)]


def sentences(text: str) -> list[str]:
    text = LIST_ITEM.sub(r" \g<body>", text)
    found, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        before, after = text[max(start, end.start() - 20) : end.start()], text[end.end() : end.end() + 2].strip()[:1]
        if end[0] == "." and (_ABBREVIATION.search(before) or _INITIAL.search(before)):
            continue
        if (after.islower() or after.isdecimal()) and (end[0][-1] in '")' or end[0].startswith("..")):
            continue
        if end[0] == "." and (after.islower() or after.isdecimal()) and _MAYBE_ABBREVIATION.search(before):
            continue
        found.append(text[start : end.end()])
        start = end.end()
    return [sentence.strip() for sentence in (*found, text[start:]) if _says_something(sentence)]


def bullets(text: str, numbered: bool) -> list[str]:
    """The items of the outermost list."""
    items = [
        item
        for item in LIST_ITEM.finditer(text.expandtabs(4))
        if (numbered or not item["number"]) and item["body"].strip("-* ")
    ]
    outermost = min((len(item["indent"]) for item in items), default=0) + 1  # One space more is no deeper level.
    return [item["body"] for item in items if len(item["indent"]) <= outermost]


def overlap(text: str, reference: str) -> float:
    """The F1 score of shared tokens: words, or pairs of characters in Korean, Japanese and Chinese."""
    ours, theirs = _tokens(text), _tokens(reference)
    size = ours.total() + theirs.total()
    return 2 * (ours & theirs).total() / size if size else float(text == reference)


def _tokens(text: str) -> Counter[str]:
    tokens: Counter[str] = Counter()
    for token in _TOKEN.finditer(text):
        run = token[0]
        tokens.update((run[at : at + 2] for at in range(max(1, len(run) - 1))) if token["unspaced"] else (run,))
    return tokens


def _says_something(text: str) -> bool:
    return any(map(str.isalnum, text))
