"""Calls to one model, with pacing and retries."""

import random
from collections.abc import Mapping
from contextlib import nullcontext
from time import monotonic, time
from typing import Any

from evaltap.core.errors import AppError, InputError, Unavailable
from evaltap.core.jsondata import to_json
from evaltap.core.trace import ModelCall, Reply
from evaltap.core.urls import public_url
from evaltap.models.line import Line
from evaltap.models.spec import ModelSpec, resolve
from evaltap.tap import Exchange, Scope, Tap
from evaltap.tap.http import Http, NoReply
from evaltap.wire import Message

_RETRIED = {408, 409, 429}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8.0
# A server that asks for a longer wait has run out of quota. Better to stop, and resume later.
_LONGEST_RETRY_AFTER = 300


class ModelClient:
    def __init__(self, spec: ModelSpec, tap: Tap, http: Http, role: str = "app") -> None:
        self.spec = spec
        self.endpoint = endpoint = resolve(spec)
        if endpoint.needs_key and not endpoint.key and tap.replay.mode != "offline":
            raise InputError(f"`{spec.name}` needs a key, and {endpoint.key_variable} is not set.", "Set it.")
        if endpoint.key and not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise InputError(f"{endpoint.key_variable} holds characters that no key has.", "Copy the key again.")
        self._headers = endpoint.format.headers(endpoint.key)
        tap.secrets.add_request(endpoint.url, self._headers)
        self._tap = tap
        self._http = http
        self._role = role
        self._has_answered = False
        self._line = Line() if endpoint.is_local else None
        # No request leaves before these: the rate limit's next turn, and the end of the server's Retry-After.
        self._next_turn = 0.0
        self._quiet_until = 0.0

    def request(self, messages: list[Message]) -> dict[str, Any]:
        return self.endpoint.format.build_request(self.endpoint.model, messages, self.endpoint.params)

    async def ask(self, scope: Scope, messages: list[Message]) -> Reply:
        """Raises `AppError` if this call failed, and `Unavailable` if every call will."""
        return await self.send(scope, self.request(messages))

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
                raise AppError(next(iter(scope.faults.values()), "The case has ended."))
            await self._wait_for_turn(scope, exchange)
            started = scope.clock.elapsed
            asked_wait = await self._send(scope, exchange, exchange.body or to_json(request))
            if call.reply.error is None:
                self._has_answered = True
                return call.reply
            self._raise_unless_retrying(call, attempt, asked_wait)
            # Retries are ours, so only the attempt that succeeds is the app's time.
            scope.clock.credit(scope.clock.elapsed - started)
            backoff = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT) * random.uniform(0.75, 1)
            if asked_wait is not None:
                self._quiet_until = max(self._quiet_until, monotonic() + asked_wait)
            else:
                await _sleep(scope, backoff)
            attempt += 1

    async def _send(self, scope: Scope, exchange: Exchange, body: bytes) -> float | None:
        """Returns how long the server asked us to wait, if it did."""
        try:
            with self._line.joined(scope.clock) if self._line else nullcontext():
                raw, headers = await self._http.request("POST", exchange.url, self._headers, body)
        except NoReply as error:
            self._tap.fail(exchange, str(error))
            if not error.connected and not self._has_answered:
                raise Unavailable(f"{error} {self._how_to_reach()}") from None
            return None
        self._tap.finish(exchange, raw, commit=self._role != "app")
        return None if raw.status == 200 else retry_after(headers)

    async def _wait_for_turn(self, scope: Scope, exchange: Exchange) -> None:
        if not self._http.is_open:
            with scope.clock.paused():
                self._http.session()
        while True:
            now = monotonic()
            turn = max(now, self._next_turn, self._quiet_until)
            if self.spec.rate_limit:
                self._next_turn = turn + 60 / self.spec.rate_limit
            if turn > now:
                await _sleep(scope, turn - now)
            if self._quiet_until <= monotonic():
                break
        exchange.sent_at = monotonic()

    def _raise_unless_retrying(self, call: ModelCall, attempt: int, asked_wait: float | None) -> None:
        error, where = call.reply.error or "", public_url(call.url)
        if call.status == 401 or (call.status == 403 and not self._has_answered):
            raise Unavailable(f"{where} refused the key ({error}). {self._how_to_authorise()}")
        if call.status == 404 or (call.status == 400 and not self._has_answered and is_unknown_model(error)):
            pull = f", or run `ollama pull {call.model}`" if self.endpoint.format.provider == "ollama" else ""
            raise Unavailable(
                f"{where} does not know the model `{call.model}` ({error}). Check the name and URL{pull}."
            )
        if 300 <= call.status < 400:
            raise Unavailable(f"{where} redirects elsewhere ({error}). Give the final address as the model's `url`.")
        if call.status == 402 or "exceeded your current quota" in error or (asked_wait or 0) > _LONGEST_RETRY_AFTER:
            raise Unavailable(f"{where} takes no more calls for now ({error}).")
        if call.status not in _RETRIED and 0 < call.status < 500:
            raise AppError(f"The model call failed: {error}")
        if attempt >= self.spec.retries:
            if error.startswith("Cannot reach"):
                raise Unavailable(f"{error} {self._how_to_reach()}")
            raise AppError(f"The model call failed {attempt + 1} times: {error}")

    def _how_to_reach(self) -> str:
        start = "Start it with `ollama serve`" if self.endpoint.format.provider == "ollama" else "Start the server"
        return f"{start}, or correct the model's `url`."

    def _how_to_authorise(self) -> str:
        if self.endpoint.key_variable is None:
            return "No key was sent, since the suite gives a `url`: name the key's variable with `key_env`."
        return f"Check {self.endpoint.key_variable}."


def is_unknown_model(error: str) -> bool:
    """Gateways answer 400, not 404, for a model that they lack."""
    error = error.lower()
    signs = ("not found", "does not exist", "invalid model", "unknown model", "not a valid model")
    return "model" in error and any(sign in error for sign in signs)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. Like the vendors' SDKs, this prefers the header in milliseconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "").strip()).replace(".", "", 1).isdecimal():
            return float(value) * unit
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time()) if date else None


async def _sleep(scope: Scope, seconds: float) -> None:
    import asyncio

    with scope.clock.paused():
        await asyncio.sleep(seconds)
