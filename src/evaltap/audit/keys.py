"""Finds the keys that a suite's files hold, and keeps them out of a bundle."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from evaltap.core.secrets import Secrets
from evaltap.text.personal import personal_data

_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z\d+/=\s]|\\n)*+")
_ASSIGNED = re.compile(r"""(?<![\w-])([\w-]{1,60}+)["']?(?:: ?str)?[ \t]*+[:=][ \t]*+["']([^"'\n]{8,500})["']""")
# Also a flag, a header, a line of a shell, or the default of a variable. Matches may overlap.
_NAMED = re.compile(
    r"""(?<![\w-])(?=(--?[\w-]{1,60}+(?= )|[\w-]{1,60}+(?=["']?[ \t]{0,9}[:=]|["'],))["']?[ \t:=,]{1,20}+["']?"""
    r"(?:(?:Bearer|Basic|Token) )?([\w+/=~.-]{8,500}))"
)
# Bare `key` and `token` also name columns and code, which have no digit or are plain identifiers.
_KEY_LIKE = re.compile(r"(?![a-z]+\d{0,3}(?:[_.][a-z]*\d{0,3})+$).*\d")
_URL = re.compile(r"""://[^\s"'<>\\]++""")


def note_urls(text: str, secrets: Secrets) -> None:
    for url in set(_URL.findall(text)):
        with suppress(ValueError):  # Not a URL.
            secrets.add_request(f"http{url}", {})


def note_file(text: str, secrets: Secrets, *, is_python: bool) -> None:
    note_urls(text, secrets)
    for variable, value in _ASSIGNED.findall(text) if is_python else ():
        secrets.add_environment({variable: value})
    for name, value in _NAMED.findall(text):
        if _KEY_LIKE.match(value):
            secrets.add_request("", {name: value})


def note_settings(settings: Any, secrets: Secrets) -> None:
    for name, value in _settings(settings):
        with suppress(ValueError):  # Not a URL.
            secrets.add_request(value if "://" in value else "", {} if "${" in value else {name: value})


def without_keys(pieces: Iterable[bytes], secrets: Secrets) -> Iterator[bytes]:
    """Masks the keys that are known, and whatever has the form of a vendor's key."""
    for piece in pieces:
        piece = _PRIVATE_KEY.sub(b"[redacted:key]", secrets.mask(piece))
        for key in set(personal_data(piece.decode(errors="replace"), "api_key")):
            piece = piece if key.startswith("[redacted:") else piece.replace(key.encode(), b"[redacted:key]")
        yield piece


def _settings(data: Any, name: str = "", is_secret: bool = False) -> Iterator[tuple[str, str]]:
    """Each text with the key that it is under. A header may be named anything, so all but plain ones count as keys."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _settings(
                value, str(key), name == "headers" and not str(key).lower().startswith(("content", "accept"))
            )
    elif isinstance(data, list):
        for before, item in zip([name, *data], data, strict=False):
            yield from _settings(item, before if isinstance(before, str) and before.startswith("-") else name)
    elif isinstance(data, str):
        option, equals, value = data.partition("=")
        yield (
            ("key", data)
            if is_secret
            else (option, value)
            if equals and re.fullmatch(r"[\w-]+", option)
            else (name, data)
        )
