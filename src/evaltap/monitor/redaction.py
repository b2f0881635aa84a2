"""Replaces personal data by invented data of the same form.

A marker such as [phone] would blind a judge that is asked about leaks, and would not do as a new case's input.
"""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from evaltap.core.secrets import Secrets
from evaltap.text.normalise import normalise
from evaltap.text.personal import KINDS, find_personal, passes_luhn

_REMOVED = "[removed]"
# By their number of digits. None of these can be issued.
_NATIONAL_IDS = {13: "0001013", 9: "11111", 17: "11000020000101", 18: "11000020000101"}
_PRIVATE_KEY = re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]*+")
# The letter of an escape is no part of what follows it.
_PIECE = re.compile(r"(?!(?<=\\)[nrt])[A-Za-z\d][A-Za-z\d@._+-]{2,}+|(?<![가-힣])[가-힣]{2,}+(?=…)")
# As JSON text, a URL or HTML may hold them.
_ESCAPE = re.compile(r"(?<!\\)\\++u([\da-fA-F]{4})|%(?:40|2[0BbDd89])|&#(?:64|x40);")
# These have no form of their own, and are known by the name before them.
_SECRET_NAME = (
    r"(?:api[_ -]?key|secret(?:[_-]?(?:access[_-]?)?key)?|passw(?:or)?d|(?:access|refresh|auth|api)[_-]?token|비밀번호)"
)
_SECRET_FIELD = re.compile(rf"(?:{_SECRET_NAME}|authorization)$", re.IGNORECASE)
_SECRET = re.compile(
    rf"""(?:{_SECRET_NAME}(?:\\{{0,3}}["']?\s{{0,3}}[:=]|[는은]| is)\s{{0,3}}\\{{0,3}}["']?"""
    r"|\bBearer |(?<![\w-])(?=eyJ[\w-]{8,}+\.eyJ))"
    r"((?=[\w!#$%*+./=?@^~-]{0,200}\d)[\w!#$%*+./=?@^~-]{6,}(?<!\.))",
    re.IGNORECASE | re.ASCII,
)
_NAMED_NUMBER = re.compile(
    r"(?:(?<![a-z])(?:(?:tele|cell)?phone|tel|mobile|hp|fax|passport|ssn|account|licen[cs]e|card)"
    r"|전화|연락처|휴대폰|핸드폰|여권|계좌|면허증?|주민(?:등록)?|카드)(?:[ _]?(?:number|no|번호))?(?:[는은이가]| is)?"
    r"""[\\"':=\s#._]{0,8}+(?:[가-힣]{2,5}은행 )?[a-z+(]?"""
    r"(\d(?:[ .)-]{0,2}\d){8,22}+|(?<=[a-z])(?:\d{7,8}+|\d{3}[a-z]\d{4}))(?![\d원])",
    re.IGNORECASE,
)
_NAMED_KEPT, _LEAST_NAMED = 100, 6
_KEY = "[redacted:key]"
_NAME_READ = 40
# No kind of personal data can do without one of these.
_MAY_HOLD_ANY = re.compile(r"[\d@_-]|AIza|AKIA")


