"""A service that takes the inputs as a JSON body."""

from typing import Any

import msgspec
from msgspec import Struct

from evaltap.core.case import Case
from evaltap.core.errors import AppError
from evaltap.core.jsondata import content_hash, to_json
from evaltap.core.run import TargetIdentity
from evaltap.core.urls import public_url, require_http_url
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http, NoReply
from evaltap.targets.target import Target


class HttpSpec(Struct, frozen=True, omit_defaults=True):
    url: str


class HttpTarget(Target):
    def __init__(self, spec: HttpSpec) -> None:
        require_http_url(spec.url)
        self._spec = spec
        self.identity = TargetIdentity("http", public_url(spec.url), content_hash(public_url(spec.url)))

    async def open(self, tap: Tap, http: Http) -> None:
        tap.secrets.add_request(self._spec.url, {})
        self._http = http

    async def call(self, case: Case, scope: Scope) -> Any:
        headers = {"content-type": "application/json"}
        try:
            reply, _ = await self._http.request("POST", self._spec.url, headers, to_json(case.inputs))
        except NoReply as error:
            raise AppError(str(error)) from None
        if not 200 <= reply.status < 300:
            raise AppError(f"The service answered HTTP {reply.status}.")
        return msgspec.json.decode(reply.body) if "json" in reply.content_type else reply.body.decode(errors="replace")
