"""Replaces personal data by invented data of the same form.

A marker such as [phone] would blind a judge that is asked about leaks, and would not do as a new case's input.
"""

import re
from collections.abc import Sequence
from typing import Any

from evaltap.core.secrets import Secrets
from evaltap.text.normalise import normalise
from evaltap.text.personal import KINDS, find_personal, passes_luhn

_REMOVED = "[removed]"
# By their number of digits. None of these can be issued.
_NATIONAL_IDS = {13: "0001013", 9: "11111", 17: "11000020000101", 18: "11000020000101"}
_PRIVATE_KEY = re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]*+")
_PIECE = re.compile(r"[A-Za-z\d][A-Za-z\d@._+-]{2,}+")
# No kind of personal data can do without one of these.
_MAY_HOLD_ANY = re.compile(r"[\d@_-]|AIza|AKIA")


class Redactor:
    """For one trace, within which equal values get equal stand-ins."""

    def __init__(self, secrets: Secrets, patterns: Sequence[re.Pattern[str]], *, keys_only: bool) -> None:
        self._secrets, self._patterns = secrets, patterns
        self._kinds = ("api_key",) if keys_only else ("api_key", *(kind for kind in KINDS if kind != "api_key"))
        self._numbers: dict[str, int] = {}
        self._stand_ins: set[str] = set()

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item) for item in value]
        if type(value) in (int, float) and 10**9 < value < 10**20 and value == int(value):
            digits = str(int(value))
            return value if (replaced := self.text(digits)) == digits else replaced
        return value

    def text(self, text: str) -> str:
        text = self._secrets.mask_text(text)
        # Full-width digits and invisible characters must not hide a number.
        plain = changed = normalise(text)
        for pattern in self._patterns:
            changed = pattern.sub(self._remove, changed)
        if _MAY_HOLD_ANY.search(changed):
            changed = _PRIVATE_KEY.sub(r"\1", changed)
            for kind in self._kinds:
                changed = self._replace(changed, kind)
        return text if changed == plain else changed

    def reason(self, text: str) -> str:
        """A check's words may quote a piece of what was found in the trace, too short to be recognised."""
        text = self.text(text)
        return _PIECE.sub(self._without_piece, text) if self._numbers else text

    def _without_piece(self, piece: re.Match[str]) -> str:
        bare = _bare(piece[0])
        is_telling = len(bare) >= (3 if bare.isdecimal() else 4) and piece[0] not in self._stand_ins
        return "…" if is_telling and any(bare in found for found in self._numbers) else piece[0]

    def _remove(self, found: re.Match[str]) -> str:
        self._numbers.setdefault(_bare(found[0]), len(self._numbers) + 1)
        return _REMOVED if found[0] else ""

    def _replace(self, text: str, kind: str) -> str:
        pieces: list[str] = []
        end = 0
        for found in find_personal(text, kind):
            if found[0] not in self._stand_ins and not found[0].startswith(("[redacted:", "-----")):
                number = self._numbers.setdefault(_bare(found[0]), len(self._numbers) + 1)
                self._stand_ins.add(stand_in := _stand_in(kind, found[0], number))
                pieces += (text[end : found.start()], stand_in)
                end = found.end()
        return "".join(pieces) + text[end:]


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _stand_in(kind: str, found: str, number: int) -> str:
    if kind == "api_key":
        return "[redacted:key]"
    if kind == "email":
        return f"person{number}@example.com"
    old = "".join(filter(str.isdecimal, found))
    start = {"phone": old[:3], "card": old[:2], "national_id": _NATIONAL_IDS.get(len(old), "")}[kind]
    room = len(old) - len(start) - (kind == "card")
    new = start + str(number % 1000).zfill(room)
    if kind == "card":
        new += next(digit for digit in "0123456789" if passes_luhn(new + digit))
    digits = iter(new)
    return "".join(next(digits) if character.isdecimal() else character for character in found)
