"""Spreads calls over servers that hold the same models."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from time import monotonic
from urllib.parse import urlsplit

from evaltap.core.errors import InputError, Unavailable
from evaltap.core.run import ModelIdentity
from evaltap.core.urls import require_http_url, split_url
from evaltap.tap.http import proxy_for
from evaltap.tap.ollama import entry_of, list_of

_CONNECT_SECONDS = 2
# How long a server that failed is left out, while there is another.
_REST_SECONDS = 10
_PORTS = {"http": 80, "https": 443}


def origins_of(urls: Sequence[str]) -> list[str]:
    """Raises `InputError` unless these are the addresses of two or more servers."""
    for index, url in enumerate(urls):
        try:
            require_http_url(url)
        except InputError as error:
            raise error.without_paths().under(index) from None
        if (parts := urlsplit(url)).username or parts.query or parts.path.rstrip("/") not in ("", "/v1"):
            fix = "Write it like http://host:11434. A call keeps its own path and key."
            raise InputError("A server's address has only a host and a port.", fix, path=(index,))
    origins = list({_place(url): split_url(url)[0] for url in urls}.values())
    if len(origins) == 1:
        raise InputError("There is only one server.", "List every server, with the one that the app calls.")
    return origins


class Servers:
    """A call to any one of them goes to the least busy. `earlier` are the models of a run that is being resumed."""

    def __init__(self, origins: Sequence[str], earlier: Iterable[ModelIdentity] = ()) -> None:
        self.origins = origins
        self.answered = Counter[str]()
        self._places = set(map(_place, origins))
        # By model: its digest, and who had it first.
        self._weights = {
            each.name: (each.digest, "earlier in this run") for each in earlier if each.digest and self.has(each.origin)
        }
        # By server and model: whether it may be asked for that model.
        self._holds: dict[tuple[str, str], bool] = {}
        self._busy = Counter[str]()
        self._rests_until = dict.fromkeys(origins, 0.0)
        self._lock = threading.Lock()

    def has(self, url: str) -> bool:
        return _place(url) in self._places

    @property
    def was_used(self) -> bool:
        return bool(self._busy or self.answered)

    def digest_of(self, model: str) -> str | None:
        return self._weights[model][0] if model in self._weights else None

    def take(self, model: str) -> str:
        """The server for one call, until `give_back`. Raises `Unavailable` if two hold different weights."""
        with self._lock:
            now = monotonic()
            ready = [each for each in self.origins if self._rests_until[each] <= now]
            for server in ready:  # All of them, so that no call is answered before a mismatch is found.
                if (server, model) not in self._holds:
                    self._may_ask(server, model)
            ranked = sorted(
                self.origins, key=lambda each: (self._rests_until[each] > now, self._busy[each], self.answered[each])
            )
            # With none fit, the call fails as it would with one server.
            server = next((each for each in ranked if self._may_ask(each, model)), ranked[0])
            self._busy[server] += 1
            return server

    def give_back(self, server: str, status: int | None) -> None:
        """`status` is 0 if no reply came, and None if nobody knows how the call ended."""
        with self._lock:
            self._busy[server] -= 1
            if status == 200:
                self.answered[server] += 1
            elif status is not None and (status == 0 or status >= 500):
                self._rest(server)

    def _may_ask(self, server: str, model: str) -> bool:
        # An app may not retry, so it must not be the one to find a server dead. A busy one would have shown it.
        is_known = (server, model) in self._holds
        if not (is_known and self._busy[server]) and not _is_listening(server):
            self._rest(server)
            return False
        if not is_known:
            self._holds[server, model] = self._has_same_weights(server, model)
        return self._holds[server, model]

    def _has_same_weights(self, server: str, model: str) -> bool:
        if (listed := list_of(server)) is None:
            return True  # Only Ollama tells.
        if digest := entry_of(model, listed).get("digest"):
            first, holder = self._weights.setdefault(model, (digest, f"on {server}"))
            if digest != first:
                raise Unavailable(
                    f"`{model}` has other weights on {server} ({digest[:12]}) than {holder} ({first[:12]}). "
                    "Pull the same model on every server, or list only those that agree."
                )
        return bool(digest)

    def _rest(self, server: str) -> None:
        self._rests_until[server] = monotonic() + _REST_SECONDS
        # It may come back with other weights.
        self._holds = {key: holds for key, holds in self._holds.items() if key[0] != server}


def _place(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    host = parts.hostname or ""
    return "127.0.0.1" if host == "localhost" else host, parts.port or _PORTS.get(parts.scheme, 0)


def _is_listening(server: str) -> bool:
    if proxy_for(server):
        return True
    import socket

    try:
        socket.create_connection((urlsplit(server).hostname, _place(server)[1]), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True
