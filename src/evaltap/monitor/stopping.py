"""Runs a long-lived service until it is told to stop."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.05


def run_until(stop: threading.Event, service: Coroutine[Any, Any, T]) -> T:
    """A first Ctrl-C or SIGTERM sets `stop`, for the service to end in good order. A second ends the process."""

    def ask_to_stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        # On a thread of its own, since the caller's may be a notebook's, with a loop already running.
        with ThreadPoolExecutor(1, "evaltap-service") as thread:
            running = thread.submit(asyncio.run, service)
            while not running.done():
                wait([running], timeout=4 * POLL_SECONDS)  # Only this thread can handle a signal.
            return running.result()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


async def pause(stop: threading.Event, seconds: float = float("inf")) -> None:
    """For this long, or until `stop`."""
    loop = asyncio.get_running_loop()
    end = loop.time() + seconds
    while not stop.is_set() and loop.time() < end:
        await asyncio.sleep(POLL_SECONDS)
