"""One spelling for text that reads the same, and short quotations for reasons."""

import re
import unicodedata
from functools import cache
from typing import Any

from evaltap.core.jsondata import valid_text
from evaltap.text.templates import as_json


@cache
def _same_characters() -> dict[int, str]:
    # NFKC as a whole would also turn 10² into 102.
    wide = (*range(0xFF01, 0xFFEF), *range(0x2000, 0x200B), 0x3000, 0x00A0, 0x202F)
    table = {code: unicodedata.normalize("NFKC", chr(code)) for code in wide}
    for characters, plain in (("‘’", "'"), ("“”", '"'), ("−‐‑", "-"), ("\u200b\u2060\ufeff\u00ad", "")):
        table.update(dict.fromkeys(map(ord, characters), plain))
    return table


@cache
def _odd_character() -> re.Pattern[str]:
    return re.compile(f"[{''.join(map(chr, _same_characters()))}]")


def composed(text: str) -> str:
    if unicodedata.is_normalized("NFC", text):
        return text
    # Python sorts a run of combining marks in quadratic time, so one that no language has is cut.
    return "".join(unicodedata.normalize("NFC", piece) for piece in re.split(r"([^\w\x00-\x7f]{64})", text))


def normalise(text: str, ignore_case: bool = False) -> str:
    """Composed, with plain forms of full-width characters, quotes and spaces, and nothing invisible."""
    if not text.isascii():
        # Searching is several times quicker than translating, and most text has none.
        text = composed(text.translate(_same_characters()) if _odd_character().search(text) else text)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    return text.casefold() if ignore_case else text


def clip(text: str, limit: int = 60) -> str:
    """The start of the text, on one line and with no double quotes."""
    start = valid_text(text[:limit]).replace("\n", "\\n").replace('"', "'")
    return start + "…" if len(text) > limit else start


def quote(value: Any, limit: int = 60) -> str:
    """A value in double quotes, which mark the part of a reason that differs from case to case."""
    return f'"{clip(value if isinstance(value, str) else as_json(value), limit)}"'
