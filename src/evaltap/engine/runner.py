"""Runs user code under a time limit: on this thread, on another, or on the event loop."""

import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context, copy_context
from time import monotonic
from typing import TYPE_CHECKING, Any

from evaltap.core.clock import Clock
from evaltap.engine.loops import Loop, is_inside_loop
from evaltap.engine.threads import Threads
from evaltap.engine.watchdog import CLEAN_UP_SECONDS, TimeUp, Watchdog, current_clock
from evaltap.tap import Scope, current_scope
from evaltap.targets.target import Steps

if TYPE_CHECKING:
    import asyncio

# The loop stands still while the engine works. Longer than this, and the time is given back to the tasks on it.
_STALL_SECONDS = 0.1


class Work:
    """One call of user code. It ends with a `value`, or an `error`, which is `TimeUp` if it ran out of time."""

    __slots__ = ("clock", "context", "error", "function", "owner", "scope", "seconds", "steps", "threaded", "value")

    def __init__(self, function: Callable[[], Any], scope: Scope, clock: Clock, threaded: bool, owner: Any) -> None:
        self.function = function
        self.scope = scope
        self.clock = clock
        self.threaded = threaded
        self.owner = owner
        self.context = copy_context()
        self.steps: Steps | None = None
        self.value: Any = None
        self.error: BaseException | None = None
        self.seconds = 0.0


