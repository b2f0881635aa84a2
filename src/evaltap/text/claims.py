"""The names and numbers that normalised text states, and whether the sources have each."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from evaltap.text.english_words import is_everyday
from evaltap.text.korean_names import could_be_person, person_in, stems
from evaltap.text.numbers import numbers_in
from evaltap.text.segments import LIST_ITEM
from evaltap.text.sources import LETTER, Sources

# What is stated, and whether the sources have it.
Claim = tuple[str, bool]

_POSITION = re.compile(
    r"""\[\d{1,2}(?:,\ ?\d{1,2})*\] | ^\|\ *\d{1,2}\ *(?=\|)
    | (?:\#|\b(?:top|rank|no\.|option|step|pick|choice|recommendation|influencer|candidate)|상위|순위|추천|第)
      [:*\ ]{0,4}(?:10|\d)(?![\d%A-Za-z만천억]|[.,]\d)
    | (?<![\d.,])(?:10|\d)(?:(?:st|nd|rd|th)\b|\ ?(?:순위|위|등|번째|단계|位|番目)|번(?=[.:)]))""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_AFTERNOON = re.compile(r"(?::\d\d)? ?p\.?m\b", re.IGNORECASE)
# A booking code, a handle or an address. 30k, 5pm and 2x are numbers.
_CODE = re.compile(
    r"(?<![A-Za-z\d_@.])(?:[A-Za-z\d_.]*+@[A-Za-z\d_]+(?:\.[A-Za-z\d_]+)*"
    r"|(?=[A-Za-z\d_]{4})(?=\d*+[A-Za-z_]++\d|\d[A-Z]{4})[A-Za-z\d_]+)"
)
_CAPITALISED = rf"[A-ZÀ-ÖØ-ÞА-Я]{LETTER}*+(?:-{LETTER}+){{0,3}}"
_RUN = re.compile(rf"(?<!{LETTER})(?<!{LETTER}['-]){_CAPITALISED}(?: {_CAPITALISED}){{0,7}}")
_SENTENCE_START = re.compile(r"""(?:\A|[\n.!?:|]|\s[-–—])[\s*_#>"'(•-]*\Z""")
_SAID_OF_A_NAME = re.compile(r"\**(?:'s| has| is| was| \(|[가-힣])")
_KOREAN_PAIR = re.compile(
    r"(?<![가-힣])([가-힣]{3})(?=(?:, ?|[와과] |,? (?:및|그리고|또는) )"
    r"([가-힣]{3})(?:[을를와과]|입니다)?(?:[,.\n]|\Z| 추천))"
)
_HEAD = re.compile(r"""[*_"' ]*+([^\n:(,|*"—–]{1,40}?)[*_"']*(?: *[:(,|—–]| - |\*\*| *\Z)""")


def number_claims(text: str, sources: Sources) -> Iterator[Claim]:
    items = list(LIST_ITEM.finditer(text))
    numbered = sum(1 for item in items if item["number"])
    # "Here are 3 people" counts the list that follows.
    introduction = items[0].start() if items else 0
    text = LIST_ITEM.sub(lambda item: item["body"].rjust(len(item[0])), text)
    for pattern in (_POSITION, _CODE):
        text = pattern.sub(lambda match: " " * len(match[0]), text)
    for number in numbers_in(text):
        percent = text[number.end : number.end + 9].lstrip().startswith(("%", "percent", "퍼센트"))
        hour = _AFTERNOON.match(text, number.end) or text.endswith(("오후 ", "午後", "下午"), 0, number.start)
        if hour and sources.has_number(structs.replace(number, value=number.value + 12), False):
            yield text[number.start : number.end], True
        elif percent or number.start >= introduction or number.value != (numbered or len(items)):
            yield text[number.start : number.end], sources.has_number(number, percent)


def name_claims(text: str, sources: Sources) -> Iterator[Claim]:
    for code in _CODE.findall(text):
        yield code, sources.has_name(code)
    text = _CODE.sub("…", text)
    lower_case = sources.lower_case | set(re.findall(r"\b[a-z]+\b", text))
    yield from _capitalised_names(text, sources, lower_case)
    yield from _korean_names(text, sources)
    yield from _korean_companions(text, sources)
    yield from _list_heads(text, sources)


