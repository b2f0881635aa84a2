"""Keeps a connection that the garbage collector has closed from cutting off a live one.

The collector closes the sockets of an async client that was dropped. The SDKs' finalisers then revive the client, to
close it in a task. By then a new socket may have the old one's number, and asyncio, which remembers only the number,
would stop watching that socket: its call would wait for ever.
"""

from functools import cache
from typing import Any

from evaltap.tap.hook.patches import Method, Patches

# Each tells the loop to watch the number or to stop. A failed write and `abort` end in `_force_close`.
_METHODS = ("close", "_force_close", "pause_reading", "resume_reading")


def wrap(selector_events: Any, _: Patches) -> None:
    guard_transports(selector_events)


@cache
def guard_transports(selector_events: Any) -> None:
    """Never undone, since the loop and the tasks that finalisers put on it outlive a run."""
    patches = Patches()
    for owner in (selector_events._SelectorTransport, selector_events._SelectorSocketTransport):
        for name in _METHODS:
            patches.wrap(owner, name, _guarded)


def _guarded(original: Method) -> Method:
    def method(transport: Any, *arguments: Any, **keywords: Any) -> Any:
        if transport._sock is not None and transport._sock.fileno() < 0 and _is_forgotten(transport):
            # As `close` does, but leaving the number alone. The original then finds nothing to do.
            transport._closing = True
            transport._conn_lost += 1
            transport._loop.call_soon(transport._call_connection_lost, None)
        return original(transport, *arguments, **keywords)

    return method


def _is_forgotten(transport: Any) -> bool:
    """The collector drops it from the loop's table. If the app closed the socket, the loop must still be told."""
    return not transport._conn_lost and transport._loop._transports.get(transport._sock_fd) is not transport
