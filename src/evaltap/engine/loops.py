"""The event loop that async work runs on, and how the engine waits for it."""

import atexit
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_own = threading.local()


def run_blocking(engine: Coroutine[Any, Any, T]) -> T:
    """Run engine code that was given an `OwnLoop`. It never suspends, so the app's code finds no loop running."""
    try:
        engine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise AssertionError("the engine awaited something other than its loop")


class CallersLoop:
    """The loop on which the caller awaits the engine."""

    @property
    def loop(self) -> "asyncio.AbstractEventLoop":
        import asyncio

        _guard_transports()
        return asyncio.get_running_loop()

    async def wait(self, future: "asyncio.Future[T]") -> T:
        return await future

    async def breathe(self) -> None:
        """Let the caller's other tasks run, and its cancellation arrive."""
        import asyncio

        await asyncio.sleep(0)


class OwnLoop:
    """A loop that turns only while the engine waits, on the thread that loaded the app.

    It outlives the run: an app's async clients keep connections that belong to it.
    """

    @property
    def loop(self) -> "asyncio.AbstractEventLoop":
        if not hasattr(_own, "loop"):
            import asyncio

            _guard_transports()
            _own.loop = asyncio.new_event_loop()
            atexit.register(_close, _own.loop)
        loop: asyncio.AbstractEventLoop = _own.loop
        return loop

    async def wait(self, future: "asyncio.Future[T]") -> T:
        if not is_inside_loop():
            return _turn(self.loop, future)
        # A notebook's loop is running on this thread, and a thread can run only one.
        if not hasattr(_own, "helper"):
            from concurrent.futures import ThreadPoolExecutor

            _own.helper = ThreadPoolExecutor(1, "evaltap-loop")
        turning = _own.helper.submit(_turn, self.loop, future)
        try:
            result: T = turning.result()
        except KeyboardInterrupt:
            self.loop.call_soon_threadsafe(future.cancel)
            turning.exception()
            raise
        return result

    async def breathe(self) -> None:
        pass


Loop = CallersLoop | OwnLoop


def is_inside_loop() -> bool:
    if "asyncio" not in sys.modules:
        return False
    try:
        sys.modules["asyncio"].get_running_loop()
    except RuntimeError:
        return False
    return True


def _guard_transports() -> None:
    """Async checks drop clients as apps do, and may run where no hook is installed."""
    from asyncio import selector_events

    from evaltap.tap.hook.transports import guard_transports

    guard_transports(selector_events)


def _turn(loop: "asyncio.AbstractEventLoop", future: "asyncio.Future[T]") -> T:
    """Unlike `run_until_complete`, this outlasts a task that exits and a stop left over from an interrupted wait."""
    future.add_done_callback(lambda _: loop.stop())
    while not future.done():
        with suppress(SystemExit):
            loop.run_forever()
    return future.result()


def _close(loop: "asyncio.AbstractEventLoop") -> None:
    if not loop.is_running():
        loop.set_exception_handler(lambda *_: None)  # Tasks of timed-out cases may be left. They were reported.
        loop.close()
