"""What a span says, in OpenTelemetry's GenAI conventions or in OpenInference's."""

import re
from contextlib import suppress
from typing import Any, Literal

from evaltap.core.errors import AppError
from evaltap.core.jsondata import as_data
from evaltap.core.trace import ModelCall, Reply, ToolCall
from evaltap.monitor.otlp import Span
from evaltap.text.templates import as_text
from evaltap.wire.body import parse
from evaltap.wire.fields import Json, mapping, mappings, string
from evaltap.wire.message import tool_call
from evaltap.wire.openai_chat import read_message

Kind = Literal["model", "agent", "tool", "retriever"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "chain"), "agent"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever"), "retriever"),
}
_INDEXED = re.compile(r"(\d{1,9})\.(.+)")
_MAX_TOKENS = 10**12


def kind_of(span: Span) -> Kind | None:
    """None for a span that tells us nothing, such as a database query or an embedding."""
    return _KINDS.get(
        string(_first(span, "openinference.span.kind", "gen_ai.operation.name", "llm.request.type")).lower()
    )


def model_call(span: Span, began: float) -> ModelCall:
    """In the shape of OpenAI's chat, which the checks know how to read."""
    served = string(_first(span, "gen_ai.response.model", "llm.response.model_name", "llm.model_name"))
    parameters = mapping(_data(span.attributes.get("llm.invocation_parameters")))
    asked = string(_first(span, "gen_ai.request.model", "llm.request.model_name") or parameters.get("model"))
    answers = [read_message(message) for message in output_messages(span)]
    reply = Reply(model=served or None, error=span.error)
    if answers:
        reply.text, reply.tool_calls = answers[0].text, answers[0].tool_calls
    reply.input_tokens = _count(
        span, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"
    )
    reply.output_tokens = _count(
        span, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"
    )
    reply.cut_short = "length" in as_text(_first(span, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    tools = mappings(_data(span.attributes.get("gen_ai.tool.definitions")))
    tools += mappings([_data(tool.get("tool.json_schema")) for tool in _listed(span.attributes, "llm.tools")])
    request = {"model": asked or served, "messages": input_messages(span), "tools": tools}
    return ModelCall("openai-chat", "", asked or served, request, reply, 200, span.start - began, span.end - span.start)


def input_messages(span: Span) -> list[Json]:
    instructions = _data(span.attributes.get("gen_ai.system_instructions"))
    system = _from_parts({"role": "system", "parts": instructions}) if instructions else []
    return system + _messages(span, "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")


def output_messages(span: Span) -> list[Json]:
    messages = _messages(span, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
    texts = [choice.get("completion.text") for choice in _listed(span.attributes, "llm.choices")]
    return messages or [{"role": "assistant", "content": text} for text in texts]


def value_of(span: Span, side: Literal["input", "output"]) -> Any:
    """OpenInference's input or output of any span. None if there is none, or the app has hidden it."""
    value = span.attributes.get(f"{side}.value")
    if value == "__REDACTED__":
        return None
    return _data(value) if span.attributes.get(f"{side}.mime_type") == "application/json" else value


def tool_call_of(span: Span) -> ToolCall:
    arguments, result = (_first(span, f"gen_ai.tool.call.{name}") for name in ("arguments", "result"))
    name, call_id = _first(span, "gen_ai.tool.name", "tool.name"), _first(span, "gen_ai.tool.call.id", "tool.id")
    call = tool_call(name, value_of(span, "input") if arguments is None else arguments, call_id)
    call.result = span.error or (value_of(span, "output") if result is None else result)
    call.failed = span.error is not None
    return call


def documents_of(span: Span) -> list[Json]:
    flat = _listed(span.attributes, "retrieval.documents")
    documents = [{"id": each.get("document.id"), "text": string(each.get("document.content"))} for each in flat]
    return documents or mappings(_data(span.attributes.get("gen_ai.retrieval.documents")))


def _messages(span: Span, whole: str, *flattened: str) -> list[Json]:
    messages = [each for message in mappings(_data(span.attributes.get(whole))) for each in _from_parts(message)]
    flat = (message for prefix in flattened for message in _listed(span.attributes, prefix))
    return messages or [_from_flat(message) for message in flat if "__REDACTED__" not in message.values()]


def _from_parts(message: Json) -> list[Json]:
    parts, role = mappings(message.get("parts")), string(message.get("role"))
    text = "\n".join(string(part.get("content")) for part in parts if part.get("type") == "text")
    calls = [part for part in parts if part.get("type") == "tool_call"]
    results = [
        {"role": "tool", "tool_call_id": part.get("id"), "content": part.get("response", part.get("result"))}
        for part in parts
        if part.get("type") == "tool_call_response"
    ]
    return results + [{"role": role, "content": text, "tool_calls": calls}] * bool(text or calls or not results)


def _from_flat(flat: Json) -> Json:
    fields = {key.removeprefix("message."): value for key, value in flat.items()}
    parts = (part for part in _listed(fields, "contents") if part.get("message_content.type", "text") == "text")
    text = "\n".join(string(part.get("message_content.text")) for part in parts)
    calls = [{key.rpartition(".")[2]: value for key, value in call.items()} for call in _listed(fields, "tool_calls")]
    kept = {key: fields[key] for key in ("role", "name", "tool_call_id") if isinstance(fields.get(key), str)}
    return kept | {"content": fields.get("content", text), "tool_calls": calls}


def _listed(attributes: Json, prefix: str) -> list[Json]:
    """The list that was flattened into `prefix.0.name`, `prefix.1.name` and so on."""
    items: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and (found := _INDEXED.fullmatch(key, len(prefix) + 1)):
            items.setdefault(int(found[1]), {})[found[2]] = value
    return [items[index] for index in sorted(items)]


def _first(span: Span, *names: str) -> Any:
    return next((span.attributes[name] for name in names if span.attributes.get(name) is not None), None)


def _count(span: Span, *names: str) -> int | None:
    value = _first(span, *names)
    return value if type(value) is int and 0 <= value < _MAX_TOKENS else None


def _data(value: Any) -> Any:
    """Structured values come as JSON text from the SDKs that cannot nest them."""
    if isinstance(value, str):
        with suppress(ValueError, AppError):
            return as_data(parse(value))
    return value
