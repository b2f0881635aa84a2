"""Calls to one model, with pacing and retries."""

import random
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from time import monotonic, time
from typing import Any, NamedTuple

from evaltap.core.errors import AppError, InputError
from evaltap.core.jsondata import to_json
from evaltap.core.trace import ModelCall, Reply
from evaltap.core.urls import split_url
from evaltap.models.line import Line
from evaltap.models.spec import ModelSpec, resolve
from evaltap.tap import Exchange, Scope, Tap
from evaltap.tap.http import Http, NoReply
from evaltap.tap.outages import Kind, outage_of
from evaltap.wire import Message

_RETRIED = {408, 409, 429}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8.0


class _Advice(NamedTuple):
    """What the server said about trying again, where it said anything."""

    wait: float | None = None
    should_retry: bool | None = None


class ModelClient:
    def __init__(self, spec: ModelSpec, tap: Tap, http: Http, role: str = "app") -> None:
        self.spec = spec
        self.endpoint = endpoint = resolve(spec)
        if endpoint.needs_key and not endpoint.key and tap.replay.mode != "offline":
            raise InputError(f"`{spec.name}` needs a key, and {endpoint.key_variable} is not set.", "Set it.")
        if endpoint.key and not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise InputError(f"{endpoint.key_variable} holds characters that no key has.", "Copy the key again.")
        if not all(value.isascii() and value.isprintable() for value in endpoint.account.values()):
            raise InputError("OPENAI_ORG_ID or OPENAI_PROJECT_ID holds characters that no id has.", "Copy it again.")
        self.servers = tap.replay.servers_for(endpoint.url)
        if self.servers > 1 and endpoint.key and not spec.key_env:
            message = f"{endpoint.key_variable} is never sent to an address that the suite chose, as `servers` are."
            raise InputError(message, "Give the model a `url`, and name its key's variable with `key_env`.")
        self._headers = endpoint.headers
        tap.secrets.add_request(endpoint.url, self._headers)
        self._tap = tap
        self._http = http
        self._role = role
        self._has_answered = False
        self._lines = defaultdict[str | None, Line](Line)
        self._is_local = endpoint.is_local
        self._pace, self._paced_as = tap.replay.pace, f"{role} {split_url(endpoint.url)[0]} {endpoint.model}"

    def request(self, messages: list[Message]) -> dict[str, Any]:
        return self.endpoint.format.build_request(self.endpoint.model, messages, self.endpoint.params)

    async def ask(self, scope: Scope, messages: list[Message]) -> Reply:
        """Raises `AppError` if this call failed, and `Unavailable` if every call will."""
        reply = await self.send(scope, self.request(messages))
        if reply.halt_message:
            raise AppError(reply.halt_message)
        return reply

    async def send(self, scope: Scope, request: dict[str, Any]) -> Reply:
        endpoint, attempt = self.endpoint, 0
        while True:
            exchange = self._tap.begin(
                scope, endpoint.format, endpoint.url, request, role=self._role, price=self.spec.price
            )
            call = exchange.call
            if exchange.answer and call and call.replayed:
                return call.reply
            if exchange.answer or call is None:
                raise self._tap.halt or AppError(next(iter(scope.faults.values()), "The case has ended."))
            await self._wait_for_turn(scope, exchange)
            started = scope.clock.elapsed
            advice = await self._send(scope, exchange, exchange.body or to_json(request))
            if call.reply.error is None:
                self._has_answered = True
                return call.reply
            self._raise_unless_retrying(call, attempt, advice)
            # Retries are ours, so only the attempt that succeeds is the app's time.
            scope.clock.credit(scope.clock.elapsed - started)
            backoff = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT) * random.uniform(0.75, 1)
            if advice.wait is not None:
                self._pace.keep_quiet(self._paced_as, advice.wait)
            else:
                await _sleep(scope, backoff)
            attempt += 1

    async def _send(self, scope: Scope, exchange: Exchange, body: bytes) -> _Advice:
        try:
            with self._lines[exchange.server].joined(scope.clock) if self._is_local else nullcontext():
                raw, headers = await self._http.request("POST", exchange.url, self._headers, body)
        except NoReply as error:
            self._tap.fail(exchange, str(error))
            return _Advice()
        self._tap.finish(exchange, raw, commit=self._role != "app")
        if raw.status == 200:
            return _Advice()
        wait = retry_after(headers)
        should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
        return _Advice(_retry_delay(raw.body) if wait is None else wait, should_retry)

    async def _wait_for_turn(self, scope: Scope, exchange: Exchange) -> None:
        if not self._http.is_open:
            with scope.clock.paused():
                self._http.session()
        interval = 60 / self.spec.rate_limit if self.spec.rate_limit else 0.0
        while wait := self._pace.take_turn(self._paced_as, interval):
            await _sleep(scope, wait)
            if not self._pace.is_quiet(self._paced_as):
                break
        exchange.sent_at = monotonic()

    def _raise_unless_retrying(self, call: ModelCall, attempt: int, advice: _Advice) -> None:
        outage = outage_of(call, has_answered=self._has_answered, asked_wait=advice.wait or 0)
        is_last = attempt >= self.spec.retries
        # A server that has answered may be restarting, and one of several has others beside it.
        may_return = self._has_answered or attempt + 1 < self.servers
        if outage and (outage.kind != "server" or is_last or not may_return):
            raise outage.error(self._tap.secrets, self._fix(outage.kind, call.model))
        may_clear = call.status in _RETRIED or not 0 < call.status < 500
        if not (may_clear if advice.should_retry is None else advice.should_retry):
            raise AppError(f"The model call failed: {call.reply.error}")
        if is_last:
            raise AppError(f"The model call failed {attempt + 1} times: {call.reply.error}")

    def _fix(self, kind: Kind, model: str) -> str:
        is_ollama, variable = self.endpoint.format.provider == "ollama", self.endpoint.key_variable
        start = "Start it with `ollama serve`" if is_ollama else "Start the server"
        no_key = "No key was sent, since the suite gives a `url`: name the key's variable with `key_env`."
        return {
            "server": f"{start}, or correct the model's `url`.",
            "key": f"Check {variable}." if variable else no_key,
            "model": f"Check the name and URL{f', or run `ollama pull {model}`' * is_ollama}.",
            "redirect": "Give the final address as the model's `url`.",
            "quota": "",
        }[kind]


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. Like the vendors' SDKs, this prefers the header in milliseconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "").strip()).replace(".", "", 1).isdecimal():
            return float(value) * unit
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time()) if date else None


def _retry_delay(body: bytes) -> float | None:
    """Google sends no header. It gives a delay of seconds for a day's quota too, where waiting does not help."""
    delay = re.search(rb'"retryDelay":\s*"([0-9]{1,9}(?:\.[0-9]{1,9})?)s"', body)
    return max(float(delay[1]), _FIRST_WAIT) if delay and b"PerDay" not in body else None


async def _sleep(scope: Scope, seconds: float) -> None:
    import asyncio

    with scope.clock.paused():
        await asyncio.sleep(seconds)
