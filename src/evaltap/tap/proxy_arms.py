"""Which variant a call of live traffic gets. The calls of one conversation get the same."""

import re
from collections import OrderedDict
from random import random
from typing import Any

from msgspec import Struct

from evaltap.core.jsondata import content_hash
from evaltap.core.variant import Variant
from evaltap.wire import Format

_REMEMBERED = 20_000
_RESPONSE_ID = re.compile(rb'"id":\s*"(resp_[\w-]{1,200})"')


class Arm(Struct):
    """A share of the traffic, and what it has had so far."""

    name: str | None = None
    variant: Variant | None = None
    calls: int = 0
    changed: int = 0
    applied: set[str] = set()

    @property
    def problem(self) -> str | None:
        why = self.variant.unapplied(self.applied) if self.variant and self.calls else None
        return why and f"`{self.name}`: {why}"


def drawn(key: object, share: float) -> bool:
    """True for this share of all keys, and the same every time."""
    return int(content_hash(key, 8), 16) < share * 16**8


class CanaryDraw:
    def __init__(self, share: float) -> None:
        self._share = share
        self._by_opening: OrderedDict[object, bool] = OrderedDict()

    def is_canary(self, format: Format, request: dict[str, Any], trace: str | None) -> bool:
        if trace:
            return drawn(("canary", trace), self._share)
        if isinstance(previous := request.get("previous_response_id"), str):
            return self._by_opening.get(previous, False)
        messages = format.messages(request)
        opening = hash(next((message.text for message in messages if message.role == "user"), ""))
        # Drawn afresh for each conversation. By its text, a common question would always fall on one side.
        is_new = not any(message.role in ("assistant", "tool") for message in messages)
        known = None if is_new else self._by_opening.get(opening)
        return self._remember(opening, random() < self._share if known is None else known)

    def follow(self, reply: bytes, is_canary: bool) -> None:
        """The Responses API may go on from a reply's id alone."""
        if found := _RESPONSE_ID.search(reply, 0, 2_000):
            self._remember(found[1].decode(), is_canary)

    def _remember(self, key: object, is_canary: bool) -> bool:
        self._by_opening[key] = is_canary
        self._by_opening.move_to_end(key)
        if len(self._by_opening) > _REMEMBERED:
            self._by_opening.popitem(last=False)
        return is_canary
