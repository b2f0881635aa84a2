"""The listener for OpenTelemetry's spans: OTLP over HTTP, as protobuf or JSON."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct, field

from evaltap.core.errors import AppError, InputError
from evaltap.core.jsondata import as_data, to_json
from evaltap.monitor.observed import Intake
from evaltap.tap.proxy_server import Listener, Refused, admit, read_body, refusal, token_for
from evaltap.wire.body import parse
from evaltap.wire.fields import mapping, mappings, string

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_ERROR = (2, "STATUS_CODE_ERROR")
_PARENT_IS_REMOTE = 0x200
# The last nanosecond that a signed 64-bit number can hold.
_END_OF_TIME = 2**63


class Span(Struct):
    trace: str
    id: str
    # Empty if there is none in this service.
    parent: str
    # Unix time.
    start: float
    end: float
    error: str | None
    attributes: dict[str, Any]
    size: int


class _Sent(Struct, rename="camel"):
    trace_id: str
    span_id: str
    start_time_unix_nano: int
    end_time_unix_nano: int
    parent_span_id: str | None = None
    flags: int = 0
    attributes: list[Any] = []
    events: list[dict[str, Any]] = []
    status: dict[str, Any] = field(default_factory=dict)


class OtlpListener(Listener):
    def __init__(self, host: str, take: Callable[[Span], None], intake: Intake) -> None:
        super().__init__()
        try:
            import opentelemetry.proto.collector.trace.v1.trace_service_pb2  # noqa: F401
        except ImportError:
            raise InputError("OTLP needs another package.", "Install `evaltap[otlp]`.") from None
        self._token, self._take, self._intake = token_for(host), take, intake

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            path = admit(request, self._token)[1].partition("?")[0]
            if request.method != "POST" or path != "/v1/traces":
                raise Refused(404, "Only spans are taken here, by POST to /v1/traces.")
            kind = request.content_type
            if kind not in (_PROTOBUF, _JSON):
                raise Refused(415, f"Send {_PROTOBUF} or {_JSON}.")
            rejected = take_spans(await read_body(request), kind, self._take, self._intake)
        except Refused as refused:
            self._intake.skip("requests refused", f"OTLP: {refused.message}")
            return refusal(refused.status, refused.message)
        return web.Response(body=_answer(rejected, kind), content_type=kind)


def take_spans(body: bytes, kind: str, take: Callable[[Span], None], intake: Intake) -> int:
    """Returns how many were malformed."""
    rejected = 0
    for sent, shared in _spans_in(_decode(body, kind)):
        try:
            span = _span(sent, shared, _from_base64 if kind == _PROTOBUF else _from_hex)
        except (ValueError, TypeError, AppError, RecursionError):
            rejected += 1
        else:
            take(span)
    if rejected:
        intake.lose("malformed spans", "A span has a missing or invalid id, time or attribute.", rejected)
    return rejected


def _decode(body: bytes, kind: str) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        # Not protobuf's JSON parser, which takes OTLP's hex ids for base64.
        document = parse(body) if kind == _JSON else MessageToDict(ExportTraceServiceRequest.FromString(body))
    except (ValueError, DecodeError):
        document = None
    if not isinstance(document, dict) or (document and not isinstance(document.get("resourceSpans"), list)):
        raise Refused(400, "The body is not an export of spans.")
    return document


def _answer(rejected: int, kind: str) -> bytes:
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    answer = ExportTraceServiceResponse()
    if rejected:
        answer.partial_success.rejected_spans = rejected
        answer.partial_success.error_message = "They have a missing or invalid id, time or attribute."
    return bytes(answer.SerializeToString()) if kind == _PROTOBUF else to_json(MessageToDict(answer))


def _spans_in(document: dict[str, Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each span, with its resource's attributes that are meant for us."""
    for resource in mappings(document.get("resourceSpans")):
        pairs = mappings(mapping(resource.get("resource")).get("attributes"))
        shared = [pair for pair in pairs if string(pair.get("key")).startswith("evaltap.")]
        for scope in mappings(resource.get("scopeSpans")):
            spans = scope.get("spans") or []
            yield from ((span, shared) for span in (spans if isinstance(spans, list) else [None]))


def _from_hex(text: str) -> str:
    return bytes.fromhex(text).hex()


def _from_base64(text: str) -> str:
    return b64decode(text).hex()


def _span(given: Any, shared: list[Any], read_id: Callable[[str], str]) -> Span:
    sent = msgspec.convert(given, _Sent, strict=False)
    trace, own, parent = map(read_id, (sent.trace_id, sent.span_id, sent.parent_span_id or ""))
    start, end = sent.start_time_unix_nano, sent.end_time_unix_nano
    if len(trace) != 32 or len(own) != 16 or not trace.strip("0") or not 0 <= start <= end < _END_OF_TIME:
        raise ValueError("invalid id or time")
    # Some instrumentations put the messages on an event of the span.
    of_events = [pair for event in sent.events for pair in mappings(event.get("attributes"))]
    attributes = as_data(_attributes([*shared, *of_events, *sent.attributes]))
    error = None
    if sent.status.get("code") in _ERROR:
        reasons = (sent.status.get("message"), attributes.get("exception.message"), attributes.get("error.type"))
        error = next(filter(None, map(string, reasons)), "The span ended with an error.")
    is_root = not parent.strip("0") or sent.flags & _PARENT_IS_REMOTE
    return Span(
        trace, own, "" if is_root else parent, start / 1e9, end / 1e9, error, attributes, len(to_json(attributes))
    )


def _attributes(pairs: Any) -> dict[str, Any]:
    return {string(pair.get("key")): _value(pair.get("value")) for pair in mappings(pairs)}


def _value(wrapped: Any) -> Any:
    kind, value = next(iter(mapping(wrapped).items()), ("", None))
    if kind == "arrayValue":
        return [_value(each) for each in mappings(mapping(value).get("values"))]
    if kind == "kvlistValue":
        return _attributes(mapping(value).get("values"))
    return int(str(value)) if kind == "intValue" else value
