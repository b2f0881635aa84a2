"""Model calls outside any run."""

import math
from typing import TYPE_CHECKING

from evaltap.core.clock import Clock
from evaltap.core.errors import AppError, Unavailable
from evaltap.core.trace import Reply
from evaltap.models.client import ModelClient
from evaltap.models.spec import ModelSpec
from evaltap.store import Store
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.replay import Replay
from evaltap.wire import Message

if TYPE_CHECKING:
    from concurrent.futures import Future

HOSTED_CONCURRENCY = 8
_SECONDS_A_CALL = 300


def ask_all(spec: ModelSpec, prompts: list[str]) -> list[Reply]:
    """One reply to each prompt, in order. A call that failed has its `error` set. Raises `Unavailable`."""
    import asyncio
    from concurrent.futures import Future, ThreadPoolExecutor

    interrupted = Future[None]()
    # On a thread of its own, since the caller's may be a notebook's, with a loop already running.
    with Store() as store, ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, _ask_all(store, spec, prompts, interrupted)).result()
        except KeyboardInterrupt:
            interrupted.set_result(None)
            raise
        except Unavailable as error:
            raise Unavailable(store.secrets.mask_text(str(error))) from None


async def _ask_all(store: Store, spec: ModelSpec, prompts: list[str], interrupted: "Future[None]") -> list[Reply]:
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
    replies = asyncio.gather(*calls)
    asyncio.wrap_future(interrupted).add_done_callback(lambda _: replies.cancel())
    try:
        return await replies
    finally:
        for call in calls:
            call.cancel()
        await http.close()
