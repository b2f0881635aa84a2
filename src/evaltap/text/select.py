"""Paths into JSON data."""

import re
from functools import lru_cache
from typing import Any

from evaltap.core.errors import InputError
from evaltap.text.normalise import composed

_QUOTED_OR_DOTTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(\.\.?)([^\W\d][\w-]*)"""


class JsonPath:
    """A JSONPath, whose leading `$.` may be left out."""

    def __init__(self, source: str) -> None:
        import jsonpath

        self.source = source
        rooted = source if source.startswith("$") else f"${source}" if source.startswith(("[", ".")) else f"$.{source}"
        try:
            self._query = jsonpath.compile(re.sub(_QUOTED_OR_DOTTED, _bracketed, composed(rooted)))
        except jsonpath.JSONPathError as error:
            fix = "Write it like `items[0].title`, `items[*].rank` or `['a key']`."
            raise InputError(f"`{source}` is not a path: {error.message}.", fix) from None
        # It names one place, so it selects a value and not a list of them.
        self.singular = isinstance(self._query, jsonpath.JSONPath) and self._query.singular_query()

    def find(self, data: Any) -> list[Any]:
        # The library would parse text as JSON.
        if isinstance(data, str):
            return [data] if self.source == "$" else []
        return self._query.findall(data)


@lru_cache(maxsize=256)
def json_path(source: str) -> JsonPath:
    return JsonPath(source)


def _bracketed(match: re.Match[str]) -> str:
    """`.주문` as `['주문']`, which every version of the library reads."""
    if not match[2]:
        return match[0]
    return f"{'..' if match[1] == '..' else ''}['{match[2]}']"
