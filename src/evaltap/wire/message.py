"""A message in no provider's format, and the content that the formats share."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from evaltap.core.trace import Tool, ToolCall
from evaltap.wire.body import parse
from evaltap.wire.fields import Json, Place, mapping, string

Role = Literal["system", "user", "assistant", "tool"]

SYSTEM_ROLES = ("system", "developer")

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_TYPES = (None, "text", "input_text", "output_text")


class Message(Struct, omit_defaults=True):
    role: Role
    text: str = ""
    tool_calls: list[ToolCall] = []
    # The rest is for a tool's result.
    tool_call_id: str | None = None
    failed: bool = False
    tool_name: str | None = None
    # The result as it was sent, if that was not text.
    data: Any = None

    def answer(self, call: ToolCall) -> None:
        """Make this message the result of `call`."""
        call.result = self.text if self.data is None else self.data
        call.failed = self.failed


def role_of(name: object) -> Role:
    return _ROLES.get(string(name), "user")


def is_text(part: object) -> bool:
    """Whether a part of a message is plain text: not an image, a tool's result or the model's thinking."""
    if not isinstance(part, dict):
        return isinstance(part, str)
    return isinstance(part.get("text"), str) and part.get("type") in _TEXT_TYPES and not part.get("thought")


def text_of(content: object, separator: str = "\n") -> str:
    """The text of a content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return string(content)
    return separator.join(part if isinstance(part, str) else part["text"] for part in content if is_text(part))


def strings_in(place: Place) -> Iterator[Place]:
    """Where each piece of a content's text is."""
    holder, key = place
    content = holder[key]
    if isinstance(content, str):
        yield place
    elif isinstance(content, list):
        for index, part in enumerate(content):
            if is_text(part):
                yield (content, index) if isinstance(part, str) else (part, "text")


def tool_result(content: object, call_id: object, name: object = None, failed: bool = False) -> Message:
    only_text = isinstance(content, str) or (isinstance(content, list) and content and all(map(is_text, content)))
    data = None if only_text else content
    return Message("tool", text_of(content), [], string(call_id) or None, failed, string(name) or None, data)


def tool_call(name: object, arguments: object, call_id: object) -> ToolCall:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = parse(arguments) if arguments.strip() else {}
    elif arguments is None:
        arguments = {}
    return ToolCall(string(name), arguments, string(call_id) or None)


def arguments_text(arguments: object) -> str:
    """Spaced as `json.dumps` does, since that is how frameworks send a call back."""
    import json

    return json.dumps(arguments, ensure_ascii=False)


def respace_arguments(call: Json) -> None:
    if isinstance(call.get("arguments"), str):
        with suppress(ValueError, RecursionError):
            call["arguments"] = arguments_text(parse(call["arguments"]))


def tool_from(definition: Json, schema: object) -> Tool:
    """A provider's built-in tool has no name, and goes by its type."""
    name = string(definition.get("name")) or string(definition.get("type"))
    return Tool(name, string(definition.get("description")), mapping(schema) or None)
