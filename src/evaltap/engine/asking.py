"""Model calls outside any run."""

import math

from evaltap.core.clock import Clock
from evaltap.core.errors import AppError
from evaltap.core.trace import Reply
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.models import HOSTED_CONCURRENCY, ModelClient, ModelSpec
from evaltap.store import Store
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay
from evaltap.wire import Message

_SECONDS_A_CALL = 300


def ask_all(spec: ModelSpec, prompts: list[str]) -> list[Reply]:
    """One reply to each prompt, in order. A call that failed has its `error` set. Raises `Unavailable`."""
    host = OwnLoop()
    with Store() as store:
        asking = host.loop.create_task(_ask_all(store, spec, prompts))
        try:
            return run_blocking(host.wait(asking))
        finally:
            # After Ctrl-C its calls would go on when the loop next turns.
            if asking.cancel():
                import asyncio

                run_blocking(host.wait(asyncio.gather(asking, return_exceptions=True)))


async def _ask_all(store: Store, spec: ModelSpec, prompts: list[str]) -> list[Reply]:
    import asyncio

    http = Http()
    client = ModelClient(spec, Tap(store, Replay(store.replies, "writer", "live")), http, role="writer")
    turns = asyncio.Semaphore(1 if client.endpoint.is_local else HOSTED_CONCURRENCY)

    async def ask(number: int, prompt: str) -> Reply:
        async with turns:
            try:
                async with asyncio.timeout(_SECONDS_A_CALL):
                    return await client.ask(Scope(str(number), 0, Clock(math.inf)), [Message("user", prompt)])
            except (AppError, TimeoutError) as error:
                return Reply(error=store.secrets.mask_text(str(error)) or "The model call timed out.")

    calls = [asyncio.create_task(ask(number, prompt)) for number, prompt in enumerate(prompts)]
    try:
        return await asyncio.gather(*calls)
    finally:
        for call in calls:
            call.cancel()
        await http.close()