class Runner:
    def __init__(self, host: Loop) -> None:
        self._host = host
        self._watchdog = Watchdog()
        self._thread = threading.get_ident()
        self._ended: list[Work] = []
        self._tasks: dict[Work, asyncio.Task[None]] = {}
        self._cancelled: set[asyncio.Task[None]] = set()
        self._wake: asyncio.Future[None] | None = None
        self._turned_at = monotonic()
        self._threads = Threads()

    def start(self, work: Work, *, report: bool = True) -> bool:
        """Returns whether the work has ended already. Unless `report`, `ended` then does not return it."""
        if work.threaded:
            self._continue_on_loop(work, None)
            return False
        self._call(work, self._thread)
        if self._watchdog.interrupted or isinstance(work.error, KeyboardInterrupt):
            raise KeyboardInterrupt
        if work.error is None and is_awaitable(work.value):
            self._continue_on_loop(work, work.value)
            return False
        if report:
            work.seconds = work.clock.elapsed
            self._ended.append(work)
        return True

    async def ended(self) -> list[Work]:
        """Wait until some work has ended, and return all that has."""
        done: list[Work] = []
        while not done:
            if not self._ended:
                await self._wait()
            elif not self._tasks:
                await self._host.breathe()
            self.raise_if_interrupted()
            batch, self._ended = self._ended, []
            for work in batch:
                if work.clock.remaining_after(work.seconds) < 0 and not isinstance(work.error, TimeUp):
                    work.error = TimeUp()
                if not ((work.steps or type(work.value) is Steps) and self._take_next_step(work)):
                    done.append(work)
        return done

    async def complete(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run our own async code on the loop."""
        await self._host.wait(self._host.loop.create_task(coroutine))

    @contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """In the block, a first Ctrl-C raises only in the user's code and in our methods: never halfway through."""
        self._watchdog.defer = self._wake_from_signal
        try:
            yield
        finally:
            self._watchdog.defer = None
        self.raise_if_interrupted()

    @contextmanager
    def standing_still(self) -> Iterator[None]:
        """Around slow work of ours. If it blocks the loop, no task there is charged for it."""
        with ExitStack() as pauses:
            if is_inside_loop():
                import asyncio

                for work, task in self._tasks.copy().items():
                    if not work.threaded and task.get_loop() is asyncio.get_running_loop():
                        pauses.enter_context(work.clock.paused())
            yield

    def raise_if_interrupted(self) -> None:
        if self._watchdog.interrupted:
            raise KeyboardInterrupt

    async def cancel(self) -> list[Work]:
        """Stop all work. Returns what had already ended well."""
        for work in list(self._tasks):
            self._stop(work)
        self._watchdog.interrupted = False
        ended, self._ended = self._ended, []
        if self._cancelled:
            await self.complete(self._let_clean_up())
        well = [work for work in ended if work.error is None and work.clock.remaining_after(work.seconds) >= 0]
        return [work for work in well if not work.steps and type(work.value) is not Steps]

    def close(self) -> None:
        self._threads.close()
        self._watchdog.close()

    async def _wait(self) -> None:
        if (stalled := monotonic() - self._turned_at) > _STALL_SECONDS:
            for work in self._tasks:
                if not work.threaded:
                    work.clock.credit(min(stalled, work.clock.elapsed))
        self._wake = self._host.loop.create_future()
        self.raise_if_interrupted()
        await self._host.wait(self._wake)
        self._turned_at = monotonic()

    def _wake_from_signal(self) -> None:
        if self._wake is not None:
            self._wake.get_loop().call_soon_threadsafe(_resolve, self._wake)

    def _call(self, work: Work, thread: int) -> None:
        watchdog = self._watchdog
        try:
            try:
                watchdog.watched[work.clock] = thread
                work.value = work.context.run(_enter, work)
            finally:
                watchdog.release(work.clock)
        except BaseException as error:  # noqa: BLE001 - the user's code
            work.error = error
            watchdog.release(work.clock)

    def _take_next_step(self, work: Work) -> bool:
        if work.error is not None:
            return False
        value = work.value
        if work.steps is None:
            work.steps, value = value, None
        assert work.steps is not None
        try:
            work.function = work.steps.calls.send(value)
        except StopIteration as end:
            work.value = end.value
            return False
        except Exception as error:  # noqa: BLE001 - reading the app's output runs its code
            work.error = error
            return False
        self.start(work)
        return True

    def _continue_on_loop(self, work: Work, awaitable: Awaitable[Any] | None) -> None:
        # Until the loop gets to it, the work is waiting in our queue.
        elapsed = work.clock.elapsed if awaitable or work.steps else 0.0
        context = work.context if awaitable else copy_context()
        self._tasks[work] = self._host.loop.create_task(self._supervise(work, awaitable, elapsed), context=context)

    async def _supervise(self, work: Work, awaitable: Awaitable[Any] | None, elapsed: float) -> None:
        import asyncio

        loop, clock = asyncio.get_running_loop(), work.clock
        clock.credit(clock.elapsed - elapsed)

        timer: asyncio.TimerHandle

        def check_time() -> None:
            nonlocal timer
            if clock.remaining > 0:
                timer = loop.call_later(max(clock.remaining, 0.01), check_time)
            elif work in self._tasks:
                self._end(work, None, TimeUp())
                self._stop(work)

        # Outside the work's context, where the watchdog would take our callback for the app's code.
        timer = loop.call_later(clock.remaining, check_time, context=Context())
        value, error = None, None
        try:
            if awaitable is None:
                value = await self._in_thread(work, loop)
                if is_awaitable(value):
                    value = await loop.create_task(self._watch(value, clock), context=work.context)
            else:
                value = await self._watch(awaitable, clock)
        except BaseException as raised:  # noqa: BLE001 - the user's code
            error = raised
        timer.cancel()
        if self._tasks.pop(work, None):
            self._end(work, value, error)

    async def _watch(self, awaitable: Awaitable[Any], clock: Clock) -> Any:
        """A blocking call inside `async def` stalls the loop, and the timer with it."""
        try:
            if threading.get_ident() == self._watchdog.signalled_thread:
                self._watchdog.watched[clock] = self._thread
            return await awaitable
        finally:
            self._watchdog.release(clock)

    async def _in_thread(self, work: Work, loop: "asyncio.AbstractEventLoop") -> Any:
        returned = loop.create_future()
        # A stand-in, since the thread may go on long after `work` was given up.
        attempt = Work(work.function, work.scope, work.clock, True, None)
        attempt.context = work.context

        def arrive(returned_at: float) -> None:
            if not returned.done():
                work.clock.credit(monotonic() - returned_at)
                returned.set_result(None)

        def call() -> bool:
            self._call(attempt, threading.get_ident())
            # An interruption may still be on its way to this thread.
            in_time = work.clock.remaining > 0 and not returned.done()
            with suppress(RuntimeError):  # The caller's loop has closed.
                loop.call_soon_threadsafe(arrive, monotonic())
            return in_time

        self._threads.submit(call)
        try:
            await returned
        finally:
            if thread := self._watchdog.watched.get(work.clock):
                self._watchdog.interrupt(thread)
        if attempt.error is not None:
            raise attempt.error
        return attempt.value

    def _stop(self, work: Work) -> None:
        if work.scope.clock is work.clock:
            work.scope.state = "stopped"
        task = self._tasks.pop(work)
        work.clock.leave(CLEAN_UP_SECONDS)
        task.cancel()
        self._cancelled.add(task)
        task.add_done_callback(self._cancelled.discard)

    def _end(self, work: Work, value: Any, error: BaseException | None) -> None:
        work.value, work.error, work.seconds = value, error, work.clock.elapsed
        self._watchdog.interrupted |= isinstance(error, KeyboardInterrupt)
        # What ends after Ctrl-C may have been bent by it, even if it raised nothing.
        if not self._watchdog.interrupted:
            self._ended.append(work)
        if self._wake is not None:
            _resolve(self._wake)

    async def _let_clean_up(self) -> None:
        import asyncio

        if self._cancelled:
            await asyncio.wait(self._cancelled, timeout=CLEAN_UP_SECONDS)


def is_awaitable(value: object) -> bool:
    # Asked of the type, since some objects make up any attribute, or raise KeyError.
    return type(value) is not str and hasattr(type(value), "__await__")


def _enter(work: Work) -> Any:
    current_scope.set(work.scope)
    current_clock.set(work.clock)
    return work.function()


def _resolve(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)
