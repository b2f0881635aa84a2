"""Raw model replies, kept for replay."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from evaltap.store.database import Database
from evaltap.store.parts import Parts

_INSERT = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?, strftime('%s'), ?)"
_SELECT = "SELECT request_hash, repeat, nth, case_id, body FROM replies"


class ReplyKey(Struct, frozen=True, array_like=True):
    request_hash: str
    # Without these two, repeats, and one execution asking twice, would collapse into one sample.
    repeat: int
    nth: int
    case_id: str


class RecordedReply(Struct, omit_defaults=True):
    format: str
    origin: str
    # Packed: see `Parts`.
    request: dict[str, Any]
    content_type: str
    body: str
    seconds: float
    cost: float | None = None


_decode = msgspec.json.Decoder(RecordedReply).decode


class Replies:
    """A reply's source is the id of the run that got it, or the name given to a recording file."""

    def __init__(self, database: Database, parts: Parts) -> None:
        self._database = database
        self.parts = parts

    def add(self, source: str, key: ReplyKey, reply: RecordedReply) -> None:
        body = self._database.encode(reply)
        self._database.write(_INSERT, key.request_hash, key.repeat, key.nth, key.case_id, source, reply.origin, body)

    def find_in(self, source: str, key: ReplyKey, *, any_case: bool) -> RecordedReply | None:
        return self._find(key, "source = ?5 AND (?6 OR case_id = ?4)", "", source, any_case)

    def find_newest(self, key: ReplyKey, origin: str, *, any_origin: bool) -> RecordedReply | None:
        return self._find(key, "(?6 OR origin = ?5)", "origin = ?5 DESC,", origin, any_origin)

    def _find(self, key: ReplyKey, condition: str, preference: str, *values: Any) -> RecordedReply | None:
        # Two cases may send the same request and get different replies. Each gets its own back.
        rows = self._database.read(
            "SELECT body FROM replies"
            f" WHERE request_hash = ?1 AND repeat = ?2 AND nth = ?3 AND {condition}"
            f" ORDER BY {preference} case_id = ?4 DESC, rowid DESC LIMIT 1",
            *(key.request_hash, key.repeat, key.nth, key.case_id, *values),
        )
        return _decode(self._database.secrets.unmask(rows[0][0])) if rows else None

    def exist(self, *sources: str) -> bool:
        query = f"SELECT 1 FROM replies WHERE source IN ({', '.join('?' * len(sources))}) LIMIT 1"
        return bool(self._database.read(query, *sources))

    def of_source(self, source: str) -> Iterator[tuple[ReplyKey, RecordedReply]]:
        """By case, and in the order of the calls."""
        cases = self._database.read("SELECT DISTINCT case_id FROM replies WHERE source = ? ORDER BY 1", source)
        for (case_id,) in cases:
            query = f"{_SELECT} WHERE source = ? AND case_id = ? ORDER BY repeat, rowid"
            for *key, body in self._database.read(query, source, case_id):
                yield ReplyKey(*key), _decode(body)

    def near(self, case_id: str, limit: int) -> list[RecordedReply]:
        """The newest replies of a case or, if it has none, of any."""
        newest = f"ORDER BY rowid DESC LIMIT {limit}"
        rows = self._database.read(f"{_SELECT} WHERE case_id = ? {newest}", case_id)
        return [_decode(row[-1]) for row in rows or self._database.read(f"{_SELECT} {newest}")]
