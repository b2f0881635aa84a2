"""API keys, and how they are kept out of everything that we store or print."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from evaltap.core.jsondata import content_hash, shared_prefix, to_json

_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|_TOKEN|SECRET|SECRET_KEY|PASSWORD)$", re.IGNORECASE)
_SECRET_FIELD = re.compile(r"(key|token|secret|password|auth|authorization|cookie|sig|signature)$", re.IGNORECASE)
_MARKER = re.compile(rb"\[redacted:([0-9a-f]{8})\]")
# Clipped text may end in the middle of a key. This much of one is masked too.
_TELLING_PREFIX = 16
# A mask that ended inside an escape or a UTF-8 sequence would leave broken JSON.
_CHARACTER = rb"[^\\\x80-\xff]|\\u....|\\[^u]|[\xc0-\xdf].|[\xe0-\xef]..|[\xf0-\xf7]..."


class Secrets:
    """The keys seen so far. A mask names its key by hash, so whoever holds the key can undo it."""

    def __init__(self) -> None:
        self._by_tag: dict[bytes, bytes] = {}
        self._offered: set[str] = set()

    def add(self, value: str) -> None:
        if value in self._offered:
            return
        value = value.strip()
        # Stand-ins such as "ollama" or "placeholder" are ordinary words, and digits alone may be any number.
        if len(value) >= 8 and not re.fullmatch(r"[a-z_]{,11}|[\d.]+", value):
            forms = {to_json(value)[1:-1], quote(value, safe="").encode()}
            tagged = self._by_tag | {content_hash(form, 8).encode(): form for form in forms}
            # Replaced whole, since other threads may be masking. Longest first, since one may begin another.
            self._by_tag = dict(sorted(tagged.items(), key=lambda item: -len(item[1])))
        self._offered.add(value)

    def add_environment(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if _SECRET_VARIABLE.search(name) and value.isprintable() and not value.startswith(("/", "~", ".")):
                self.add(value)

    def add_request(self, url: str, headers: Mapping[str, str]) -> None:
        fields = [(name, value.rpartition(" ")[2]) for name, value in headers.items()]
        if "?" in url or "@" in url:
            parts = urlsplit(url)
            fields += [*parse_qsl(parts.query), ("password", unquote(parts.password or parts.username or ""))]
        for name, value in fields:
            if _SECRET_FIELD.search(name) and not name.lower().endswith("idempotency-key"):
                self.add(value)

    def mask(self, data: bytes) -> bytes:
        for tag, secret in self._by_tag.items():
            if secret[:_TELLING_PREFIX] in data:
                data = data.replace(secret, b"[redacted:%s]" % tag)
        for secret in self._by_tag.values():
            while (start := data.find(secret[:_TELLING_PREFIX])) >= 0:
                length = shared_prefix(secret, data[start : start + len(secret)])
                whole = re.findall(rb"\A(?:%s)*" % _CHARACTER, secret[:length])[0]
                data = data.replace(whole, b"[redacted:part]")
        return data

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def unmask(self, data: bytes) -> bytes:
        """For replay and scoring, which must see what the app saw."""
        if b"[redacted:" not in data:
            return data
        return _MARKER.sub(lambda marker: self._by_tag.get(marker[1], marker[0]), data)
