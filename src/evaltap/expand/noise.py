"""Changes to a text that leave its meaning alone. Each gives the text back if it finds nothing to change."""

import re
from collections.abc import Callable

from evaltap.expand import hangul
from evaltap.expand.dice import Dice
from evaltap.expand.protection import Protection

# Latin, Greek and Cyrillic. Newer letters are cased differently from one Python version to the next.
_ALPHABETIC = re.compile(r"[A-Za-zÀ-ÖØ-öø-žΆ-ώЁ-џ]+")
# A slip in a shorter word too often makes another word.
_SHORTEST_MISTYPED = 5
_WORDS_PER_TYPO = 12

_ENGLISH_ASIDES = (
    "Sorry, I am typing this on the bus.",
    "It has been a long week here.",
    "My neighbour is repainting the fence again.",
    "I have just come back from lunch.",
    "The office printer is acting up, by the way.",
    "Thanks in advance.",
)
_KOREAN_ASIDES = (
    "지금 버스 안이라 급하게 적어요.",
    "이번 주는 유난히 길었네요.",
    "옆집은 또 울타리를 칠하고 있어요.",
    "방금 점심을 먹고 왔어요.",
    "그나저나 사무실 프린터가 말썽이네요.",
    "미리 감사드립니다.",
)


def change_case(text: str, protection: Protection, dice: Dice) -> str:
    styles: list[Callable[[str], str]] = [str.lower, str.upper, str.capitalize]
    style = dice.pick(styles)
    # Capitals mean something in "US", "iPhone" and "plan B".
    words = [word for word in protection.free_words(text) if _is_plain(word[0][1:] or word[0])]
    return _replace(text, {word.span(): style(word[0]) for word in words})


def add_typos(text: str, protection: Protection, dice: Dice) -> str:
    words = [word for word in protection.free_words(text) if _can_mistype(word[0])]
    chosen = [dice.pick(words) for _ in range(0, len(words), _WORDS_PER_TYPO)]
    return _replace(text, {word.span(): _mistype(word[0], dice) for word in chosen})


def add_distractor(text: str, protection: Protection, dice: Dice, distractors: list[str]) -> str:
    usable = [each for each in distractors or _asides_for(text) if not protection.clashes_with(each)]
    if not usable:
        return text
    distractor = dice.pick(usable)
    # After an unfinished sentence or a list, it would read as part of it.
    if text.endswith((".", "?", "!", "。", "？", "！")) and dice.pick((True, False)):
        return f"{text} {distractor}"
    return f"{distractor} {text}"


def _asides_for(text: str) -> tuple[str, ...]:
    if any(map(hangul.is_syllable, text)):
        return _KOREAN_ASIDES
    return _ENGLISH_ASIDES if all(letter.isascii() for letter in text if letter.isalpha()) else ()


def _can_mistype(word: str) -> bool:
    if hangul.is_syllable(word[0]):
        return any(map(hangul.slips, word[1:]))
    # A word with a capital may be a name, and a mistyped name may be someone else's.
    return len(word) >= _SHORTEST_MISTYPED and _is_plain(word)


def _is_plain(letters: str) -> bool:
    return _ALPHABETIC.fullmatch(letters) is not None and letters.islower()


def _mistype(word: str, dice: Dice) -> str:
    """The first letter or syllable stays, since readers know a word by it."""
    if hangul.is_syllable(word[0]):
        at, slip = dice.pick([(at, slip) for at in range(1, len(word)) for slip in hangul.slips(word[at])])
        return word[:at] + slip + word[at + 1 :]
    at = dice.pick(range(1, len(word) - 2))
    first, second = word[at], word[at + 1]
    dropped, doubled, swapped = second, first + first + second, second + first
    return word[:at] + dice.pick((dropped, doubled, swapped)) + word[at + 2 :]


def _replace(text: str, changes: dict[tuple[int, int], str]) -> str:
    pieces, done = [], 0
    for (start, end), new in sorted(changes.items()):
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]
