"""The monitor's proxy, in a process where nothing else competes with the app's calls."""

import asyncio
import threading
from collections import deque

from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.core.jsondata import to_json
from evaltap.core.limits import MEBIBYTE
from evaltap.monitor.children import Parent
from evaltap.tap.proxy_arms import Arm
from evaltap.tap.proxy_standing import Ended, Event, ProxyPlan, StandingProxy

_MAX_QUEUED_BYTES = 96 * MEBIBYTE
_EVENT_OVERHEAD = 500
_REPORT_SECONDS = 0.05
_REPORT_EVENTS = 200


class Report(Struct, omit_defaults=True):
    url: str | None = None
    port: int = 0
    error: str | None = None
    events: list[Event] = []
    notices: list[str] = []
    # Calls that were served, and found no room in the queue.
    dropped: int = 0
    # In the last report.
    arms: list[Arm] = []


class Outbox:
    """Filled by the proxy, which never waits. Emptied by a thread, which may."""

    def __init__(self, max_bytes: int = _MAX_QUEUED_BYTES) -> None:
        self.notices = deque[str]()
        self._events = deque[Event]()
        self._max_bytes = max_bytes
        # Each is written by one thread only.
        self._bytes_in = self._bytes_out = self._dropped = self._reported = 0

    def put(self, event: Event) -> None:
        if self._bytes_in - self._bytes_out + (size := _size(event)) > self._max_bytes:
            self._dropped += isinstance(event, Ended)
        else:
            self._bytes_in += size
            self._events.append(event)

    def report(self) -> Report | None:
        events = [self._events.popleft() for _ in range(min(len(self._events), _REPORT_EVENTS))]
        notices = [self.notices.popleft() for _ in range(len(self.notices))]
        self._bytes_out += sum(map(_size, events))
        dropped = self._dropped - self._reported
        self._reported += dropped
        return Report(events=events, notices=notices, dropped=dropped) if events or notices or dropped else None


def _size(event: Event) -> int:
    return _EVENT_OVERHEAD + (len(event.request) + len(event.reply) if isinstance(event, Ended) else 0)


def _send_reports(parent: Parent, outbox: Outbox, closed: threading.Event) -> None:
    is_last = False
    while not is_last:
        is_last = closed.wait(_REPORT_SECONDS)
        while report := outbox.report():
            parent.send(to_json(report))


async def _serve(parent: Parent) -> None:
    plan, outbox, closed = parent.receive(ProxyPlan), Outbox(), threading.Event()
    try:
        proxy = StandingProxy(plan, outbox.notices.append, outbox.put)
        url = await proxy.start()
    except InputError as error:
        parent.send(to_json(Report(error=str(error))))
        return
    parent.send(to_json(Report(url, proxy.port)))
    sending = asyncio.create_task(asyncio.to_thread(_send_reports, parent, outbox, closed))
    await asyncio.to_thread(parent.receive, None)
    await proxy.close()
    closed.set()
    await sending
    parent.send(to_json(Report(arms=[arm for arm in (plan.rest, plan.canary) if arm])))


if __name__ == "__main__":
    asyncio.run(_serve(Parent()))
