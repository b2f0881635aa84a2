"""What happens to a model call, whichever way it came in."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import Any, Protocol
from urllib.parse import urlsplit

import msgspec

from evaltap import wire
from evaltap.core.errors import AppError, Unavailable
from evaltap.core.jsondata import as_data, to_json
from evaltap.core.limits import MAX_BODY_BYTES, MEBIBYTE
from evaltap.core.secrets import Secrets
from evaltap.core.trace import ModelCall, Reply
from evaltap.core.urls import is_local, public_url, split_url
from evaltap.core.variant import Variant
from evaltap.store import RecordedReply, ReplyKey
from evaltap.tap.budget import SPENT
from evaltap.tap.exchange import Exchange, RawReply
from evaltap.tap.high_stakes import HighStakes
from evaltap.tap.prices import Price, Pricer
from evaltap.tap.replay import Replay, request_hash
from evaltap.tap.scope import Scope
from evaltap.tap.servers import Servers
from evaltap.wire import Format
from evaltap.wire.body import GAVE_UP
from evaltap.wire.body import UNFINISHED as NO_FINAL_EVENT

UNFINISHED = "The call had not ended when the case did."
# No SDK retries this status.
_REFUSED = 400


class Keeper(Protocol):
    """The store, or what stands for it in another process."""

    @property
    def secrets(self) -> Secrets: ...

    @property
    def commit(self) -> Callable[[], None]: ...


class Tap:
    """One run's tap. Any thread may call it."""

    def __init__(
        self, store: Keeper, replay: Replay, variant: Variant | None = None, high_stakes: Collection[str] = ()
    ) -> None:
        self.secrets = store.secrets
        self.replay = replay
        self.variant = variant
        self.high_stakes = HighStakes(high_stakes) if high_stakes else None
        # The parts of the variant that have changed a request.
        self.applied: set[str] = set()
        # By URL: calls that belonged to no case, and calls in an unknown format.
        self.stray_calls: Counter[str] = Counter()
        self.unknown_calls: Counter[str] = Counter()
        # Whose share of a budget a call of no case takes.
        self.stray_role = "app"
        self.saw_call = False
        self.saw_local_server = False
        # The origins whose replies have shown them to be Ollama, on whatever port.
        self.ollama_origins: set[str] = set()
        # By origin and model, the digests that are known before any call. Other weights' replies are not reused.
        self.weights: dict[tuple[str, str], str] = {}
        # Why no call may leave, once that is known. The run then stops.
        self.halt: Unavailable | None = None
        # Around slow work of ours, which holds up other cases too.
        self.standing_still: Callable[[], AbstractContextManager[None]] = nullcontext
        # The run is over, and its store may be shut. A reply can still come to a thread that was left behind.
        self.closed = False
        self._store = store
        self._pricers: dict[tuple[str, str], Pricer] = {}
        self._lock = threading.RLock()

    def intercept(self, scope: Scope | None, url: str, headers: Mapping[str, str], body: bytes) -> Exchange | None:
        """Take a POST of the app's. None if it is no model call that we can read: let it go untouched."""
        path = split_url(url)[1]
        if not wire.may_be_model_call(path):
            return None
        request = _parse(body)
        format = wire.detect(path, request) if request is not None else None
        is_opaque = request is None and _may_hide_a_request(headers, body)
        if format is None and not is_opaque and not wire.looks_like_model_call(path, request or {}):
            return None
        self.secrets.add_request(url, headers)
        if format is None or request is None:
            return self._meet_unknown(scope, url)
        exchange = self.begin(scope, format, url, request)
        if exchange.server and exchange.body is None:
            exchange.body = body  # The ways in look at the URL only when there is a body.
        return exchange

    def begin(
        self,
        scope: Scope | None,
        format: Format,
        url: str,
        request: dict[str, Any],
        *,
        role: str = "app",
        price: Price | None = None,
    ) -> Exchange:
        """Rewrite a call, and answer it if it must not or need not reach the model."""
        if scope is not None and scope.state == "stopped":
            return Exchange(url, answer=_refusal(format, "This case has ended and may make no more model calls."))
        exchange = Exchange(url, format=format, hold=bool(self.high_stakes))
        if self.variant and role == "app":
            request = self._rewrite(exchange, format, self.variant, request)
        if self.high_stakes:
            self.high_stakes.notice(request)
        if self.high_stakes and _asks_for_several(format, request):
            return Exchange(url, answer=_refusal(format, "Several replies to one request cannot be checked for tools."))
        if scope is None or scope.state == "finished":
            return self._meet_stray(exchange, format, request)

        self.saw_call |= role == "app"
        origin, path = split_url(exchange.url)
        call = ModelCall(format.name, origin + path, format.model(path, request), request, Reply(error=UNFINISHED), 0)
        call.role, call.started = role, scope.clock.elapsed
        hashed = request_hash(format, path, request)
        with self._lock:
            nth = scope.asked[hashed] = scope.asked.get(hashed, -1) + 1
            scope.calls.append(call)
        exchange.scope, exchange.call = scope, call
        exchange.key = key = ReplyKey(hashed, scope.repeat, nth, scope.case_id)

        if recorded := self.replay.find(key, self.source_of(origin, call.model)):
            call.replayed, call.seconds, call.cost = True, recorded.seconds, recorded.cost
            scope.saved_seconds += recorded.seconds if role == "app" else 0.0
            exchange.answer = self.finish(exchange, RawReply(200, recorded.content_type, recorded.body.encode()))
        elif self.replay.mode == "offline":
            scope.calls.remove(call)
            scope.faults[hashed] = self.replay.explain_miss(format, request, key)
            exchange.answer = _refusal(format, scope.faults[hashed])
        elif self.replay.budget and not self.replay.budget.take(role):
            self._end(exchange, _REFUSED, Reply(error=SPENT))
            scope.faults[hashed] = SPENT
            exchange.answer = _refusal(format, SPENT)
        else:
            if (pricer := self._pricers.get((origin, call.model))) is None:
                with scope.clock.paused(), self.standing_still():
                    pricer = self._pricers[origin, call.model] = Pricer(format.provider, origin, call.model, price)
                self.saw_local_server |= format.provider == "ollama" or is_local(origin)
            exchange.pricer = pricer
            if self.replay.servers and self.replay.servers.has(origin):
                self._spread(exchange, self.replay.servers, format, scope, call.model)
            exchange.sent_at = monotonic()
        return exchange

    def source_of(self, origin: str, model: str) -> str:
        """What a reply is stored as coming from."""
        return f"{origin}#{digest}" if (digest := self.weights.get((origin, model))) else origin

    def finish(self, exchange: Exchange, raw: RawReply, *, commit: bool = True) -> RawReply:
        """Take the whole reply, or all that came before the connection broke. Returns what the app must get.

        Without `commit`, the caller commits before anything else can go wrong.
        """
        format, scope, call = exchange.format, exchange.scope, exchange.call
        if format is None or exchange.ended:
            return raw
        if len(raw.body) > MAX_BODY_BYTES:
            reply = Reply(error=f"The reply is over the limit of {MAX_BODY_BYTES // MEBIBYTE} MiB.")
        else:
            reply = format.read_reply(raw.status, raw.body)
        self._end(exchange, raw.status, reply)
        if scope and call and exchange.key and not self.closed:
            if reply.error is None:
                self._keep(exchange, scope, call, exchange.key, raw)
                if commit and not call.replayed:
                    self._store.commit()
            elif 200 <= raw.status < 300:
                # No client raises on a cut stream, so the app would take half an answer for a whole one.
                scope.faults[exchange.key.request_hash] = f"The model's reply was broken: {reply.error}"
        return self._guard(format, scope, reply, raw) if self.high_stakes else raw

    def abandon(self, exchange: Exchange, raw: RawReply) -> None:
        """The app closed the reply, of which `raw` is what had come. SDKs do that at a stream's final event."""
        if exchange.format is None or exchange.ended:
            return
        raw = with_ending(raw)
        error = exchange.format.read_reply(raw.status, raw.body).error
        if error is None or error.startswith(GAVE_UP) or not 200 <= raw.status < 300:
            self.finish(exchange, raw)
        elif error != NO_FINAL_EVENT and (b'"error"' in raw.body[-2000:] or b"response.failed" in raw.body):
            self.finish(exchange, raw)  # SDKs also close it at an error event.
        else:
            self._end(exchange, raw.status, Reply(error="The app closed the stream before its end."))

    def fail(self, exchange: Exchange, message: str) -> None:
        """No reply came: the server was unreachable, or the app gave up waiting."""
        if not exchange.ended:
            self._end(exchange, 0, Reply(error=message))

    def _spread(self, exchange: Exchange, servers: Servers, format: Format, scope: Scope, model: str) -> None:
        """Only the address on the wire changes. The trace and the recording keep the one that the app asked for."""
        try:
            with scope.clock.paused(), self.standing_still():
                exchange.server = servers.take(model)
        except Unavailable as error:
            self.halt, scope.faults["servers"] = error, str(error)
            self._end(exchange, _REFUSED, Reply(error=str(error)))
            exchange.answer = _refusal(format, str(error))
            return
        asked, (scheme, _, host) = urlsplit(exchange.url), exchange.server.partition("://")
        credentials = "".join(asked.netloc.rpartition("@")[:2])
        exchange.url = asked._replace(scheme=scheme, netloc=credentials + host).geturl()

    def _end(self, exchange: Exchange, status: int, reply: Reply) -> None:
        exchange.ended = True
        if exchange.server and self.replay.servers:
            self.replay.servers.give_back(exchange.server, status)
        scope, call, key = exchange.scope, exchange.call, exchange.key
        cost = exchange.pricer.cost(reply) if exchange.pricer else None
        if exchange.pricer and self.replay.budget:
            self.replay.budget.pay(cost if reply.error is None else cost or 0.0)
        if scope is None or call is None or key is None:
            return
        call.status, call.reply = status, reply
        if exchange.pricer:
            call.seconds, call.cost = monotonic() - exchange.sent_at, cost
        with self._lock:
            # A retry takes the failed attempt's place, so that a replay finds its reply at the first try.
            if reply.error is not None and scope.asked[key.request_hash] == key.nth:
                scope.asked[key.request_hash] -= 1

    def _keep(self, exchange: Exchange, scope: Scope, call: ModelCall, key: ReplyKey, raw: RawReply) -> None:
        assert exchange.format is not None
        scope.faults.pop(key.request_hash, None)
        call.prompt_cut = wire.prompt_was_cut(exchange.format, call.request, call.reply)
        # Replayed ones too: a run's recording is then whole, whichever runs are deleted.
        replies, origin, body = self.replay.replies, split_url(call.url)[0], raw.body.decode(errors="replace")
        if not call.replayed and (exchange.format.provider == "ollama" or '"fp_ollama"' in body):
            self.ollama_origins.add(origin)
        request = replies.parts.pack(call.request)
        source = self.source_of(origin, call.model)
        recorded = RecordedReply(call.format, source, request, raw.content_type, body, call.seconds, call.cost)
        replies.add(self.replay.run_id, key, recorded)

    def _rewrite(self, exchange: Exchange, format: Format, variant: Variant, request: dict[str, Any]) -> dict[str, Any]:
        path = split_url(exchange.url)[1]
        new_path, new_request, applied = format.rewrite(path, request, variant)
        if not applied:
            return request
        self.applied |= applied
        exchange.body = to_json(new_request)
        if new_path != path:
            exchange.url = urlsplit(exchange.url)._replace(path=new_path).geturl()
        return new_request

    def _guard(self, format: Format, scope: Scope | None, reply: Reply, raw: RawReply) -> RawReply:
        if reply.error is not None and 200 <= raw.status < 300:
            return _refusal(format, f"A reply that cannot be read may call a high-stakes tool: {reply.error}")
        names = self.high_stakes.asked_in(reply) if self.high_stakes else []
        if not names:
            return raw
        for call in reply.tool_calls:
            call.blocked = True
        message = f"Stopped for review: the model called the high-stakes tool `{'`, `'.join(names)}`."
        if scope is not None:
            scope.faults["high stakes"] = message
            scope.flag("needs review")
        return _refusal(format, message)

    def _meet_stray(self, exchange: Exchange, format: Format, request: dict[str, Any]) -> Exchange:
        self.stray_calls[public_url(exchange.url)] += 1
        if self.replay.mode == "offline":
            exchange.answer = _refusal(format, "Offline, and this call belongs to no case.")
        elif self.replay.budget and not self.replay.budget.take(self.stray_role):
            exchange.answer = _refusal(format, SPENT)
        elif self.replay.budget:
            origin, path = split_url(exchange.url)
            exchange.pricer = Pricer(format.provider, origin, format.model(path, request), None)
        return exchange

    def _meet_unknown(self, scope: Scope | None, url: str) -> Exchange | None:
        self.unknown_calls[public_url(url)] += 1
        if scope is not None:
            scope.flag("model call in an unknown format")
        if self.replay.mode == "offline":
            why = "it cannot be replayed offline"
        elif self.high_stakes:
            why = "it cannot be checked for high-stakes tools"
        elif self.replay.budget:
            why = "it cannot be held to a budget"
        elif scope is not None and scope.state == "stopped":
            why = "its case has ended"
        else:
            return None
        message = f"Refused a model call in an unknown format to {public_url(url)}: {why}."
        if scope is not None:
            scope.faults["unknown format"] = message
        return Exchange(url, answer=_refusal(wire.FORMATS["openai-chat"], message))


