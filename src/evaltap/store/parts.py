"""Requests with their messages stored once, since an agent resends its history on every call.

A list becomes a chain of parts, each naming the one before it. Lists that begin alike share those
parts, and a request holds only the hash of the last.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from evaltap.core.errors import StoreError
from evaltap.core.jsondata import to_json
from evaltap.store.database import Database

# Below this, a value is cheaper to repeat than to refer to.
_SHARED_FROM_BYTES = 400
_CACHED_BYTES = 8 * 1024 * 1024
_ENTRY_BYTES = 200
_LIST, _VALUE = "$list", "$value"
_INSERT = "INSERT OR IGNORE INTO parts VALUES (?, ?, ?)"

# Its parent's name, and its body.
_Part = tuple[str | None, bytes]
# A list's JSON with a comma for its closing bracket, its length, and its last part's name.
_Chain = tuple[bytes, int, str | None]


class Parts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._read: dict[str, _Part] = {}
        # What this process has added, and so does not write again. Queued rows may still rely on the older ones.
        self._added: dict[str, _Part] = {}
        self._added_earlier: dict[str, _Part] = {}
        self._read_bytes = self._added_bytes = 0
        self._sweeps: int | None = None

    def pack(self, request: dict[str, Any], earlier: dict[str, _Chain] | None = None) -> dict[str, Any]:
        """Requests that are packed in a row may share one `earlier`, which spares them the history that they repeat."""
        if len(to_json(request)) < _SHARED_FROM_BYTES and not any(map(_is_reference, request.values())):
            return request
        chains = {} if earlier is None else earlier
        return {key: self._pack_value(key, value, chains) for key, value in request.items()}

    def unpack(self, packed: dict[str, Any], *, unmask: bool = False) -> dict[str, Any]:
        request = dict(packed)
        for key, value in packed.items():
            if _is_reference(value):
                [(kind, last)] = value.items()
                data = b"[%s]" % b",".join(reversed([body for _, _, body in self._chain(last)]))
                items = msgspec.json.decode(self._database.secrets.unmask(data) if unmask else data)
                request[key] = items if kind == _LIST else items[0]
        return request

    def used_by(self, packed: dict[str, Any], skip: set[str]) -> Iterator[tuple[str, str | None, bytes]]:
        """The parts of a packed request that are not in `skip`, oldest first. They are added to it."""
        for value in filter(_is_reference, packed.values()):
            for part in reversed(list(self._chain(next(iter(value.values())), skip))):
                skip.add(part[0])
                yield part

    def add(self, parent: str | None, body: bytes) -> str:
        name = blake2b(body, digest_size=12, key=(parent or "").encode()).hexdigest()
        if name not in self._added:
            self._database.before_commit = self._outlast_sweeps
            self._database.write(_INSERT, name, parent, body)
            self._added[name] = parent, body
            self._added_bytes += len(body) + _ENTRY_BYTES
        return name

    def _outlast_sweeps(self) -> None:
        """Another process may have pruned a part that no stored row used yet, but that a queued or later one does."""
        [(sweeps,)] = self._database.read("SELECT sweeps FROM upkeep")
        if sweeps != self._sweeps:
            for name, part in (self._added_earlier | self._added).items():
                self._database.write(_INSERT, name, *part)
            self._sweeps = sweeps
        if self._added_bytes > _CACHED_BYTES:
            self._added_earlier, self._added, self._added_bytes = self._added, {}, 0

    def _pack_value(self, key: str, value: Any, chains: dict[str, _Chain]) -> Any:
        if isinstance(value, list) and value:
            text = to_json(value)[:-1] + b","
            _, count, last = chains[key] if key in chains and text.startswith(chains[key][0]) else (b"", 0, None)
            chains[key] = text, len(value), self._add_chain(value[count:], last)
            return {_LIST: chains[key][2]}
        if _is_reference(value) or (isinstance(value, str | dict) and len(to_json(value)) >= _SHARED_FROM_BYTES):
            return {_VALUE: self._add_chain([value])}
        return value

    def _add_chain(self, items: Iterable[Any], last: str | None = None) -> str | None:
        for item in items:
            last = self.add(last, self._database.encode(item))
        return last

    def _chain(self, name: str | None, until: Iterable[str] = ()) -> Iterator[tuple[str, str | None, bytes]]:
        while name is not None and name not in until:
            if (part := self._added.get(name) or self._read.get(name)) is None:
                self._database.commit()
                rows = self._database.read("SELECT parent, body FROM parts WHERE hash = ?", name)
                if not rows:
                    raise StoreError(f"The store {self._database.path} lacks a message that a request refers to.")
                part = rows[0]
                self._remember(name, *part)
            yield name, part[0], part[1]
            name = part[0]

    def _remember(self, name: str, parent: str | None, body: bytes) -> None:
        if self._read_bytes > _CACHED_BYTES:
            self._read, self._read_bytes = {}, 0
        self._read[name] = (parent, body)
        self._read_bytes += len(body) + _ENTRY_BYTES


def parts_named_in(body: bytes) -> list[str]:
    """The last part of each chain that a stored trace or reply refers to."""
    return [name.decode() for name in re.findall(rb'\{"\$(?:list|value)":"(\w+)"\}', body)]


def renamed(packed: dict[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """A packed request from elsewhere, given what its parts are called here. Raises KeyError for a missing one."""
    return {
        key: {kind: names[str(last)] for kind, last in value.items()} if _is_reference(value) else value
        for key, value in packed.items()
    }


def _is_reference(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and (_LIST in value or _VALUE in value)
