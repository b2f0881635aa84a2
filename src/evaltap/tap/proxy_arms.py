"""Which variant a call of live traffic gets. The calls of one conversation get the same."""

import re
from collections import OrderedDict
from collections.abc import Callable
from random import random
from typing import Any

from msgspec import Struct

from evaltap.core.jsondata import content_hash
from evaltap.core.trace import Reply
from evaltap.core.variant import Variant
from evaltap.wire import Format, Message
from evaltap.wire.fields import mapping, string

_REMEMBERED = 60_000
# A response's id is within this many bytes of its start.
ID_REACH = 2_000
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
        if conversation := string(mapping(given := request.get("conversation")).get("id", given)):
            return drawn(("canary", conversation), self._share)
        messages = format.messages(request)
        opening = _opening(messages)
        if replies := [message for message in messages if message.role == "assistant"]:
            # By the first reply too, since many conversations begin with the same words. The app may have edited it.
            start = _start(opening, replies[0])
            keys: list[object] = [("later", start), start, opening] if len(replies) > 1 else [start, opening]
            known = next((self._by_opening[key] for key in keys if key in self._by_opening), None)
            return self._remember(("later", start), random() < self._share if known is None else known)
        # Drawn afresh for each conversation. By its text, a common question would always fall on one side.
        return self._remember(opening, random() < self._share)

    def follow_reply(
        self, format: Format, request: dict[str, Any], reply: Callable[[], Reply], is_canary: bool
    ) -> None:
        """Only a conversation's first reply is read."""
        messages = format.messages(request)
        if not any(message.role == "assistant" for message in messages):
            self._remember(_start(_opening(messages), reply()), is_canary)

    def follow_id(self, reply: bytes | bytearray, is_canary: bool) -> None:
        """The Responses API may go on from a reply's id alone."""
        if found := _RESPONSE_ID.search(reply, 0, ID_REACH):
            self._remember(found[1].decode(), is_canary)

    def _remember(self, key: object, is_canary: bool) -> bool:
        self._by_opening[key] = is_canary
        self._by_opening.move_to_end(key)
        if len(self._by_opening) > _REMEMBERED:
            self._by_opening.popitem(last=False)
        return is_canary


def _opening(messages: list[Message]) -> int:
    return hash(next((message.text for message in messages if message.role == "user"), ""))


def _start(opening: int, first: Message | Reply) -> int:
    return hash((opening, first.text.strip(), *(call.id for call in first.tool_calls)))
