"""A run's model replies as a JSON Lines file that is fit to commit."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash, to_json
from evaltap.core.run import ModelIdentity, Run
from evaltap.datasets import read_text
from evaltap.store import RecordedReply, ReplyKey, Store
from evaltap.store.parts import renamed

FORMAT_VERSION = 1


class Header(Struct, tag="evaltap-recording"):
    version: int
    suite: str = ""
    models: list[ModelIdentity] = []


class _Part(Struct, tag="part"):
    hash: str
    parent: str | None
    value: Any


class _Call(Struct, tag="call"):
    key: ReplyKey
    reply: RecordedReply


def recording_lines(store: Store, runs: list[Run]) -> Iterator[bytes]:
    """In a fixed order, with each message written once, and with no headers or keys."""
    models = {content_hash(model): model for run in runs for model in run.models}
    yield to_json(Header(FORMAT_VERSION, ", ".join(dict.fromkeys(run.suite for run in runs)), list(models.values())))
    parts_written: set[str] = set()
    calls_written: set[ReplyKey] = set()
    for run in runs:
        # A run that was scored again has its judges' replies, and the app's are with the first.
        for key, reply in chain.from_iterable(map(store.replies.of_source, filter(None, (run.id, run.traces_from)))):
            if key.repeat < run.repeats and key not in calls_written:
                calls_written.add(key)
                for name, parent, body in store.replies.parts.used_by(reply.request, parts_written):
                    yield to_json(_Part(name, parent, msgspec.Raw(body)))
                reply.seconds = round(reply.seconds, 3)
                yield to_json(_Call(key, reply))


def load_recording(store: Store, path: Path) -> tuple[str, Header]:
    """Put a file's replies in the store. Returns the source that they are found under."""
    text = read_text(path)
    source = f"file:{content_hash(text)}"
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    header = _read_header(path, lines[0][1] if lines else "")
    decode = msgspec.json.Decoder(_Part | _Call).decode
    # Parts are hashed again. An edited one would otherwise stand in for the original in every later run.
    names: dict[str, str] = {}
    calls = []
    for number, line in lines[1:]:
        try:
            if isinstance(entry := decode(line), _Part):
                names[entry.hash] = store.replies.parts.add(entry.parent and names[entry.parent], to_json(entry.value))
            else:
                entry.reply.request = renamed(entry.reply.request, names)
                calls.append(entry)
        except (msgspec.DecodeError, RecursionError, KeyError) as error:
            problem = "a line that this one refers to is missing" if isinstance(error, KeyError) else error
            fix = "Export it again with `evaltap export RUN --format recording`."
            raise InputError(f"This recording is damaged: {problem}.", fix, place=f"{path}:{number}") from None
    for call in calls:
        store.replies.add(source, call.key, call.reply)
    store.commit()
    return source, header


def _read_header(path: Path, line: str) -> Header:
    try:
        header = msgspec.json.decode(line, type=Header)
    except msgspec.DecodeError:
        fix = "Make one with `evaltap export RUN --format recording`."
        raise InputError("This is not a recording.", fix, place=f"{path}:1") from None
    if header.version > FORMAT_VERSION:
        raise InputError("This recording is from a newer evaltap.", "Upgrade evaltap.", place=f"{path}:1")
    return header
