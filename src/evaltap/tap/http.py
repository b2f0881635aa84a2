"""Our own HTTP requests."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from evaltap.core.limits import MAX_BODY_BYTES
from evaltap.core.urls import is_local, split_url
from evaltap.tap.exchange import RawReply
from evaltap.tap.scope import OUTSIDE, current_scope

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 15
# Node and uvicorn close an idle connection after 5 s, and a request sent just then is lost.
_IDLE_SECONDS = 4


class NoReply(Exception):
    """The request got no whole reply. `connected` is False if the server could not even be reached."""

    def __init__(self, message: str, *, connected: bool) -> None:
        super().__init__(message)
        self.connected = connected


class Http:
    """A pool of connections, opened on first use: an offline run never imports aiohttp."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    def session(self) -> "aiohttp.ClientSession":
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                # The engine limits concurrency and time. Cookies would carry one case's state into the next.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
            # Otherwise a GET or PUT whose connection breaks is sent twice. There is no public switch.
            self._session._retry_connection = False
        return self._session

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> tuple[RawReply, Mapping[str, str]]:
        """The reply and its headers. A body is read only just past the limit, for the caller to refuse."""
        import aiohttp

        token = current_scope.set(OUTSIDE)
        try:
            # A redirect could take the key to another host.
            async with self.session().request(
                method, url, headers=headers, data=body, proxy=proxy_for(url), allow_redirects=False
            ) as response:
                content = bytearray()
                while len(content) <= MAX_BODY_BYTES and (chunk := await response.content.readany()):
                    content += chunk
                content_type = response.headers.get("content-type", "")
                return RawReply(response.status, content_type, bytes(content)), response.headers
        except aiohttp.ClientError as error:
            raise no_reply(url, error) from None
        finally:
            current_scope.reset(token)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    @property
    def is_open(self) -> bool:
        return self._session is not None


def no_reply(url: str, error: "aiohttp.ClientError") -> NoReply:
    """In our own words, since aiohttp's quote the whole URL, which may hold a key."""
    import aiohttp

    origin = split_url(url)[0]
    if not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return NoReply(f"The connection to {origin} broke: {type(error).__name__}.", connected=True)
    cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", None)
    why = "connection refused" if isinstance(cause, ConnectionRefusedError) else str(cause or "timed out")
    return NoReply(f"Cannot reach {origin}: {why}.", connected=False)


@lru_cache(maxsize=64)
def proxy_for(url: str) -> str | None:
    """The proxy that the environment names. aiohttp's own look-up takes a thread for every request."""
    if is_local(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    scheme, _, host = split_url(url)[0].partition("://")
    return None if proxy_bypass(host) else getproxies().get(scheme)
