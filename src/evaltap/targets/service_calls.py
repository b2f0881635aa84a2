"""Whose model calls a long-lived service is making."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from secrets import token_hex
from typing import Any, TypeVar

from evaltap.core.case import Case
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.proxy import Proxy
from evaltap.tap.proxy_upstreams import Upstream
from evaltap.targets.late_calls import LateCalls

T = TypeVar("T")

# How long the next case waits for the service to give up one that timed out.
_WIND_DOWN_SECONDS = 5.0
# Begins our trace ids, so that a late call of an earlier case is not taken for an untraced one.
_MARK = "e7a17a90"


class ServiceCalls:
    def __init__(self, tap: Tap, http: Http, upstreams: Mapping[str, Upstream]) -> None:
        self.proxy = Proxy(tap, http, upstreams)
        # Requests that the service has not answered, by their trace id, also those of cases that timed out.
        self._pending: dict[str, tuple[Scope, asyncio.Future[Any]]] = {}
        self._passes_trace_on = False
        self._cases_overlapped = False
        self._waited_for: set[asyncio.Future[Any]] = set()
        self._late_calls = LateCalls()

    def attribute(self, headers: Mapping[str, str]) -> Scope | None:
        if traced := self._pending.get(headers.get("traceparent", "")[3:35]):
            self._passes_trace_on, traced[0].disowns = True, None
            return traced[0]
        if self._passes_trace_on or self._cases_overlapped or len(self._pending) != 1:
            return None
        if headers.get("traceparent", "")[3:].startswith(_MARK):
            return None
        [(scope, _)] = self._pending.values()
        return scope

    async def during(self, case: Case, scope: Scope, send: Callable[[dict[str, str]], Awaitable[T]]) -> T:
        """`send` makes the case's request with these further headers."""
        await self._wind_down(scope)
        self._late_calls.begin(case, scope)
        self._cases_overlapped |= any(other.state == "open" for other, _ in self._pending.values())
        trace_id = _MARK + token_hex(12)
        request = asyncio.ensure_future(send({"traceparent": f"00-{trace_id}-{token_hex(8)}-01"}))
        self._pending[trace_id] = scope, request
        request.add_done_callback(lambda _: self._forget(trace_id))
        try:
            # A service goes on after its client has left. Only its reply tells us that the case's calls are over.
            reply = await asyncio.shield(request)
        except BaseException:
            self.proxy.cancel(scope)
            raise
        self.proxy.settle(scope)
        return reply

    async def close(self) -> None:
        for _, request in self._pending.values():
            request.cancel()
        await self.proxy.close()

    async def _wind_down(self, scope: Scope) -> None:
        if self._passes_trace_on or self._cases_overlapped:
            return
        late = {request for other, request in self._pending.values() if other.state == "stopped"} - self._waited_for
        if late:
            self._waited_for |= late
            with scope.clock.paused():
                await asyncio.wait(late, timeout=_WIND_DOWN_SECONDS)

    def _forget(self, trace_id: str) -> None:
        _, request = self._pending.pop(trace_id)
        self._waited_for.discard(request)
        if not request.cancelled():
            request.exception()  # Nobody waits for a timed-out case's, and asyncio would print it.
