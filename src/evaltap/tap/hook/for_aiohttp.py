"""aiohttp's client."""

import asyncio
from collections.abc import AsyncIterable
from functools import partial
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any

from evaltap.tap.exchange import RawReply
from evaltap.tap.hook.calls import Call, headers_for, headers_of, intercept, is_watched, unwatched
from evaltap.tap.hook.files import whole_body
from evaltap.tap.hook.patches import Method, Patches

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")
_ITERATORS = ("iter_any", "iter_chunked", "iter_chunks")


def wrap(client: Any, patches: Patches) -> None:
    patches.wrap(client.ClientSession, "_request", _wrap_request)


def _wrap_request(original: Method) -> Method:
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        # A session with a base URL is given only the end of the path.
        url = session._build_url(str_or_url) if getattr(session, "_base_url", None) else str_or_url
        if not is_watched(method, url) or (body := await _body(session, options)) is None:
            return await original(session, method, str_or_url, **options)
        url = session._build_url(str_or_url)
        headers = session._prepare_headers(options.get("headers"))
        if (call := intercept(str(url), headers, body)) is None:
            with unwatched():
                return await original(session, method, str_or_url, **options)
        check = options.get("raise_for_status")
        if call.exchange.answer:
            response = _answer(call.exchange.answer, url, headers)
        else:
            if (body := call.exchange.body) is not None:
                headers.setdefault("Content-Type", "application/json")
                options |= {"data": body, "json": None, "chunked": None, "headers": headers_for(body, headers.items())}
            if call.exchange.url != str(url):
                str_or_url = call.exchange.url
            with call.sending(_is_unreachable):
                response = await original(session, method, str_or_url, **options | {"raise_for_status": False})
            response = await _watched(call, response)
        check = session._raise_for_status if check is None else check
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    return request


async def _body(session: Any, options: dict[str, Any]) -> bytes | None:
    """None for a form, which is no model call."""
    data = options.get("data")
    if data is None:
        return None if options.get("json") is None else whole_body(session._json_serialize(options["json"]))
    if isinstance(data, AsyncIterable):
        data = options["data"] = b"".join([chunk async for chunk in data])
    elif hasattr(data, "read"):
        data = options["data"] = whole_body(data.read())
    data = getattr(data, "_value", data)  # What a Payload holds.
    return whole_body(data) if isinstance(data, str | bytes | bytearray | memoryview) else None


def _is_unreachable(error: BaseException) -> bool:
    from aiohttp import ClientConnectorError, ConnectionTimeoutError

    return isinstance(error, ClientConnectorError | ConnectionTimeoutError)


class _Content:
    """A reply's bytes on their way to the app."""

    def __init__(self, reader: Any, call: Call) -> None:
        self._reader, self._call = reader, call

    def __getattr__(self, name: str) -> Any:
        if name in _ITERATORS:
            return partial(getattr(type(self._reader), name), self)
        attribute = getattr(self._reader, name)
        return partial(self._pass, attribute) if name in _READS else attribute

    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    def set_exception(self, *arguments: Any) -> None:
        """How the response says that it was closed."""
        self._call.abandon()
        self._reader.set_exception(*arguments)

    async def _pass(self, read: Method, *arguments: Any, **keywords: Any) -> Any:
        with self._call.reading():
            result = await read(*arguments, **keywords)
        self._call.take(result[0] if isinstance(result, tuple) else result)
        if self._reader.at_eof():
            self._call.finish()
        return result


async def _watched(call: Call, response: Any) -> Any:
    call.note_keys(str(response.request_info.real_url), response.request_info.headers)
    call.begin_reply(response.status, response.headers.get("content-type"))
    if response._body is not None:  # Read by a middleware of the app's.
        call.take(response._body)
        call.finish()
    else:
        response.content = _Content(response.content, call)
        if call.exchange.hold or not response.ok:  # `raise_for_status` would drop the server's explanation.
            response.content = _reader(await response.read())
            response._body = None
    return _answer(call.refusal, response.url, response.request_info.headers) if call.refusal else response


def _reader(body: bytes) -> Any:
    from aiohttp import StreamReader

    no_connection: Any = SimpleNamespace(
        connected=True, _reading_paused=False, pause_reading=lambda: None, resume_reading=lambda **_: None
    )
    reader = StreamReader(no_connection, max(len(body), 2**16), loop=asyncio.get_running_loop())
    reader.feed_data(body)
    reader.feed_eof()
    return reader


def _answer(reply: RawReply, url: Any, request_headers: Any) -> Any:
    from aiohttp import ClientResponse, HttpVersion11, RequestInfo
    from multidict import CIMultiDict, CIMultiDictProxy

    # The constructor wants a connection's parts, and different ones in each version.
    response = ClientResponse.__new__(ClientResponse)
    vars(response).update(
        method="POST",
        version=HttpVersion11,
        status=reply.status,
        reason=HTTPStatus(reply.status).phrase,
        content=_reader(reply.body),
        _url=url,
        _real_url=url,
        _headers=CIMultiDictProxy(CIMultiDict(headers_of(reply))),
        _raw_headers=tuple((name.encode(), value.encode()) for name, value in headers_of(reply)),
        _request_info=RequestInfo(url, "POST", CIMultiDictProxy(CIMultiDict(request_headers)), url),
        _loop=asyncio.get_running_loop(),
        _traces=[],
        _cache={},
    )
    return response