def _parse(body: bytes) -> dict[str, Any] | None:
    try:
        try:
            request = msgspec.json.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            import json

            # Python's encoder, which the SDKs use, lets NaN and half an emoji through.
            request = as_data(json.loads(body))
    except (ValueError, RecursionError, AppError):
        return None
    return request if isinstance(request, dict) else None


def with_ending(raw: RawReply) -> RawReply:
    """LiteLLM closes Anthropic's stream once it has the stop reason. The one event after that holds nothing."""
    events = raw.body.rpartition(b"\n\n")[0]
    last = events.rpartition(b"\n\n")[2]
    if not last.startswith(b"event: message_delta") or not re.search(rb'"stop_reason":\s*"', last):
        return raw
    return RawReply(
        raw.status, raw.content_type, events + b'\n\nevent: message_stop\ndata: {"type":"message_stop"}\n\n'
    )


def _may_hide_a_request(headers: Mapping[str, str], body: bytes) -> bool:
    """Compressed or broken JSON may. A form that sends an e-mail to `/messages` does not."""
    content_type = next((value.lower() for name, value in headers.items() if name.lower() == "content-type"), "")
    is_other = content_type.startswith(("application/x-www-form", "multipart/", "text/")) or body[:1] in (b"", b"[")
    return body.startswith(b"{") or not is_other


def _asks_for_several(format: Format, request: dict[str, Any]) -> bool:
    params = format.params(request)
    return any(params.get(name) not in (None, 1) for name in ("n", "candidateCount"))


def _refusal(format: Format, message: str) -> RawReply:
    return RawReply(_REFUSED, "application/json", format.error_body(f"evaltap: {message}"))
