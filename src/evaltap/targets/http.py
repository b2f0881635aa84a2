"""A service that answers each case's HTTP request. A request is never sent twice."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec
from aiohttp.helpers import parse_mimetype

from evaltap.core.case import Case, for_each_case
from evaltap.core.errors import AppError, InputError, Unavailable
from evaltap.core.jsondata import content_hash
from evaltap.core.limits import MAX_BODY_BYTES, MEBIBYTE
from evaltap.core.run import TargetIdentity
from evaltap.core.urls import public_url, split_url
from evaltap.tap import RawReply, Scope, Tap
from evaltap.tap.http import Http, NoReply, proxy_for
from evaltap.tap.proxy_upstreams import find_upstreams
from evaltap.targets.http_request import HttpSpec, RequestTemplate
from evaltap.targets.service_calls import ServiceCalls
from evaltap.targets.target import Target
from evaltap.text.select import JsonPath

_EXCERPT_CHARACTERS = 300
# A process that is going down may close its connections just before its port.
_DYING_SECONDS = 0.1
_PORTS = {"http": 80, "https": 443}


class HttpTarget(Target):
    """Problems have paths relative to the suite's `target`."""

    opens_on_loop = True

    def __init__(self, spec: HttpSpec, upstreams: Mapping[str, str]) -> None:
        try:
            self._request = RequestTemplate(spec)
        except InputError as error:
            raise error.under("http") from None
        try:
            self._answer = JsonPath(spec.answer) if spec.answer else None
        except InputError as error:
            raise error.under("http", "answer") from None
        self._spec = spec
        self._upstreams = find_upstreams(os.environ, upstreams) if spec.tap_port else {}
        self._origin = split_url(self._request.url)[0]
        self._calls: ServiceCalls | None = None
        self._has_answered = False
        label = public_url(spec.url) if "://" in spec.url else spec.url.partition("?")[0]
        self.identity = TargetIdentity("http", label, content_hash((self._origin, spec, dict(upstreams))))

    def prepare(self, cases: Sequence[Case]) -> None:
        try:
            for_each_case(cases, lambda case: self._request.fill(case.inputs))
        except InputError as error:
            raise error.under("http") from None

    async def open(self, tap: Tap, http: Http) -> None:
        self._http, self._secrets = http, tap.secrets
        tap.secrets.add_request(self._request.url, self._request.headers)
        for value in self._request.secrets:
            tap.secrets.add(value)
            tap.secrets.add(value.rpartition(" ")[2])  # After "Bearer".
        if self._spec.tap_port:
            self._calls = ServiceCalls(tap, http, self._upstreams)
            await self._calls.proxy.start(self._spec.tap_port, self._calls.attribute)
        elif tap.variant or tap.high_stakes or tap.replay.mode != "live":
            what = "A variant" if tap.variant else "`high_stakes`" if tap.high_stakes else "Replay"
            fix = "Set `tap_port` under `http`, and point the service at it: see docs/targets.md."
            raise InputError(f"{what} needs the service's model calls, which the tap does not see.", fix)
        http.session()

    async def call(self, case: Case, scope: Scope) -> Any:
        await asyncio.sleep(0)  # The loop stood still during scoring: let it see which connections were closed.
        send = partial(self._send, *self._request.fill(case.inputs))
        try:
            reply = await (self._calls.during(case, scope, send) if self._calls else send({}))
        except NoReply as error:
            if not error.connected:
                raise Unavailable(f"{error} Start the service, or correct its `url`.") from None
            if await self._has_died():
                raise Unavailable(f"{self._origin} went down during case {case.id}. Start it again.") from None
            raise AppError(str(error)) from None
        if len(reply.body) > MAX_BODY_BYTES:
            raise AppError(f"The reply is over the limit of {MAX_BODY_BYTES // MEBIBYTE} MiB.")
        charset = parse_mimetype(reply.content_type).parameters.get("charset", "utf-8")
        text = reply.body.decode(charset, "replace").removeprefix("\ufeff")
        self._require_success(reply.status, text, scope)
        return self._output(text) if self._answer or "json" in reply.content_type.partition(";")[0] else text or None

    async def close(self) -> None:
        if self._calls:
            await self._calls.close()

    async def _send(self, url: str, body: bytes | None, headers: dict[str, str]) -> RawReply:
        return (await self._http.request(self._spec.method, url, self._request.headers | headers, body))[0]

    async def _has_died(self) -> bool:
        """Whether its port is closed. That takes a connection, but no request."""
        if proxy_for(self._origin):
            return False
        await asyncio.sleep(_DYING_SECONDS)
        address = urlsplit(self._origin)
        try:
            _, writer = await asyncio.open_connection(address.hostname, address.port or _PORTS[address.scheme])
        except OSError:
            return True
        writer.close()
        return False

    def _require_success(self, status: int, text: str, scope: Scope) -> None:
        if 200 <= status < 300:
            self._has_answered = True
            return
        said = f"HTTP {status}: {self._excerpt(text)}" if text.strip() else f"HTTP {status}"
        # A service may pass on its model's refusal, and then the tap knows the cause better.
        if (status == 401 or (status == 403 and not self._has_answered)) and not scope.calls:
            raise Unavailable(f"{self._origin} refused the key ({said}). Check `headers` under `http`.")
        if 300 <= status < 400:
            raise AppError(f"The service answered HTTP {status}, a redirect. Give the final address as `url`.")
        raise AppError(f"The service answered {said}")

    def _output(self, text: str) -> Any:
        try:
            data = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            raise AppError(f"The reply is not valid JSON: {self._excerpt(text)}") from None
        if self._answer is None:
            return data
        if not (found := self._answer.find(data)):
            raise AppError(f"The reply has nothing at `{self._answer.source}`: {self._excerpt(text)}")
        return found[0] if self._answer.singular else found

    def _excerpt(self, text: str) -> str:
        """Masked before it is cut, since a piece of a key may not be recognised."""
        words = " ".join(self._secrets.mask_text(text[: 20 * _EXCERPT_CHARACTERS]).split())
        return words[:_EXCERPT_CHARACTERS] + "…" * (len(words) > _EXCERPT_CHARACTERS)
