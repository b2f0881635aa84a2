"""Runs user code under a time limit: on this thread, on another, or on the event loop."""

import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context, copy_context
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from evaltap.core.clock import Clock
from evaltap.engine.loops import Loop
from evaltap.engine.watchdog import TimeUp, Watchdog, current_clock
from evaltap.tap import Scope, current_scope
from evaltap.targets.target import Steps

if TYPE_CHECKING:
    import asyncio

# How long cancelled work gets to clean up, for instance to kill its process.
_CLEAN_UP_SECONDS = 0.5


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
        self._threads = _Threads()
        self._watchdog.start()

    def start(self, work: Work, *, report: bool = True) -> bool:
        """Returns whether the work has ended already. Unless `report`, `ended` then does not return it."""
        if work.threaded:
            self._continue_on_loop(work, None)
            return False
        self._call(work, self._thread)
        if work.error is None and hasattr(work.value, "__await__"):
            self._continue_on_loop(work, work.value)
            return False
        if report:
            work.seconds = work.clock.elapsed
            self._ended.append(work)
        elif self._was_interrupted(work):
            raise KeyboardInterrupt
        return True

    async def ended(self) -> list[Work]:
        """Wait until some work has ended, and return all that has."""
        done: list[Work] = []
        while not done:
            if not self._ended:
                self._wake = self._host.loop.create_future()
                await self._host.wait(self._wake)
            elif not self._tasks:
                await self._host.breathe()
            batch, self._ended = self._ended, []
            for work in batch:
                if self._was_interrupted(work):
                    self._ended = done + [other for other in batch if other not in done and other is not work]
                    raise KeyboardInterrupt
                if work.seconds > work.clock.limit and not isinstance(work.error, TimeUp):
                    work.error = TimeUp()
                if not ((work.steps or type(work.value) is Steps) and self._take_next_step(work)):
                    done.append(work)
        return done

    async def complete(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run our own async code on the loop."""
        await self._host.wait(self._host.loop.create_task(coroutine))

    async def cancel(self) -> list[Work]:
        """Stop all work. Returns what had already ended well."""
        self._watchdog.interrupted = False
        for work in list(self._tasks):
            self._stop(work)
        ended, self._ended = self._ended, []
        if self._cancelled:
            await self.complete(self._let_clean_up())
        return [work for work in ended if work.error is None and not work.steps and type(work.value) is not Steps]

    def close(self) -> None:
        self._threads.close()
        self._watchdog.close()

    def _was_interrupted(self, work: Work) -> bool:
        interrupted, self._watchdog.interrupted = self._watchdog.interrupted, False
        return interrupted or isinstance(work.error, KeyboardInterrupt)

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
                self._stop(work)
                self._end(work, None, TimeUp())

        # Outside the work's context, where the watchdog would take our callback for the app's code.
        timer = loop.call_later(clock.remaining, check_time, context=Context())
        value, error = None, None
        try:
            if awaitable is None:
                value = await self._in_thread(work, loop)
                if hasattr(value, "__await__"):
                    value = await loop.create_task(_awaited(value), context=work.context)
            else:
                # A blocking call inside `async def` stalls the loop, and the timer with it.
                if self._watchdog.can_signal and threading.get_ident() == self._thread:
                    self._watchdog.watched[clock] = self._thread
                value = await awaitable
        except BaseException as raised:  # noqa: BLE001 - the user's code
            error = raised
        timer.cancel()
        if awaitable is not None:
            self._watchdog.release(clock)
        if self._tasks.pop(work, None):
            if isinstance(error, TimeUp) and awaitable is not None:
                for other in self._tasks:
                    other.clock.credit(min(other.clock.elapsed, clock.elapsed))  # They stood still meanwhile.
            self._end(work, value, error)

    async def _in_thread(self, work: Work, loop: "asyncio.AbstractEventLoop") -> Any:
        returned = loop.create_future()
        # A stand-in, since the thread may go on long after `work` was given up.
        attempt = Work(work.function, work.scope, work.clock, True, None)
        attempt.context = work.context

        def call() -> bool:
            self._call(attempt, threading.get_ident())
            # An interruption may still be on its way to this thread.
            in_time = work.clock.remaining > 0 and not returned.done()
            with suppress(RuntimeError):  # The caller's loop has closed.
                loop.call_soon_threadsafe(_resolve, returned)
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
        if not work.threaded:
            self._watchdog.release(work.clock)
        task.cancel()
        self._cancelled.add(task)
        task.add_done_callback(self._cancelled.discard)

    def _end(self, work: Work, value: Any, error: BaseException | None) -> None:
        work.value, work.error, work.seconds = value, error, work.clock.elapsed
        self._ended.append(work)
        if self._wake is not None:
            _resolve(self._wake)

    async def _let_clean_up(self) -> None:
        import asyncio

        if self._cancelled:
            await asyncio.wait(self._cancelled, timeout=_CLEAN_UP_SECONDS)


def _enter(work: Work) -> Any:
    current_scope.set(work.scope)
    current_clock.set(work.clock)
    return work.function()


def _resolve(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


class _Threads:
    """Daemon threads, made as needed. The standard pool joins its threads at exit, so a hung case would hold it up."""

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Callable[[], bool] | None]] = []
        self._closed = False

    def submit(self, function: Callable[[], bool]) -> None:
        """`function` returns whether its thread may be used again."""
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="evaltap-case", daemon=True).start()
        inbox.put(function)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().put(None)

    def _serve(self, inbox: "SimpleQueue[Callable[[], bool] | None]") -> None:
        with suppress(TimeUp):
            while (function := inbox.get()) is not None:
                if not function() or self._closed:
                    return
                self._idle.append(inbox)
