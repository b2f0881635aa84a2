"""Which script and language normalised text is in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

# Each language or script that can be asked for, and the scripts that it is written in, as Unicode names them.
SCRIPTS = {
    "ko": {"hangul"},
    "ja": {"kana", "han"},
    "zh": {"han"},
    **{language: {"latin"} for language in ("en", "es", "fr", "de", "pt", "it")},
    **{script: {script} for script in ("latin", "cyrillic", "greek", "arabic", "hebrew", "thai", "devanagari")},
}
_ALIASES = {"cjk": "han", "ideographic": "han", "hiragana": "kana", "katakana": "kana", "katakana-hiragana": "kana"}
_COMMON_WORDS = {
    "en": "the and is are of to in it you that this with for was have has not on be i we a an at by from can my no as",
    "es": "el la los las es son de y en que un una por para con no se del su está muy lo al como hola gracias a",
    "fr": "le la les est sont de des et en que un une pour avec pas je vous il du ce dans sur au bonjour merci a on",
    "de": "der die das ist sind und von zu ein eine nicht mit für ich sie es auf den dem im auch danke in was an",
    "pt": "o a os as é são de do da e em que um uma para com não se no na por você obrigado olá",
    "it": "il lo la gli le è sono di e che un una per con non si del della in ciao grazie a i",
    "nl": "de het een is zijn en van niet met voor ik je dat op te in",
    "id": "yang dan di ini itu adalah untuk dengan tidak dari saya anda",
    "vi": "là và của có không một tôi bạn được những",
    "tr": "bir ve bu için ile değil çok olarak",
    "pl": "jest nie się na że w z i to",
}
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,200}`|https?://\S+|(?<![\w.])[\w.]*+@[\w.]+", re.DOTALL)
_GLOSS = re.compile(r"\([^()\n]{1,30}\)")


def language_problem(text: str, language: str, min_share: float, quotable: str) -> tuple[str, str] | None:
    """What is wrong and an example, if the text is not in the language. Words of `quotable` may be in any script."""
    own, prose = SCRIPTS[language], _GLOSS.sub(" ", _NOT_PROSE.sub(" ", text))
    weights: dict[str, float] = {}
    for script, word in _runs(prose):
        weights[script] = weights.get(script, 0) + _weight(script, word, own)
    if not weights:
        return "has no words", text
    share = sum(weights.get(script, 0) for script in own) / sum(weights.values())
    if share < min_share:
        return f"is only {share:.0%} {' and '.join(sorted(own))} script", text
    strays = dict.fromkeys(run for run in _runs(prose) if run[0] not in own and run[0] != "latin")
    for script, word in strays:
        if word not in quotable and not (script == "greek" and len(word) == 1):
            return f"has {script} script", word
    if language == "ja" and "kana" not in weights and weights.get("han", 0) > 3:
        return "has no kana, so it reads as Chinese", text
    if language in _COMMON_WORDS:
        counts = Counter(word.lower() for _, word in _runs(prose))
        hits = {code: sum(counts[word] for word in common.split()) for code, common in _COMMON_WORDS.items()}
        if max(hits.values()) > hits[language]:
            return f"reads as `{max(hits, key=lambda code: hits[code])}`", text
    return None


def _weight(script: str, word: str, own: set[str]) -> float:
    """About how many words a run is worth. Names in Latin letters are at home in any language."""
    if script in ("han", "kana"):
        return len(word) / 2
    return 0.2 if script == "latin" and script not in own and not word.islower() else 1


def _runs(text: str) -> Iterator[tuple[str, str]]:
    return ((script, "".join(letters)) for script, letters in groupby(text, _script) if script)


@lru_cache(maxsize=16_384)
def _script(character: str) -> str:
    if unicodedata.category(character) not in ("Lu", "Ll", "Lo", "Mc", "Mn") and character not in "ー々":
        return ""
    first = unicodedata.name(character, "").partition(" ")[0].lower()
    symbols = ("variation", "combining", "micro", "masculine", "feminine", "information", "script", "mathematical")
    return "" if first in symbols else _ALIASES.get(first, first)
