"""Bytes to JSON documents: one, a line each, or server-sent events."""

from collections.abc import Iterator
from typing import Any

import msgspec

from evaltap.core.errors import AppError
from evaltap.core.jsondata import as_data, json_text
from evaltap.wire.fields import Json, mapping, string

UNFINISHED = "the stream ended before its final event"
GAVE_UP = "the server ended the reply with an error"
# Stands for OpenAI's `data: [DONE]`. Compare with `is`.
DONE: Json = {}

_MAX_MESSAGE = 500
_decode = msgspec.json.Decoder().decode


class BadReply(Exception):
    """The reply is an error, or cannot be read. Becomes `Reply.error`."""


def parse(data: bytes | str) -> Any:
    """JSON as leniently as the SDKs read it. Raises ValueError."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        import json

    # Servers do send half an emoji and -Infinity. msgspec refuses both; the app's client does not.
    try:
        return as_data(json.loads(data))
    except (AppError, RecursionError) as error:
        raise ValueError(error) from error


def is_json(body: bytes) -> bool:
    """Tells a JSON body from server-sent events."""
    return body.startswith((b"{", b"["))


def document(data: bytes, otherwise: str | None = None) -> Json:
    """One JSON object that reports no error."""
    try:
        value = parse(data)
    except ValueError:
        raise BadReply(otherwise) if otherwise else unreadable(data) from None
    if not isinstance(value, dict):
        raise unreadable(data)
    return checked(value)


def checked(value: Json) -> Json:
    if value.get("error") or "error" in (value.get("type"), value.get("object")):
        raise BadReply(clip(error_message(value) or json_text(value)))
    return value


def events(body: bytes) -> Iterator[Json]:
    """The data of each server-sent event. The last may lack its blank line."""
    data: list[bytes] = []
    is_stream = False
    for line in body.splitlines():
        if line.startswith(b"data:"):
            is_stream = True
            data.append(line[5:])
        elif line.startswith(b"error:"):  # llama.cpp's own field
            raise BadReply(explain(line[6:]))
        elif data and not line:
            yield from _event(data)
            data = []
    if data:
        yield from _event(data, UNFINISHED)
    elif not is_stream:
        raise unreadable(body)
    elif line and not line.startswith(b":"):
        # Gemini ends a failed stream with a bare JSON error.
        if is_json(rest := body[body.rfind(b"\n{") + 1 :]):
            document(rest, UNFINISHED)
        raise BadReply(UNFINISHED)


def _event(lines: list[bytes], otherwise: str | None = None) -> Iterator[Json]:
    if data := b"\n".join(lines).strip():
        yield DONE if data == b"[DONE]" else document(data, otherwise)
    elif otherwise:
        raise BadReply(otherwise)


def unreadable(body: bytes) -> BadReply:
    return BadReply(f"the body is not a model's reply: {explain(body)}" if body.strip() else "the reply has no body")


def explain(body: bytes) -> str:
    """The provider's own error message, or else the start of the body."""
    try:
        message = error_message(parse(body))
    except ValueError:
        message = ""
    return clip(message or body[: 8 * _MAX_MESSAGE].decode(errors="replace"))


def error_message(value: object) -> str:
    outer = mapping(value[0] if isinstance(value, list) and value else value)
    error = outer.get("error")
    candidates = (error, mapping(error).get("message"), outer.get("message"), outer.get("detail"))
    return next(filter(None, map(string, candidates)), "")


def clip(message: str) -> str:
    """One line, cut between words: half of an echoed key would escape redaction."""
    line = " ".join(message.split())
    if len(line) <= _MAX_MESSAGE:
        return line
    start = line[:_MAX_MESSAGE]
    return (start.rpartition(" ")[0] or start) + "…"
