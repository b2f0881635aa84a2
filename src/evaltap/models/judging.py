"""Calls to judges: constrained where the server can, retried until readable, and reused where the run allows."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

from msgspec import structs

from evaltap.core.answer import without_reasoning
from evaltap.core.errors import AppError, CheckError, InputError, Unanswered, Unavailable
from evaltap.core.jsondata import to_json
from evaltap.core.question import Question, Unreadable
from evaltap.core.run import ModelIdentity
from evaltap.core.trace import ModelCall
from evaltap.core.urls import split_url
from evaltap.models.client import ModelClient
from evaltap.models.spec import HOSTED_CONCURRENCY, Endpoint, ModelSpec, resolve
from evaltap.store import ReplyKey
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.ollama import ask_ollama
from evaltap.tap.replay import Replay, request_hash
from evaltap.tap.tap import Keeper
from evaltap.wire import Message

# What each attempt adds. At temperature 0, asking the same again would get the same again.
_REMINDERS = (
    "",
    "\n\nReply with the JSON object alone. Do not quote the answer.",
    "\n\nYour whole reply must be one short JSON object, in the form that was given.",
)
# A small model may ramble until its tokens run out. Hosted APIs refuse this keyword, and do not need it.
_LOCAL_REASON_CHARACTERS = 400
_LOCAL_MAX_TOKENS = 2048
_TOO_LONG = (
    *("context length", "context size", "context window", "context limit", "too long", "too many tokens"),
    *("maximum number of tokens allowed", "input tokens exceed", "maximum input length"),
)
_RAW_REPLY = 2_000


def identify(
    specs: list[ModelSpec], replay: Replay, earlier: Callable[[], Iterable[ModelIdentity]]
) -> list[ModelIdentity]:
    """Where a server cannot be asked, only stored verdicts can serve, and those are of the `earlier` weights."""
    found: dict[tuple[str, str], ModelIdentity] = {}
    for endpoint in map(resolve, specs):
        if (key := (split_url(endpoint.url)[0], endpoint.model)) in found:
            continue
        found[key] = model = ModelIdentity(endpoint.model, key[0], endpoint.params)
        if endpoint.is_local and replay.mode != "offline":
            spread = replay.servers.origins if replay.servers and replay.servers.has(key[0]) else [key[0]]
            model.digest = next(filter(None, (ask_ollama(each, model.name).get("digest") for each in spread)), None)
        if endpoint.is_local and model.digest is None and (replay.mode != "live" or replay.resumed):
            model.digest = next((each.digest for each in earlier() if (each.origin, each.name) == key), None)
    return list(found.values())


class Judges:
    """One run's judges. They have taps of their own, so that no variant touches them."""

    def __init__(
        self,
        store: Keeper,
        http: Http,
        replay: Replay,
        specs: list[ModelSpec],
        identities: list[ModelIdentity] | None = None,
    ) -> None:
        self.identities = identify(specs, replay, tuple) if identities is None else identities
        self._specs = specs
        self._endpoints = {id(spec): resolve(spec) for spec in specs}
        local = [replay.servers_for(each.url) for each in self._endpoints.values() if each.is_local]
        self.concurrency = min(local, default=HOSTED_CONCURRENCY)
        self._http = http
        self._stored = Tap(store, replay)
        self._live = Tap(store, structs.replace(replay, mode="live", resumed=False))
        weights = {(each.origin, each.name): each.digest for each in self.identities if each.digest}
        self._stored.weights = self._live.weights = weights
        self._clients: dict[bytes, ModelClient] = {}
        # By judge: which of our own settings its server has refused.
        self._refused: dict[bytes, set[str]] = {}
        # Why no judge call can succeed, once that is known. The run then stops.
        self.unavailable: Unavailable | None = None

    def require_keys(self) -> None:
        """Raises `InputError` if a judge needs a key that is not set."""
        for spec in self._specs:
            self._client(spec)

    def _client(self, spec: ModelSpec) -> ModelClient:
        if (key := to_json(spec)) not in self._clients:
            self._clients[key] = ModelClient(spec, self._live, self._http, role="judge")
        return self._clients[key]

    async def ask(self, scope: Scope, spec: ModelSpec, question: Question) -> Any:
        """The calls that it took are added to `scope`."""
        endpoint = self._endpoints[id(spec)]
        for call in self._recall(scope, endpoint, question):
            try:
                verdict = _read(call, question)
            except Unreadable:
                continue  # An unreadable reply is never reused.
            scope.calls.append(call)
            return verdict
        if self._stored.replay.mode == "offline":
            raise CheckError("offline, and no verdict on this answer is recorded; run once without --offline")
        for reminder in _REMINDERS:
            call = await self._call(scope, endpoint, spec, question, reminder)
            try:
                return _read(call, question)
            except Unreadable as error:
                problem = error
        raw = call.reply.text[:_RAW_REPLY] or call.reply.reasoning[:_RAW_REPLY]
        raise CheckError(f"no verdict from the judge in {len(_REMINDERS)} tries: {problem}. Its last reply: {raw}")

    def _recall(self, scope: Scope, endpoint: Endpoint, question: Question) -> Iterator[ModelCall]:
        replay = self._stored.replay
        if replay.mode == "live" and not replay.resumed:
            return
        origin, path = split_url(endpoint.url)
        source = self._stored.source_of(origin, endpoint.model)
        for reminder, refused in product(_REMINDERS, (set(), {"schema"}, {"temperature"}, {"schema", "temperature"})):
            request = _request(endpoint, question, reminder, refused)
            if replay.find(
                ReplyKey(request_hash(endpoint.format, path, request), scope.repeat, 0, scope.case_id), source
            ):
                alone = Scope(scope.case_id, scope.repeat, scope.clock)
                self._stored.begin(alone, endpoint.format, endpoint.url, request, role="judge")
                yield from alone.calls

    async def _call(
        self, scope: Scope, endpoint: Endpoint, spec: ModelSpec, question: Question, reminder: str
    ) -> ModelCall:
        refused = self._refused.setdefault(to_json(spec), set())
        dropped = set(refused)
        while True:
            scope.asked.clear()
            scope.clock.restart()  # Each call has the whole time limit.
            try:
                await self._client(spec).send(scope, _request(endpoint, question, reminder, dropped))
            except (Unavailable, InputError) as error:
                self.unavailable = Unavailable(f"The judge cannot be asked. {error}")
                raise self.unavailable from None
            except AppError as error:
                # A rate limit may speak of too many tokens as well.
                if scope.calls[-1].status != 429 and any(sign in str(error).lower() for sign in _TOO_LONG):
                    raise _too_long() from None
                setting = "temperature" if "temperature" in str(error) else "schema"
                if scope.calls[-1].status not in (400, 422) or setting in dropped:
                    raise CheckError(f"the judge could not be asked. {error}") from None
                dropped.add(setting)
            else:
                # Only now is it known that these were the cause.
                refused |= dropped
                return scope.calls[-1]


