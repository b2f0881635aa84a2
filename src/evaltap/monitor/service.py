"""One session of the monitor: its sources, its chores, and the order in which they end."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.core.jsondata import to_json
from evaltap.monitor.applicable import split_checks
from evaltap.monitor.calls import CallGrouper
from evaltap.monitor.children import Child
from evaltap.monitor.logs import LogReader
from evaltap.monitor.otlp import OtlpListener
from evaltap.monitor.probes import Prober, look_up_digests
from evaltap.monitor.proxy_process import Report
from evaltap.monitor.spans import SpanGrouper
from evaltap.monitor.stopping import POLL_SECONDS, pause
from evaltap.monitor.watcher import Watcher
from evaltap.monitor.webhook import Webhook
from evaltap.tap.http import Http
from evaltap.tap.proxy_standing import ProxyPlan

_TICK_SECONDS = 0.5
_CHORE_SECONDS = 60
_WEBHOOK_RETRY_SECONDS = 30
# How long waiting traces may still be scored once the monitor is told to stop.
_PARTING_SECONDS = 15
_EXPORT_SECONDS = 5


class Sources(Struct):
    logs: list[Path]
    follow: bool
    proxy: ProxyPlan | None
    host: str
    otlp_port: int | None

    @property
    def are_endless(self) -> bool:
        return self.follow or self.proxy is not None or self.otlp_port is not None


class Service:
    def __init__(self, watcher: Watcher, sources: Sources, stop: threading.Event, webhook: str | None) -> None:
        self._watcher, self._sources, self._stop = watcher, sources, stop
        suite, self._http = watcher.suite, Http()
        self._calls = CallGrouper(watcher, watcher.names, suite.monitor)
        self._spans = SpanGrouper(watcher, watcher.names, suite.monitor)
        self._webhook = Webhook(webhook, suite.name, self._http) if webhook else None
        watcher.state.terms.has_webhook = self._webhook is not None
        try:
            self._prober = Prober(suite.monitor.probes, watcher, self._http) if suite.monitor.probes else None
        except InputError as error:
            raise suite.located(error) from None
        self._posting = asyncio.Lock()
        self._proxy: Child | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._digests_seen: set[str] = set()
        self.stops_on_alert = False

    async def run(self, on_ready: Callable[[dict[str, str]], None]) -> None:
        watcher, sources = self._watcher, self._sources
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._http.close)
            stack.push_async_callback(watcher.scorer.close)
            open_log = partial(LogReader, names=watcher.names, bookmarks=watcher.state.bookmarks)
            logs = [stack.enter_context(closing(open_log(path))) for path in sources.logs]
            await watcher.scorer.start()
            await watcher.save(expire=True)
            stack.push_async_callback(self._wind_up)
            on_ready(await self._listen(stack))
            self._spawn(watcher.score_waiting())
            self._spawn(self._every(_TICK_SECONDS, self._tick))
            self._spawn(self._every(_CHORE_SECONDS, self._do_chores))
            self._spawn(self._keep_posting())
            reading = self._spawn(self._read(logs))
            if sources.are_endless:
                for name, why in split_checks(watcher.suite)[1].items():
                    watcher.notify(f"`{name}` is left out: {why}.")
                if self._prober and (probes := watcher.suite.monitor.probes):
                    self._spawn(self._every(probes.every, self._prober.probe))
                await pause(self._stop)
            else:
                while not reading.done() and not self._stop.is_set():
                    await asyncio.wait([reading], timeout=POLL_SECONDS)
                if self._stop.is_set():
                    watcher.faults["stopped"] = "It was stopped before the end of the logs."
                elif self._prober:
                    await self._prober.probe()
            self._stop.set()
            # The chunk in hand, so that the bookmark is where the counting is.
            await asyncio.wait([reading], timeout=_PARTING_SECONDS)
            reading.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._note_failure)
        self._tasks.append(task)
        return task

    def _note_failure(self, task: asyncio.Task[None]) -> None:
        """It is raised at the end. Until then a proxy goes on serving the app."""
        if not task.cancelled() and (error := task.exception()):
            self._watcher.fault("monitor", message := f"Part of the monitor failed: {type(error).__name__}.")
            if self._proxy:
                self._watcher.notify(f"{message} The proxy goes on.")
            else:
                self._stop.set()

    async def _listen(self, stack: AsyncExitStack) -> dict[str, str]:
        sources, urls = self._sources, {}
        if sources.otlp_port is not None:
            listener = OtlpListener(sources.host, self._spans.take, self._watcher)
            urls["otlp"] = await listener.listen(sources.host, sources.otlp_port)
            stack.push_async_callback(listener.shut_down, _EXPORT_SECONDS)
        if sources.proxy:
            urls["proxy"] = await self._start_proxy(sources.proxy)
            stack.push_async_callback(self._stop_proxy, self._spawn(self._hear_proxy(sources.proxy)))
        return urls

    async def _start_proxy(self, plan: ProxyPlan) -> str:
        self._proxy = await Child.start("evaltap.monitor.proxy_process")
        self._proxy.send(to_json(plan))
        report: Report | None = await self._proxy.receive(Report)
        if report is None or report.url is None:
            await self._proxy.kill()
            self._proxy = None
            raise InputError((report and report.error) or "The proxy's process ended as it began.")
        plan.port = report.port
        return report.url

    async def _hear_proxy(self, plan: ProxyPlan) -> None:
        watcher = self._watcher
        while self._proxy:
            report: Report | None = await self._proxy.receive(Report)
            if report is None:
                if self._stop.is_set():
                    return
                watcher.skip("restarts of the proxy", "The proxy's process ended. Its calls in flight were lost.")
                await self._start_proxy(plan)
                continue
            for event in report.events:
                self._calls.take(event)
            for notice in report.notices:
                watcher.notify(notice)
            if report.dropped:
                watcher.lose("calls served but not watched", "The monitor is slower than the traffic.", report.dropped)
            watcher.faults |= {arm.problem: arm.problem for arm in report.arms if arm.problem}

    async def _stop_proxy(self, hearing: asyncio.Task[None]) -> None:
        self._stop.set()
        if self._proxy:
            self._proxy.dismiss()
        await asyncio.wait([hearing])
        if self._proxy:
            await self._proxy.kill()

    async def _read(self, logs: list[LogReader]) -> None:
        watcher, follow, is_first = self._watcher, self._sources.follow, True
        while logs and (is_first or follow) and not self._stop.is_set():
            for log in logs:
                for chunk in log.chunks(is_growing=follow):
                    await watcher.take_chunk(chunk)
                    await asyncio.sleep(0)
                    if self._stop.is_set():
                        return
                if is_first and log.passed_over:
                    watcher.notify(f"{log.path}: its first {log.passed_over:,} lines had been counted before.")
            is_first = False
            await pause(self._stop, _TICK_SECONDS * follow)

    async def _every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            await chore()
            await asyncio.sleep(seconds)

    async def _tick(self) -> None:
        self._calls.sweep()
        self._spans.sweep()
        if self.stops_on_alert and self._watcher.alerts.raised:
            self._stop.set()
        await asyncio.shield(self._watcher.save())
        if self._calls.ollama_models.keys() - self._digests_seen:
            await self._look_up_digests()

    async def _do_chores(self) -> None:
        await asyncio.shield(self._watcher.save(expire=True))
        await self._look_up_digests()

    async def _look_up_digests(self) -> None:
        self._digests_seen = set(models := dict(self._calls.ollama_models))
        await look_up_digests(models, self._watcher)

    async def _keep_posting(self) -> None:
        while self._webhook:
            # A post that was cancelled on its way would arrive, and then be sent again.
            is_taken = await asyncio.shield(self._post())
            await asyncio.sleep(_TICK_SECONDS if is_taken else _WEBHOOK_RETRY_SECONDS)

    async def _post(self) -> bool:
        async with self._posting:
            for alert in self._watcher.state.alerts:
                if self._webhook and alert.is_unsent:
                    if why := await self._webhook.post(alert):
                        message = f"The webhook has not taken an alert, which is kept for later. {why}"
                        self._watcher.tell("webhook", message)
                        return False
                    alert.is_unsent = False
        return True

    async def _wind_up(self) -> None:
        watcher, loop = self._watcher, asyncio.get_running_loop()
        self._calls.sweep(stopping=True)
        self._spans.sweep(stopping=True)
        deadline = loop.time() + _PARTING_SECONDS
        while not watcher.is_idle and loop.time() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        for task in self._tasks:
            task.cancel()
        endings = await asyncio.gather(*self._tasks, return_exceptions=True)
        watcher.give_up_waiting("traces not scored because the monitor stopped", "Scoring had fallen behind.")
        await self._look_up_digests()
        await self._post()
        await watcher.save()
        if failure := next((ending for ending in endings if isinstance(ending, Exception)), None):
            raise failure