class Redactor:
    """For one trace, within which equal values get equal stand-ins."""

    def __init__(self, secrets: Secrets, patterns: Sequence[re.Pattern[str]], *, keys_only: bool) -> None:
        self._secrets, self._patterns = secrets, patterns
        self._keys_only = keys_only
        self._kinds = ("api_key",) if keys_only else ("api_key", *(kind for kind in KINDS if kind != "api_key"))
        self._numbers: dict[str, int] = {}
        self._stand_ins: set[str] = set()
        # What was known by a name, with its stand-in. Elsewhere in the trace it may have none.
        self._named: dict[str, str] = {}

    def whole(self, value: Any) -> Any:
        """Like `data`, and also where a value comes before the place that names it."""
        cleaned = self.data(value)
        return self.data(value) if self._named else cleaned

    def data(self, value: Any, name: str = "") -> Any:
        """`name` is that of the field which holds it."""
        if isinstance(value, str):
            return self._mask(value) if value and _SECRET_FIELD.search(name) else self.text(value, name)
        if isinstance(value, dict):
            return {self.text(key): self.data(item, key[-_NAME_READ:]) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, name) for item in value]
        if type(value) in (int, float) and 10**8 < value < 10**20 and value == int(value):
            digits = str(int(value))
            return value if (replaced := self.text(digits, name)) == digits else replaced
        return value

    def text(self, text: str, name: str = "") -> str:
        text = self._secrets.mask_text(text)
        plain = changed = _plain(text)
        for pattern in self._patterns:
            changed = pattern.sub(self._remove, changed)
        if _MAY_HOLD_ANY.search(changed):
            changed = _PRIVATE_KEY.sub(r"\1", changed)
            for kind in self._kinds:
                changed = self._replace(changed, kind)
            changed = _SECRET.sub(lambda found: found[0].removesuffix(found[1]) + self._mask(found[1]), changed)
            if not self._keys_only:
                label = re.sub(r"\d", "", name) + ": "
                changed = _NAMED_NUMBER.sub(self._replace_named, label + changed).removeprefix(label)
        for named, stand_in in self._named.items():
            changed = changed.replace(named, stand_in)
        return text if changed == plain else changed

    def reason(self, text: str) -> str:
        """A check's words may quote a piece of what was found in the trace, too short to be recognised."""
        text = self.text(text)
        found = " ".join(self._numbers)
        return _PIECE.sub(lambda piece: self._without(piece[0], found), _plain(text)) if found else text

    def _without(self, piece: str, found: str) -> str:
        bare = _bare(piece)
        is_telling = len(bare) >= (3 if bare.isdecimal() else 4 if bare.isascii() else 2)
        return "…" if is_telling and bare not in self._stand_ins and bare in found else piece

    def _number_of(self, found: str) -> int:
        return self._numbers.setdefault(_bare(found), len(self._numbers) + 1)

    def _mask(self, secret: str) -> str:
        self._number_of(secret)
        return self._remember(secret, _KEY)

    def _remember(self, named: str, stand_in: str) -> str:
        if len(named) >= _LEAST_NAMED and len(self._named) < _NAMED_KEPT and named != stand_in:
            self._named[named] = stand_in
        return stand_in

    def _replace_named(self, found: re.Match[str]) -> str:
        if _bare(found[1]) in self._stand_ins:
            return found[0]
        return found[0].removesuffix(found[1]) + self._remember(found[1], self._stand_in_for("named", found[1]))

    def _stand_in_for(self, kind: str, found: str) -> str:
        stand_in = _stand_in(kind, found, self._number_of(found))
        self._stand_ins.add(_bare(stand_in))
        return stand_in

    def _remove(self, found: re.Match[str]) -> str:
        self._number_of(found[0])
        return _REMOVED if found[0] else ""

    def _replace(self, text: str, kind: str) -> str:
        pieces: list[str] = []
        end = 0
        for found in find_personal(text, kind):
            if _bare(found[0]) not in self._stand_ins and not found[0].startswith(("[redacted:", "-----")):
                pieces += (text[end : found.start()], self._stand_in_for(kind, found[0]))
                end = found.end()
        return "".join(pieces) + text[end:]


def _plain(text: str) -> str:
    """Escapes, full-width digits and invisible characters must not hide a number."""
    return normalise(_ESCAPE.sub(_unescaped, text))


def _unescaped(escape: re.Match[str]) -> str:
    if not escape[1]:
        return "@" if escape[0].startswith("&") else unquote(escape[0])
    character = chr(int(escape[1], 16))
    # JSON text must stay JSON.
    must_stay = character < " " or normalise(character) in ('"', "\\") or "\ud800" <= character <= "\udfff"
    return escape[0] if must_stay else character


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _stand_in(kind: str, found: str, number: int) -> str:
    if kind == "api_key":
        return _KEY
    if kind == "email":
        return f"person{number}@example.com"
    old = "".join(filter(str.isdecimal, found))
    start = {"phone": old[:3], "card": old[:2], "national_id": _NATIONAL_IDS.get(len(old), "")}.get(kind, "")
    room = len(old) - len(start) - (kind == "card")
    new = start + str(number % 1000).zfill(room)
    if kind == "card":
        new += next(digit for digit in "0123456789" if passes_luhn(new + digit))
    digits = iter(new)
    return "".join(next(digits) if character.isdecimal() else character for character in found)
