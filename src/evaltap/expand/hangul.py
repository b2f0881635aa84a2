"""Korean syllables: slips of the finger, and particles that agree with the word before them."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial

_INITIALS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ"
_VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ"
_FINALS = " ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ"

# Vowels that sound alike or are neighbours on the two-set keyboard, and consonants typed without Shift.
_VOWEL_SLIPS = dict(zip("ㅐㅔㅒㅖㅙㅚㅞㅏㅓㅗㅜㅡㅣㅕㅛㅢ", "ㅔㅐㅐㅔㅚㅙㅙㅓㅏㅓㅡㅜㅏㅑㅕㅣ", strict=True))
_SHIFT_SLIPS = dict(zip("ㄲㄸㅃㅆㅉ", "ㄱㄷㅂㅅㅈ", strict=True))

# Each particle after a consonant, and after a vowel.
_PARTICLES = [
    ("을", "를"),
    ("은", "는"),
    ("이", "가"),
    ("아", "야"),
    *((f"과{tail}", f"와{tail}") for tail in ("", "는", "도", "의", "만")),
    *((f"으로{tail}", f"로{tail}") for tail in ("", "는", "도", "의", "만", "서", "써", "부터")),
    *(
        (f"이{tail}", tail)
        for tail in ("랑", "나", "며", "든", "든지", "란", "라", "라고", "라는", "라도", "라면", "야")
    ),
    *((f"이었{tail}", f"였{tail}") for tail in ("다", "고", "는데", "어", "어요", "나요", "습니다")),
    ("이에요", "예요"),
]
# A bare 야 is read as the copula (뭐야), the later pair, rather than as a call.
_PAIR_OF = {form: pair for pair in _PARTICLES for form in pair}
_NEXT_WORD = re.compile(r"""(["'”’」』)\]]*)([가-힣]+)""")

# How the end of a number, an initialism or an English word is read aloud.
_READ_WITH_RIEUL = re.compile(r"(?:[178LRl]|le)\Z")
_READ_WITH_CONSONANT = re.compile(r"(?:[036MNmn]|ng|[mn]e|ck|ook|[aiou]p)\Z")


def is_syllable(letter: str) -> bool:
    return "가" <= letter <= "힣"


def slips(syllable: str) -> list[str]:
    """The syllable with one jamo mistyped, in each likely way."""
    initial, vowel, final = _jamo(syllable)
    mistyped = [
        (initial, _VOWEL_SLIPS.get(vowel, vowel), final),
        (_SHIFT_SLIPS.get(initial, initial), vowel, final),
        (initial, vowel, _SHIFT_SLIPS.get(final, " ")),
    ]
    return [_syllable(*jamo) for jamo in mistyped if jamo != (initial, vowel, final)]


def agree(word: str, following: str) -> str:
    """`following`, with its opening particle, if it has one, in the form that `word` takes."""
    return on_syllables(partial(_agree, word), following)


def on_syllables(change: Callable[[str], str], text: str) -> str:
    """Change a text as whole syllables, even if it is written as separate jamo. It keeps its Unicode form."""
    composed = unicodedata.normalize("NFC", text)
    if composed != text and unicodedata.is_normalized("NFD", text):
        return unicodedata.normalize("NFD", change(composed))
    return change(text)


def _agree(word: str, following: str) -> str:
    found = _NEXT_WORD.match(following)
    if found is None or found[2] not in _PAIR_OF:
        return following
    after_consonant, after_vowel = _PAIR_OF[found[2]]
    final = _final_sound(word)
    like_vowel = final == " " or (final == "ㄹ" and after_consonant.startswith("으"))
    return found[1] + (after_vowel if like_vowel else after_consonant) + following[found.end() :]


def _final_sound(word: str) -> str:
    spoken = unicodedata.normalize("NFC", word).rstrip(" .!?\"'”’」』)]")
    if is_syllable(spoken[-1:]):
        return _jamo(spoken[-1])[2]
    if _READ_WITH_RIEUL.search(spoken):
        return "ㄹ"
    return "ㅇ" if _READ_WITH_CONSONANT.search(spoken) else " "


def _jamo(syllable: str) -> tuple[str, str, str]:
    rest, final = divmod(ord(syllable) - ord("가"), len(_FINALS))
    initial, vowel = divmod(rest, len(_VOWELS))
    return _INITIALS[initial], _VOWELS[vowel], _FINALS[final]


def _syllable(initial: str, vowel: str, final: str) -> str:
    opening = _INITIALS.index(initial) * len(_VOWELS) + _VOWELS.index(vowel)
    return chr(ord("가") + opening * len(_FINALS) + _FINALS.index(final))
