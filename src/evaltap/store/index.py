"""A run's rows in a file of their own, laid out for search, sorting and paging.

It is made on demand from the store, so a run pays nothing for it and never waits for its lock.
"""

import sqlite3
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from evaltap.core.errors import StoreError
from evaltap.core.jsondata import json_text, to_json
from evaltap.core.score import Score

SORTS = ("case", "status", "input", "output", "seconds", "tokens")

# Three tables, so that a sort or a filter reads no long text.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS keys (
    number INTEGER PRIMARY KEY, "case", status, input, output, seconds, tokens, facets, ranks
);
CREATE TABLE IF NOT EXISTS words (number INTEGER PRIMARY KEY, words);
CREATE TABLE IF NOT EXISTS bodies (number INTEGER PRIMARY KEY, body);
"""
_SORTED_CHARACTERS = 24


class Row(Struct, array_like=True, gc=False):
    """One execution, with previews for its texts."""

    position: int
    repeat: int
    case: str
    status: str
    input: str
    output: str
    seconds: float | None
    tokens: int | None
    scores: list[Score]


class Entry(Struct, gc=False):
    number: int
    row: Row
    words: str
    # What it can be filtered by, and its rank under each further sort. The keys are hex digests of one length.
    facets: list[str]
    ranks: dict[str, float]


class Query(Struct, kw_only=True):
    words: list[str] = []
    facets: list[str] = []
    # One of `SORTS`, a key of `Entry.ranks`, or nothing for the run's own order.
    sort: str = ""
    descending: bool = False


class RunIndex:
    def __init__(self, path: Path) -> None:
        try:
            self._connection = sqlite3.connect(path, 30)
            self._connection.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot open {path}: {error}. It is safe to delete its folder.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def numbers(self) -> set[int]:
        return {number for (number,) in self._connection.execute("SELECT number FROM keys")}

    def count(self) -> int:
        count: int = self._connection.execute("SELECT count(*) FROM keys").fetchone()[0]
        return count

    def add(self, entries: Iterable[Entry]) -> None:
        """Commits in growing batches, so that readers soon have a first page."""
        entries, execute, size = iter(entries), self._connection.execute, 25
        while True:
            before = self._connection.total_changes
            with self._connection:
                for entry in islice(entries, size):
                    row, number = entry.row, entry.number
                    texts = row.input[:_SORTED_CHARACTERS], row.output[:_SORTED_CHARACTERS]
                    keys = row.case, row.status, *texts, row.seconds, row.tokens, " ".join(entry.facets)
                    execute(
                        "INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        (number, *keys, json_text(entry.ranks)),
                    )
                    execute("INSERT OR REPLACE INTO words VALUES (?, ?)", (number, entry.words))
                    execute("INSERT OR REPLACE INTO bodies VALUES (?, ?)", (number, to_json(row)))
            if self._connection.total_changes == before:
                return
            size = min(2 * size, 2_000)

    def page(self, query: Query, offset: int, limit: int) -> tuple[list[Row], int]:
        """The rows, and how many match in all. Past the last row, there are none of either."""
        key, values = "NULL", list[object]()
        if query.sort in SORTS:
            key = f'"{query.sort}"'
        elif query.sort:
            key, values = "json_extract(ranks, ?)", [f'$."{query.sort}"']
        conditions = ["1", *["instr(facets, ?)"] * len(query.facets), *["words GLOB ?"] * len(query.words)]
        # GLOB finds a word in half the time that instr takes.
        patterns = ["*" + "".join(f"[{c}]" if c in "*?[" else c for c in word) + "*" for word in query.words]
        found = self._connection.execute(
            f"WITH hits AS (SELECT number, {key} AS key FROM keys {'JOIN words USING (number)' * bool(query.words)}"
            f" WHERE {' AND '.join(conditions)}) SELECT number, (SELECT count(*) FROM hits) FROM hits"
            f" ORDER BY key {'DESC' * query.descending} NULLS LAST, number LIMIT ? OFFSET ?",
            (*values, *query.facets, *patterns, limit, offset),
        ).fetchall()
        return [self._row(number) for number, _ in found], found[0][1] if found else 0

    def _row(self, number: int) -> Row:
        [body] = self._connection.execute("SELECT body FROM bodies WHERE number = ?", (number,)).fetchone()
        return msgspec.json.decode(body, type=Row)
