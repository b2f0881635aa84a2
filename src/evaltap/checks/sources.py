"""The context that an answer should rest on, as a list of sources."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evaltap.checks.locations import Location
from evaltap.checks.reading import Unmet
from evaltap.core.check import Context
from evaltap.text.jsontext import data_or_text
from evaltap.text.normalise import normalise
from evaltap.text.templates import as_text

_CONTEXT_KEYS = (
    *("context", "contexts", "retrieved_contexts", "retrieval_context", "source_documents"),
    *("passages", "documents", "docs", "chunks", "sources"),
)
_LIST_KEYS = (*_CONTEXT_KEYS, "results", "hits", "matches", "items")
_ID_KEYS = ("id", "doc_id", "document_id", "chunk_id", "source_id", "_id", "source", "url")
_TEXT_KEYS = ("text", "page_content", "content", "passage", "body", "snippet")
_PASSAGE_KEYS = ("page_content", "passage", "doc_id", "chunk_id")
_LABEL = re.compile(r"^[ \t]*+\[([^\[\]\s][^\[\]\n]{0,79})\]:?(?!\()", re.MULTILINE)


class Source(NamedTuple):
    # Its own id or, if it has none, its position from 1.
    id: str
    # Normalised, and never blank.
    text: str


def find_sources(context: Context, where: Location | None = None) -> list[Source]:
    """By default, those under a usual key of the inputs, the output or the metadata, or else the tools' results."""
    values = where.find(context) if where else _usual(context)
    passages = [passage for value in values for passage in _passages(value)]
    sources = (Source(own or str(at), normalise(text).strip()) for at, (own, text) in enumerate(passages, 1))
    return list(dict.fromkeys(source for source in sources if source.text))


def require_sources(context: Context, where: Location | None = None) -> list[Source]:
    """At least one source. With none, the check fails, even if it is negated."""
    if sources := find_sources(context, where):
        return sources
    if where:
        raise Unmet(f"there is no context at `{where.source}`, so nothing supports the answer")
    raise Unmet("no context was found, so nothing supports the answer; `context` can say where it is")


def id_of(item: Any) -> str | None:
    """A document's id, as text: 7, 7.0 and "7" are one id, and "007" is another."""
    if isinstance(item, dict):
        holders = [item, item["metadata"]] if isinstance(item.get("metadata"), dict) else [item]
        own = (holder.get(key) for key in _ID_KEYS for holder in holders)
        item = next((value for value in own if value is not None), None)
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    if isinstance(item, bool) or not isinstance(item, str | int | float):
        return None
    return normalise(str(item)).strip() or None


def listed_in(value: Any) -> Any:
    """The list that a search result wraps, as in {"results": [...], "took": 3}. Any other value as it is."""
    if not isinstance(value, dict):
        return value
    return next((value[key] for key in _LIST_KEYS if isinstance(value.get(key), list)), value)


def holds_documents(result: Any) -> bool:
    """Whether a tool's result is a retriever's by its keys, and not any list of records."""
    value = data_or_text(result)
    if isinstance(value, dict) and any(isinstance(value.get(key), list) for key in _CONTEXT_KEYS):
        return True
    items = listed_in(value)
    return isinstance(items, list) and any(isinstance(item, dict) and item.keys() & _PASSAGE_KEYS for item in items)


def _usual(context: Context) -> list[Any]:
    for holder in (context.case.inputs, context.trace.output, context.case.metadata):
        by_name = {key.lower(): value for key, value in holder.items()} if isinstance(holder, dict) else {}
        for key in _CONTEXT_KEYS:
            if key in by_name:
                return [data_or_text(by_name[key])]
    return Location("tools").find(context)


def _passages(value: Any) -> Iterator[tuple[str | None, str]]:
    value = listed_in(value)
    if isinstance(value, list):
        for item in value:
            yield from _passages(item)
    elif isinstance(value, dict):
        yield from _documents(value)
    elif value is not None:
        yield from labelled(as_text(value))


def _documents(record: dict[str, Any]) -> Iterator[tuple[str | None, str]]:
    own, text = id_of(record), next((record[key] for key in _TEXT_KEYS if isinstance(record.get(key), str)), None)
    if text is not None:
        yield own, f"{record['title']}\n{text}" if text.strip() and isinstance(record.get("title"), str) else text
    elif own is None and all(isinstance(each, str) and " " in each for each in record.values()):
        yield from ((id_of(key), each) for key, each in record.items())
    else:
        yield own, "; ".join(f"{key}: {as_text(each)}" for key, each in record.items() if key not in _ID_KEYS)


def labelled(text: str) -> Iterator[tuple[str | None, str]]:
    """Passages that each start a line with a label such as [1]. What comes before the first is instructions."""
    pieces = _LABEL.split(text)
    if len(pieces) == 1:
        yield None, text
    yield from zip(map(id_of, pieces[1::2]), pieces[2::2], strict=True)
