"""Posts alerts. The URL is a secret in most services, so it is never stored or printed."""

import asyncio
from html import escape

from evaltap.core.errors import InputError
from evaltap.core.jsondata import to_json
from evaltap.core.urls import require_http_url, split_url
from evaltap.monitor.state import Alert
from evaltap.tap.http import Http, NoReply

_SECONDS = 10


class Webhook:
    def __init__(self, url: str, suite: str, http: Http) -> None:
        try:
            require_http_url(url)
        except InputError as error:
            raise error.without_paths().at("The webhook") from None
        self._url, self._suite, self._http = url, suite, http

    async def post(self, alert: Alert) -> str | None:
        """Returns why it was not taken, if it was not."""
        # Slack and its kind show `text`, and would act on a mention in a model's words.
        text = escape(f"evaltap, {self._suite}: {alert.message}", quote=False)
        body = {"text": text, "suite": self._suite, "kind": alert.kind, "message": alert.message, "time": alert.time}
        try:
            async with asyncio.timeout(_SECONDS):
                reply, _ = await self._http.request(
                    "POST", self._url, {"content-type": "application/json"}, to_json(body)
                )
        except (NoReply, TimeoutError) as error:
            return str(error) or f"{split_url(self._url)[0]} did not answer."
        return None if 200 <= reply.status < 300 else f"{split_url(self._url)[0]} answered HTTP {reply.status}."