def _capitalised_names(text: str, sources: Sources, lower_case: set[str]) -> Iterator[Claim]:
    for run in _RUN.finditer(text):
        words = run[0].split()
        unusual = [at for at, word in enumerate(words) if not _is_ordinary(word, lower_case)]
        if not unusual:
            continue
        first, last = unusual[0], unusual[-1]
        name = words[first : last + 1]
        starts_sentence = first == 0 and _SENTENCE_START.search(text[max(0, run.start() - 12) : run.start()])
        if sources.has_name(run[0]):
            yield run[0], True
        elif len(name) == 1 and last + 1 < len(words) and sources.is_first_name(name[0]):
            whole = " ".join(words[first : first + 2])  # The surname may be an everyday word.
            yield whole, sources.has_name(whole)
        elif starts_sentence and len(words) == 1 and not _SAID_OF_A_NAME.match(text, run.end()):
            continue  # Any word has a capital here.
        elif starts_sentence and len(name) > 2 and sources.has_name(" ".join(name[1:])):
            yield " ".join(name[1:]), True
        else:
            yield " ".join(name), sources.has_name(" ".join(name)) or _is_two_names(name, sources)


def _is_ordinary(word: str, lower_case: set[str]) -> bool:
    # Short words in capitals are mostly units and time zones.
    return (
        (len(word) < 4 and word.removesuffix("s").isupper()) or word.lower() in lower_case or is_everyday(word.lower())
    )


def _is_two_names(words: list[str], sources: Sources) -> bool:
    halves = ((words[:cut], words[cut:]) for cut in range(1, len(words)))
    return any(
        all(sources.has_name(" ".join(half)) if len(half) > 1 else sources.is_value(half[0]) for half in pair)
        for pair in halves
    )


def _korean_names(text: str, sources: Sources) -> Iterator[Claim]:
    for word in re.finditer("[가-힣]+", text):
        person = person_in(word[0], text[word.end() : word.end() + 8])
        if sources.has_name(word[0]):
            if person:
                yield person, True
        elif name := person or next(filter(sources.resembles_person, reversed(stems(word[0]))), None):
            yield name, False


def _korean_companions(text: str, sources: Sources) -> Iterator[Claim]:
    """A word of a name's form, listed beside a person from the sources: 김민지, 탁미로."""
    for pair in _KOREAN_PAIR.finditer(text):
        for known, other in (pair.groups(), pair.groups()[::-1]):
            is_bare = other[-1] not in "을를은는이가의"
            if is_bare and _has_name_form(other) and could_be_person(known) and _is_known_name(known, sources):
                yield other, sources.has_name(other)


def _list_heads(text: str, sources: Sources) -> Iterator[Claim]:
    """Where one item of a list starts with a name from the sources, the others start with names too."""
    lists = defaultdict(list)
    for item in LIST_ITEM.finditer(text):
        if (start := _HEAD.match(item["body"])) and start[1].count(" ") < 4 and any(map(str.isalpha, start[1])):
            lists[item["indent"], bool(item["number"])].append(start[1].strip())
    for (_, numbered), heads in lists.items():
        if any(_is_known_name(head, sources) for head in heads):
            for head in heads:
                # Bullets also hold a person's details: "Followers: 30k".
                if (numbered or _has_name_form(head)) and not any(sources.has_name(part) for part in _parts(head)):
                    yield head, False


def _is_known_name(head: str, sources: Sources) -> bool:
    if head.isascii() and all(is_everyday(word) for word in head.lower().split()):
        return False
    return sources.has_name(head) and (sources.is_value(head) or person_in(head) is not None or _has_name_form(head))


def _has_name_form(head: str) -> bool:
    if could_be_person(head):
        return person_in(head + "님") is not None and head[-1] not in "도율률자성력점수명층가품"
    return " " in head and _RUN.fullmatch(head) is not None and not all(map(is_everyday, head.lower().split()))


def _parts(head: str) -> list[str]:
    """The head, and what is left of it without a title or a verb before or after the name."""
    words = head.split()
    korean = [word for word in words if person_in(word)]
    return [head, *korean, *(" ".join(words[at : at + 2]) for at in range(len(words) - 1) if head.isascii())]