def _request(endpoint: Endpoint, question: Question, reminder: str, refused: set[str]) -> dict[str, Any]:
    params: dict[str, Any] = {} if "temperature" in refused else {"temperature": 0}
    schema = question.schema
    if endpoint.is_local:
        params["max_tokens"] = _LOCAL_MAX_TOKENS
        if "reason" in (fields := schema["properties"]):
            reason = fields["reason"] | {"maxLength": _LOCAL_REASON_CHARACTERS}
            schema = schema | {"properties": fields | {"reason": reason}}
    provider = endpoint.format.provider
    if provider == "ollama":
        params["truncate"] = False
    if "schema" not in refused:
        constraints = {
            "ollama": {"format": schema},
            "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
            "openai": {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "verdict", "strict": True, "schema": schema},
                }
            },
        }
        params |= constraints[provider]
    messages = [Message("system", question.system), Message("user", question.user + reminder)]
    return endpoint.format.build_request(endpoint.model, messages, params | endpoint.params)


def _read(call: ModelCall, question: Question) -> Any:
    if call.prompt_cut:
        raise _too_long()
    if call.reply.halted_by:
        raise Unreadable(f"the provider withheld its reply ({call.reply.halted_by})")
    if call.reply.cut_short:
        raise Unreadable("its reply was cut short by the token limit; raise `max_tokens` under the judge's `model`")
    try:
        text = without_reasoning(call.reply.text)
    except Unanswered as error:
        raise Unreadable(str(error)) from None
    # A closing tag that the judge only quotes would hide all that it said before.
    return question.read(call.reply.text if re.search(r"(?i)/(?:think|thought)>", question.user) else text)


def _too_long() -> CheckError:
    return CheckError(
        "the text does not fit the judge's context; raise `num_ctx` under its `params`, or use a larger model"
    )
