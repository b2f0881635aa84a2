"""One run's cases, traces and results.

A row's key, its slot, packs the run's number, the case's position and the repeat into one integer.
So the tables need no index, and saving an execution touches few pages.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.jsondata import json_text
from evaltap.core.score import Result
from evaltap.core.trace import Trace
from evaltap.store.database import Database
from evaltap.store.parts import Parts

_REPEAT_BITS = 14
_RUN_SHIFT = _REPEAT_BITS + 24
_REPEAT_MASK = (1 << _REPEAT_BITS) - 1
_PAGE_ROWS = 500

_decode_case = msgspec.json.Decoder(Case).decode
_decode_trace = msgspec.json.Decoder(Trace).decode
_decode_result = msgspec.json.Decoder(Result).decode


class Executions:
    """Writes are queued until `Store.commit`. `unmask` restores the keys that this process knows."""

    def __init__(self, database: Database, parts: Parts, number: int, traces_number: int, repeats: int) -> None:
        self._database = database
        self._parts = parts
        self._base = number << _RUN_SHIFT
        self._traces_base = traces_number << _RUN_SHIFT
        self._repeats = repeats

    def put_cases(self, cases: Sequence[Case], hashes: Sequence[str]) -> None:
        """Commits at once, since the queue would hold every case a second time."""
        encode = self._database.encode
        rows = (
            (self._base | position << _REPEAT_BITS, case.id, hashes[position], encode(_storable(case)))
            for position, case in enumerate(cases)
        )
        self._database.commit("INSERT OR REPLACE INTO cases VALUES (?, ?, ?, ?)", rows)

    def put_trace(self, position: int, repeat: int, trace: Trace) -> int:
        """Returns the size in bytes."""
        if trace.calls:
            earlier: dict[str, Any] = {}
            calls = [structs.replace(call, request=self._parts.pack(call.request, earlier)) for call in trace.calls]
            trace = structs.replace(trace, calls=calls, tools=[])
        body = self._database.encode(trace)
        slot = self._traces_base | position << _REPEAT_BITS | repeat
        self._database.write("INSERT OR REPLACE INTO traces VALUES (?, ?)", slot, body)
        return len(body)

    def put_result(self, position: int, repeat: int, result: Result, evidence: Any = msgspec.UNSET) -> None:
        encode = self._database.encode
        slot = self._base | position << _REPEAT_BITS | repeat
        stored = None if evidence is msgspec.UNSET else encode(evidence)
        self._database.write("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", slot, encode(result), stored)

    def forget_results(self) -> None:
        self._database.write("DELETE FROM results WHERE slot BETWEEN ? AND ?", *_range(self._base))

    def cases(self, *, unmask: bool = False) -> Iterator[Case]:
        for _, _, body in self._rows("cases", "body", self._base):
            yield _decode_case(self._database.secrets.unmask(body) if unmask else body)

    def case_hashes(self) -> list[str]:
        """`Case.content_hash` of each case, taken before any masking."""
        return [row[2] for row in self._rows("cases", "hash", self._base)]

    def cases_with_hashes(self) -> Iterator[tuple[Case, str]]:
        return zip(self.cases(), (row[2] for row in self._rows("cases", "hash", self._base)), strict=True)

    def unpassed(self) -> Iterator[tuple[int, int]]:
        """The position and repeat of each stored trace that has no result, or one that is no pass."""
        outcome = "SELECT json_extract(CAST(body AS TEXT), '$.outcome') FROM results WHERE slot = traces.slot + "
        condition = f"({outcome}{self._base - self._traces_base}) IS NOT 'passed'"
        return (row[:2] for row in self._rows("traces", "NULL", self._traces_base, condition))

    def results(self) -> Iterator[tuple[int, int, Result]]:
        """Position, repeat and result, in that order."""
        for position, repeat, body in self._rows("results", "body", self._base):
            yield position, repeat, _decode_result(body)

    def traced(self) -> Iterator[tuple[int, int]]:
        """The position and repeat of each stored trace."""
        return (row[:2] for row in self._rows("traces", "NULL", self._traces_base))

    def scored(self) -> Iterator[tuple[int, int]]:
        """The position and repeat of each stored result."""
        return (row[:2] for row in self._rows("results", "NULL", self._base))

    def scored_count(self) -> int:
        query = f"SELECT count(*) FROM results WHERE slot BETWEEN ? AND ? AND slot & {_REPEAT_MASK} < ?"
        return int(self._database.read(query, *_range(self._base), self._repeats)[0][0])

    def trace_bytes(self) -> int:
        query = "SELECT total(length(body)) FROM traces WHERE slot BETWEEN ? AND ?"
        return int(self._database.read(query, *_range(self._traces_base))[0][0])

    def locate(self, column: Literal["id", "hash"], values: Sequence[str]) -> list[tuple[int, str, str]]:
        """The position, id and hash of the cases that have one of these values, in one scan."""
        wanted = f"slot BETWEEN ? AND ? AND {column} IN (SELECT value FROM json_each(?))"
        query = f"SELECT (slot - ?) >> {_REPEAT_BITS}, id, hash FROM cases WHERE {wanted} ORDER BY slot"
        return self._database.read(query, self._base, *_range(self._base), json_text(values))

    def case(self, position: int) -> Case | None:
        body = self._one("cases", "body", self._base, position, 0)
        return None if body is None else _decode_case(body)

    def case_hash(self, position: int) -> str | None:
        rows = self._database.read("SELECT hash FROM cases WHERE slot = ?", self._base | position << _REPEAT_BITS)
        return rows[0][0] if rows else None

    def result(self, position: int, repeat: int) -> Result | None:
        body = self._one("results", "body", self._base, position, repeat)
        return None if body is None else _decode_result(body)

    def trace(self, position: int, repeat: int, *, requests: bool = True, unmask: bool = False) -> Trace | None:
        """Without `requests`, the calls' requests are left empty, which is quicker."""
        body = self._one("traces", "body", self._traces_base, position, repeat, unmask)
        if body is None:
            return None
        trace = _decode_trace(body)
        for call in trace.calls:
            call.request = self._parts.unpack(call.request, unmask=unmask) if requests else {}
        return trace

    def evidence(self, position: int, repeat: int, *, unmask: bool = False) -> Any:
        """`msgspec.UNSET` if none was collected."""
        body = self._one("results", "evidence", self._base, position, repeat, unmask)
        return msgspec.UNSET if body is None else msgspec.json.decode(body)

    def _one(
        self, table: str, column: str, base: int, position: int, repeat: int, unmask: bool = False
    ) -> bytes | None:
        slot = base | position << _REPEAT_BITS | repeat
        rows = self._database.read(f"SELECT {column} FROM {table} WHERE slot = ?", slot)
        body: bytes | None = rows[0][0] if rows else None
        return self._database.secrets.unmask(body) if body and unmask else body

    def _rows(self, table: str, column: str, base: int, condition: str = "TRUE") -> Iterator[tuple[int, int, Any]]:
        """The run's rows, without the gate's extra samples, whose repeats lie beyond the run's own."""
        first, last = _range(base)
        wanted = f"slot BETWEEN ? AND ? AND {condition}"
        query = f"SELECT slot, {column} FROM {table} WHERE {wanted} ORDER BY slot LIMIT {_PAGE_ROWS}"
        while rows := self._database.read(query, first, last):
            for slot, value in rows:
                if (repeat := slot & _REPEAT_MASK) < self._repeats:
                    yield (slot - base) >> _REPEAT_BITS, repeat, value
            first = rows[-1][0] + 1


def slots_of(run_number: int) -> tuple[int, int]:
    """The first and last slot that a run can have."""
    return _range(run_number << _RUN_SHIFT)


def _range(base: int) -> tuple[int, int]:
    return base, base + (1 << _RUN_SHIFT) - 1


def _storable(case: Case) -> Case:
    """Recorded outputs are stored as traces."""
    return structs.replace(case, original=None, recorded=()) if case.original or case.recorded else case
