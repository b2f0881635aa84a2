"""Asks the model the same questions now and then, to notice a change that its name does not show."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import structs

from evaltap.checks.judge import judge_model
from evaltap.core.clock import Clock
from evaltap.core.errors import AppError, InputError, Unavailable
from evaltap.core.jsondata import content_hash
from evaltap.core.monitor_settings import Probes
from evaltap.models.client import ModelClient
from evaltap.monitor.scratch import scratch_store
from evaltap.monitor.watcher import Watcher
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.ollama import ask_ollama
from evaltap.tap.replay import Replay
from evaltap.text.normalise import normalise, quote
from evaltap.wire import Message
from evaltap.wire.fields import string

# Even at temperature 0 an answer can vary. One is usual if all but one of this many agree, and gone if none has it.
_ASKS = 10
_SECONDS_A_CALL = 300

Ask = Callable[[], Awaitable[str]]


async def usual_answer(ask: Ask) -> str | None:
    [(answer, count)] = Counter([await ask() for _ in range(_ASKS)]).most_common(1)
    return answer if count >= _ASKS - 1 else None


async def is_gone(ask: Ask, usual: str) -> bool:
    for _ in range(_ASKS):
        if await ask() == usual:
            return False
    return True


class Prober:
    def __init__(self, probes: Probes, watcher: Watcher, http: Http) -> None:
        try:
            spec = judge_model(probes.model)
        except InputError as error:
            raise error.under("monitor", "probes", "model") from None
        self._spec = structs.replace(spec, temperature=spec.temperature or 0)
        self._prompts, self._watcher, self._http = probes.prompts, watcher, http
        self._latest = ""

    async def probe(self) -> None:
        with scratch_store() as store:
            try:
                client = ModelClient(self._spec, Tap(store, Replay(store.replies, "probe")), self._http, role="probe")
                for prompt in self._prompts:
                    await self._probe(prompt, partial(self._ask, client, prompt))
            except (AppError, Unavailable, InputError, TimeoutError) as error:
                self._watcher.skip("rounds of probes that failed", store.secrets.mask_text(str(error)) or "Timed out.")
                self._watcher.fault("probe", "The last round of probes failed.")
            else:
                self._watcher.mend("probe")

    async def _probe(self, prompt: str, ask: Ask) -> None:
        known, key = self._watcher.state.probes, content_hash([self._spec.name, prompt])
        if usual := known.get(key):
            if not await is_gone(ask, usual):
                return
            message = (
                f"`{self._spec.name}` has changed its answer to {quote(prompt)}. It now says {quote(self._latest)}."
            )
            self._watcher.alerts.raise_alert("probe", message)
            del known[key]
        elif key in known:
            return
        known[key] = await usual_answer(ask)
        if known[key] is None:
            self._watcher.notify(f"The probe {quote(prompt)} is left out: its answer varies. Ask for a shorter one.")

    async def _ask(self, client: ModelClient, prompt: str) -> str:
        async with asyncio.timeout(_SECONDS_A_CALL):
            reply = await client.ask(Scope("probe", 0, Clock(math.inf)), [Message("user", prompt)])
        if reply.model:
            self._watcher.alerts.see_model(client.endpoint.model, reply.model)
        self._latest = " ".join(normalise(reply.text).split())
        return content_hash(self._latest)


async def look_up_digests(models: dict[str, str], watcher: Watcher) -> None:
    """Ollama keeps a model's name when it is pulled anew. `models` gives each one's server."""
    for model, origin in models.items():
        if digest := string((await asyncio.to_thread(ask_ollama, origin, model)).get("digest")):
            watcher.alerts.see_digest(model, digest)
