"""Traces from JSON Lines."""

import gzip
import os
import zlib
from collections.abc import Iterator
from hashlib import blake2b
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from evaltap import wire
from evaltap.core.answer import transcript_in
from evaltap.core.errors import AppError, InputError
from evaltap.core.jsondata import as_data, content_hash
from evaltap.core.limits import MAX_BODY_BYTES, MEBIBYTE
from evaltap.core.trace import Trace
from evaltap.datasets.names import folded_name
from evaltap.monitor.inputs import InputNames
from evaltap.monitor.observed import Observed, Origin, canary_name
from evaltap.text.templates import as_text
from evaltap.wire.body import parse
from evaltap.wire.message import tool_call
from evaltap.wire.openai_chat import read_message

_BOM = b"\xef\xbb\xbf"
_CHUNK_LINES, _CHUNK_BYTES = 200, 8 * MEBIBYTE
_LOGS_REMEMBERED, _BOOKMARKS_A_LOG = 200, 5
_TAIL_BYTES = 4096
_UNKNOWN = ("nan", "inf", "n/a", "na", "-")
_FIELD_NAMES = {"outputs": "output", "timestamp": "time", "trace_id": "id"}


class _ToolCall(Struct):
    name: str
    arguments: Any = None
    result: Any = None
    failed: bool = False


class _Line(Struct):
    id: str | int | None = None
    time: str | float | None = None
    inputs: Any = None
    input: Any = None
    output: Any = None
    error: Any = None
    messages: list[dict[str, Any]] | None = None
    tool_calls: list[_ToolCall] | None = None
    seconds: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    tokens: Annotated[int, Meta(ge=0, le=10**12)] | None = None
    model: str | None = None
    canary: bool | str | None = None
    metadata: dict[str, Any] | None = None


class Bookmark(Struct):
    """How far a log has been counted."""

    offset: int = 0
    line: int = 0
    # A hash of every line so far. It names a line that has no id, alike in a copy of the log.
    chain: str = ""
    # The size and hash of the bytes just before, which show whether the file is still the one that was read.
    last: tuple[int, str] = (0, "")


# By the hash of a log's first line, which outlasts renaming and compression. Copies of it may differ in length.
Bookmarks = dict[str, list[Bookmark]]


class Chunk(Struct):
    log: str
    bookmark: Bookmark
    # That of the chunk before, in this reading.
    earlier: Bookmark | None
    traces: list[Observed] = []
    problems: list[str] = []
    ends_in_mid_line: bool = False

    def mark(self, bookmarks: Bookmarks) -> None:
        others = [each for each in bookmarks.pop(self.log, []) if each not in (self.earlier, self.bookmark)]
        bookmarks[self.log] = [*others, self.bookmark][-_BOOKMARKS_A_LOG:]
        if len(bookmarks) > _LOGS_REMEMBERED:
            del bookmarks[next(iter(bookmarks))]


