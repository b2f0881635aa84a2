"""Counts every trace, has a sample scored, and saves both. Whatever it cannot keep up with is counted too."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from functools import lru_cache, partial
from math import inf
from pathlib import Path
from time import monotonic, time
from typing import NamedTuple

from evaltap.core.errors import InputError, StoreError
from evaltap.core.jsondata import to_json
from evaltap.core.limits import MEBIBYTE
from evaltap.core.secrets import Secrets
from evaltap.monitor.alerts import Alerts
from evaltap.monitor.applicable import LEFT_OUT, split_checks
from evaltap.monitor.drift import GoldenSet
from evaltap.monitor.inputs import InputNames
from evaltap.monitor.logs import Chunk
from evaltap.monitor.observed import Observed
from evaltap.monitor.scorer import Scorer
from evaltap.monitor.scorer_process import Cleaner, Scored
from evaltap.monitor.state import DAY_SECONDS, Alert, Fault, erase_expired, load_state
from evaltap.store.traffic import Traffic, TrafficRow
from evaltap.suite import Suite
from evaltap.tap.proxy_arms import drawn

BEHIND = "traces not scored because scoring fell behind"
NOT_STORED = "traces not stored because the store failed or fell behind"
REPEATED = "traces that came again, whole or in part"
NO_TEXT = "traces not scored because their spans hold no text"

_SAMPLE_WITH_A_JUDGE = 0.1
_MAX_WAITING, _MAX_WAITING_BYTES = 5_000, 64 * MEBIBYTE
_MAX_UNSAVED, _MAX_UNSAVED_BYTES = 50_000, 64 * MEBIBYTE
_BATCH = 100
_TEXT_MEMORY = 20
_NAME_LENGTH = 100
# Of each kind of trouble, the first few are told at once, and after that one a minute.
_TOLD_AT_ONCE, _QUIET_SECONDS = 5, 60
_CAPTURE = (
    "Switch on the instrumentation's capture of messages in spans: for OpenTelemetry's own, set "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only."
)


class _Sampled(NamedTuple):
    row: TrafficRow
    # The `Observed`, as JSON.
    body: bytes


class Watcher:
    def __init__(self, suite: Suite, home: Path, secrets: Secrets, notify: Callable[[str], None], reset: bool) -> None:
        self.suite, self.notify, self.names = suite, notify, InputNames(suite)
        self._secrets, self._cleaner = secrets, Cleaner(suite)
        self._open_traffic = partial(Traffic, home, suite.name, secrets)
        # Two connections, since a write may wait for a lock on its thread while we go on reading.
        self._reader = self._open_traffic()
        self._writer: Traffic | None = None
        self.state = load_state(self._reader)
        if reset:
            self.state = self.state.afresh()
        # How many more of the latest answers came with their text than without.
        self._text_balance = 0
        self._has_scored = False
        self._clean_name = lru_cache(256)(lambda name: self._cleaner().text(name)[:_NAME_LENGTH])
        self.alerts = Alerts(suite, self.state, GoldenSet(suite.cases, self.names.main), self._announce)
        has_judge = any(check.judges for check in split_checks(suite)[0])
        self.sample = suite.monitor.sample or (_SAMPLE_WITH_A_JUDGE if has_judge else 1.0)
        self.scorer = Scorer(suite)
        # What went wrong in this session, so that no alert does not mean that all is well.
        self.faults: dict[str, str] = {}
        self._waiting = deque[_Sampled]()
        self._arrived = asyncio.Event()
        self._unsaved: list[TrafficRow] = []
        self._waiting_bytes = self._unsaved_bytes = 0
        # The ids of the traces that are counted and not yet in the store.
        self._in_hand: set[str] = set()
        self._saved_state = b""
        self._saving = asyncio.Lock()
        self._told: dict[str, tuple[int, float]] = {}

    def close(self) -> None:
        for traffic in filter(None, (self._reader, self._writer)):
            traffic.close()

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def fault(self, kind: str, message: str) -> None:
        """This session can give no verdict, nor can a report for a while. `message` must quote no trace."""
        self.faults[kind], self.state.faults[kind] = message, Fault(message, self.state.scored)

    def mend(self, kind: str) -> None:
        self.faults.pop(kind, None)
        self.state.faults.pop(kind, None)

    def lose(self, reason: str, detail: str, count: int = 1) -> None:
        """Skip what would have been traces."""
        self.state.uptake.add(lost=count)
        self.skip(reason, detail, count)

    def skip(self, reason: str, detail: str, count: int = 1) -> None:
        total = self.state.skipped[reason] = self.state.skipped.get(reason, 0) + count
        if reason != REPEATED and not self._has_scored:
            self.state.faults["unread"] = Fault("Traffic came, and none of it could be scored.", self.state.scored)
        self.tell(reason, f"{detail} ({reason[0].upper()}{reason[1:]}: {total:,}.)")

    def tell(self, kind: str, message: str, at_once: int = _TOLD_AT_ONCE) -> None:
        count, when = self._told.get(kind, (0, -inf))
        if count < at_once or monotonic() - when > _QUIET_SECONDS:
            self._told[kind] = (count + 1, monotonic())
            self.notify(message)

    def take(self, observed: Observed) -> None:
        """Live traffic cannot wait, so what finds no room is counted and not scored."""
        if (sampled := self._admit(observed)) is None:
            return
        if len(self._waiting) >= _MAX_WAITING or self._waiting_bytes > _MAX_WAITING_BYTES:
            self._record(sampled.row)
            self.lose(BEHIND, "Scoring is slower than the traffic. Lower `sample`.")
        else:
            self._waiting.append(sampled)
            self._waiting_bytes += len(sampled.body)
            self._arrived.set()

    async def take_chunk(self, chunk: Chunk) -> None:
        """A log can wait, so none of it is dropped."""
        batch = [sampled for observed in chunk.traces if (sampled := self._admit(observed))]
        async with aclosing(self.scorer.score([each.body for each in batch])) as results:
            async for position, scored in results:
                self._record_scored(batch[position].row, scored)
        for problem in chunk.problems:
            self.lose("malformed log lines", problem)
        chunk.mark(self.state.bookmarks)
        if len(self._unsaved) > _MAX_UNSAVED / 10 or self._unsaved_bytes > _MAX_UNSAVED_BYTES / 10:
            await self.save()

    async def score_waiting(self) -> None:
        """Until cancelled. A trace stays in the queue while it is scored."""
        waiting = self._waiting
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            while batch := [waiting[index] for index in range(min(len(waiting), _BATCH))]:
                try:
                    async with aclosing(self.scorer.score([each.body for each in batch])) as results:
                        async for position, scored in results:
                            waiting.remove(batch[position])
                            self._waiting_bytes -= len(batch[position].body)
                            self._record_scored(batch[position].row, scored)
                except InputError as error:
                    self.fault("scoring", f"The checks cannot be run. {error}")
                    self.give_up_waiting("traces not scored because the checks cannot be run", str(error))
                    await asyncio.sleep(_QUIET_SECONDS)

    def give_up_waiting(self, reason: str, detail: str) -> None:
        if self._waiting:
            self.lose(reason, detail, len(self._waiting))
        while self._waiting:
            self._record(self._waiting.popleft().row)
        self._waiting_bytes = 0

    async def save(self, *, expire: bool = False) -> None:
        async with self._saving:
            rows, state = self._unsaved, self._encode(self.state)
            if not rows and state == self._saved_state and not expire:
                return
            self._unsaved, self._unsaved_bytes = [], 0
            try:
                await asyncio.to_thread(self._write, rows, state, expire)
                self._saved_state = state
            except StoreError as error:
                self.fault("store", str(error))
                self.skip(NOT_STORED, str(error), len(rows))
            self._in_hand.difference_update(row.id for row in rows)

    def _write(self, rows: list[TrafficRow], state: bytes, expire: bool) -> None:
        # A connection whose write failed is not used again: it would try the same write first.
        writer, self._writer = self._writer or self._open_traffic(), None
        try:
            if expire:  # First, since it may make room on a full disk.
                writer.expire(time() - self.suite.monitor.keep_days * DAY_SECONDS, self.suite.name)
            writer.save(rows, state)
            if expire:
                erase_expired(writer)
        except StoreError:
            writer.close()
            raise
        self._writer = writer

    def _admit(self, observed: Observed) -> _Sampled | None:
        """None if there is nothing more to do with it."""
        origin, trace = observed.origin, observed.trace
        if origin.source != "proxy" and self._was_counted(observed.id):
            self.skip(REPEATED, f"{origin.place or origin.trace}: This trace came before.")
            return None
        self._in_hand.add(observed.id)
        if not observed.inputs and trace.error is None and observed.shows_answer and "inputs" not in self._told:
            where = origin.place or f"A trace by {origin.source}"
            self.tell("inputs", f"{where} has no `{self.names.main}`, so it can neither show drift nor become a case.")
        origin.canary = origin.canary and self._clean_name(origin.canary[: 10 * _NAME_LENGTH])
        for asked, served in () if origin.canary else observed.models:
            self.alerts.see_model(*(self._clean_name(name[: 10 * _NAME_LENGTH]) for name in (asked, served)))
        row = TrafficRow(observed.id, 0, origin.canary, trace.error is not None, trace.seconds, observed.tokens)
        # Scoring only the errors of an app that sends no text would make its pass rate nought.
        if trace.error is None and origin.source == "otlp":
            balance = self._text_balance + (1 if observed.shows_answer else -1)
            self._text_balance = max(-_TEXT_MEMORY, min(_TEXT_MEMORY, balance))
        if origin.source == "otlp" and not (observed.shows_answer if trace.error is None else self._text_balance >= 0):
            self.lose(NO_TEXT, _CAPTURE)
        elif not drawn(observed.id, self.sample):
            self.state.uptake.add(used=1)
        elif observed.is_too_deep:
            self.lose("traces not scored because they are nested too deeply", "A tool's arguments are over the limit.")
        else:
            return _Sampled(row, to_json(observed))
        self._record(row)
        return None

    def _was_counted(self, trace_id: str) -> bool:
        try:
            return trace_id in self._in_hand or self._reader.has(trace_id)
        except StoreError as error:
            self.fault("store", str(error))
            return False

    def _record_scored(self, row: TrafficRow, scored: Scored) -> None:
        result, state = scored.result, self.state
        if not self._has_scored:
            state.faults = {kind: fault for kind, fault in state.faults.items() if kind in self.faults}
        state.scored, self._has_scored = state.scored + 1, True
        state.uptake.add(used=1)
        self.alerts.see_inputs(scored.kept.inputs)
        check_broke = result.outcome == "error" and result.error is None
        self.alerts.see_outcome(result.outcome == "passed", row.canary, check_broke=check_broke)
        for score in result.scores:
            if score.status == "error":
                # The reason may quote the trace, and the state outlasts that.
                self.fault("check", f"The check `{score.name}` broke.")
                self.tell("check", f"The check `{score.name}` broke: {score.reason[:300]}", at_once=1)
            elif score.status == "skipped" and score.reason.startswith(LEFT_OUT) and score.check not in self._told:
                self.tell(score.check, f"`{score.name}` is {score.reason}.")
        self._record(row._replace(outcome=result.outcome, result=self._encode(result), body=self._encode(scored.kept)))

    def _record(self, row: TrafficRow) -> None:
        self.state.traces += 1
        if len(self._unsaved) >= _MAX_UNSAVED or self._unsaved_bytes > _MAX_UNSAVED_BYTES:
            self._in_hand.discard(row.id)
            self.skip(NOT_STORED, "The store is slower than the traffic.")
        else:
            self._unsaved.append(row._replace(stored=time()))
            self._unsaved_bytes += len(row.body or b"")

    def _encode(self, value: object) -> bytes:
        return self._secrets.mask(to_json(value))

    def _announce(self, alert: Alert) -> None:
        alert.message, alert.is_unsent = self._cleaner().text(alert.message), self.state.terms.has_webhook
        self.notify(f"Alert: {alert.message}")