class LogReader:
    def __init__(self, path: Path, names: InputNames, bookmarks: Bookmarks) -> None:
        self.path, self._names, self._bookmarks = path, names, bookmarks
        self._file: BufferedIOBase | None = self._open()
        self._log, self._at = "", Bookmark()
        self._tail = b""
        self._marked: Bookmark | None = None
        # Lines that an earlier reading had counted.
        self.passed_over = 0

    def close(self) -> None:
        if self._file:
            self._file.close()

    def chunks(self, *, is_growing: bool) -> Iterator[Chunk]:
        """All that is new. A growing log's last line waits for its line break."""
        try:
            yield from self._read(is_growing)
            if is_growing and self._was_replaced():
                yield from self._read(False)
                self.close()
                self._file, self._log, self._at = self._open(), "", Bookmark()
                yield from self._read(is_growing)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"This cannot be read: {error}.", "Name a readable log.", place=str(self.path)) from None

    def _open(self) -> BufferedIOBase:
        try:
            return gzip.open(self.path) if self.path.suffix == ".gz" else self.path.open("rb")
        except OSError as error:
            raise InputError(
                f"This cannot be read: {error.strerror}.", "Check the path.", place=str(self.path)
            ) from None

    def _was_replaced(self) -> bool:
        assert self._file
        try:
            successor = self.path.stat()
        except FileNotFoundError:
            return False  # Its successor has not been made yet.
        # The app goes on writing to the old file until it is told to open the new one.
        return successor.st_size > 0 and not os.path.samestat(successor, os.fstat(self._file.fileno()))

    def _is_at(self, bookmark: Bookmark) -> bool:
        assert self._file
        size, hashed = bookmark.last
        self._file.seek(bookmark.offset - size)
        tail = self._file.read(size)
        if is_same := not size or _hash(tail) == hashed:
            self._tail = tail
        return is_same

    def _read(self, is_growing: bool) -> Iterator[Chunk]:
        assert self._file
        if not self._is_at(self._at):  # It was emptied and begun again.
            self._log, self._at = "", Bookmark()
        if not self._log and not self._find_place(is_growing):
            return
        while True:
            self._file.seek(start := self._at.offset)
            chunk = Chunk(self._log, self._at, self._marked)
            for _ in range(_CHUNK_LINES):
                if self._at.offset - start > _CHUNK_BYTES or not self._read_line(chunk, is_growing):
                    break
            if self._at.offset == start and not chunk.problems:
                return
            self._at.last = (len(self._tail), _hash(self._tail))
            chunk.bookmark = self._marked = structs.replace(self._at)
            yield chunk
            if chunk.ends_in_mid_line:
                return

    def _find_place(self, is_growing: bool) -> bool:
        assert self._file
        self._file.seek(0)
        if not (first := self._file.readline(MEBIBYTE)):
            return False
        if first.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in first[:4]:
            raise InputError("This log is not in UTF-8.", "Write it in UTF-8.", place=str(self.path))
        if is_growing and len(first) < MEBIBYTE and not first.endswith(b"\n"):
            return False  # The log is known by its first line, so that must be whole.
        self._log, self._tail, self._marked = _hash(first.strip()), b"", None
        for known in sorted(self._bookmarks.get(self._log, []), key=lambda each: each.offset):
            if self._is_at(known):
                self._at = structs.replace(known)
        self.passed_over += self._at.line
        return True

    def _read_line(self, chunk: Chunk, is_growing: bool) -> bool:
        assert self._file
        line = self._file.readline(MAX_BODY_BYTES)
        size, is_too_long = len(line), len(line) == MAX_BODY_BYTES
        while is_too_long and not line.endswith(b"\n") and (more := self._file.readline(MEBIBYTE)):
            line, size = more, size + len(more)
        if not line or (is_growing and not line.endswith(b"\n")):
            return False
        at, text = self._at, line.removeprefix(_BOM).strip().rstrip(b"\x1a")
        place = f"{self.path}:{at.line + 1}"
        if is_too_long:
            chunk.problems.append(f"{place}: The line is over the limit of {MAX_BODY_BYTES // MEBIBYTE} MiB.")
        elif text:
            chain = _hash(at.chain.encode() + text)
            try:
                chunk.traces.append(_observed(text, chain, place, self._names))
            except InputError as error:
                chunk.problems.append(str(error.at(place)))
                # The app may be in the middle of writing it, so the next reading begins with it.
                chunk.ends_in_mid_line = not line.endswith(b"\n")
                if chunk.ends_in_mid_line:
                    return False
            at.chain = chain
        at.offset, at.line = at.offset + size, at.line + 1
        self._tail = (line if is_too_long else self._tail + line)[-_TAIL_BYTES:]
        return True


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def _observed(text: bytes, chain: str, place: str, names: InputNames) -> Observed:
    """No message quotes the line, which may hold personal data."""
    try:
        row = as_data(parse(text))
    except (ValueError, AppError):
        raise InputError("This is not valid JSON in UTF-8.", "Write one object a line.") from None
    if not isinstance(row, dict):
        raise InputError("This is not a JSON object.", "Write one object a line.")
    beside = names.among(row)
    fields = {_FIELD_NAMES.get(name := folded_name(key), name): value for key, value in row.items()}
    # A field of ours may share its name with one of the suite's inputs, and then have any type.
    fields = {name: value for name, value in fields.items() if name == "messages" or name not in beside}
    for name in ("seconds", "tokens"):
        # A trace that was not measured still counts.
        if str(fields.get(name)).lower() in _UNKNOWN:
            del fields[name]
    try:
        line = msgspec.convert({name: value for name, value in fields.items() if value != ""}, _Line, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.", "See docs/monitoring.md for the fields.") from None
    trace = _trace_of(line)
    if trace.error is None and trace.output is None and "output" not in fields:
        raise InputError("The line has no `output`, `messages` or `error`.", "Log the app's answer as `output`.")
    given_id = None if line.id is None else str(line.id)
    origin = Origin("log", given_id, place, as_text(line.time) or None, canary_name(line.canary))
    # The whole line, since an app may log a session's id, or begin its numbers again.
    observed = Observed(chain if given_id is None else content_hash(row, 24), origin, {}, trace, line.metadata)
    observed.inputs, observed.tokens = _inputs_of(line, beside, names), line.tokens
    observed.models = [("", line.model)] if line.model else []
    observed.shows_calls = line.tool_calls is not None or bool(line.messages or transcript_in(line.output))
    return observed


def _trace_of(line: _Line) -> Trace:
    trace = Trace(line.output, as_text(line.error) if line.error else None, seconds=line.seconds)
    if line.output is None and line.messages and read_message(line.messages[-1]).role == "assistant":
        trace.output = line.messages
    if line.tool_calls is None:
        trace.tool_calls = wire.read_transcript(line.messages or transcript_in(line.output) or [])
    for given in line.tool_calls or []:
        call = tool_call(given.name, given.arguments, None)
        trace.tool_calls.append(structs.replace(call, result=given.result, failed=given.failed))
    return trace


def _inputs_of(line: _Line, beside: dict[str, Any], names: InputNames) -> dict[str, Any]:
    given = line.input if line.inputs is None else line.inputs
    if isinstance(given, dict):
        return beside | names.spelled(given)
    if given is None and not beside:
        said = [message.text for message in map(read_message, line.messages or []) if message.role == "user"]
        return names.of_text(said[-1]) if said else {}
    return beside if given is None else {names.main: given} | beside
