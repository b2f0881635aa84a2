"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterator

from evaltap.core.trace import Reply, ToolCall
from evaltap.core.variant import Example, ToolUse
from evaltap.wire import edit
from evaltap.wire.body import UNFINISHED, BadReply, document, events, is_json, unreadable
from evaltap.wire.fields import Json, Place, count, mapping, mappings, string, total
from evaltap.wire.format import ChatFormat
from evaltap.wire.message import Message, is_text, role_of, text_of, tool_call, tool_result
from evaltap.wire.openai_chat import has_turns

# The API demands a limit. Every model allows this one.
_DEFAULT_MAX_TOKENS = 4096
_PARAM_NAMES = {"max_completion_tokens": "max_tokens", "max_output_tokens": "max_tokens", "stop": "stop_sequences"}
_HALTS = ("refusal", "pause_turn", "schema_enforcement_failed")
# The field of a block that each field of a delta adds to.
_DELTA_FIELDS = {"text": "text", "thinking": "thinking", "partial_json": "input"}


class Anthropic(ChatFormat):
    name = "anthropic"
    provider = "anthropic"
    path = "/v1/messages"
    suffixes = ("/messages",)
    content_keys = frozenset({"model", "messages", "system", "tools", "stream"})

    def fits(self, path: str, request: Json) -> bool:
        is_anthropic = "max_tokens" in request or path.endswith(self.path)
        return is_anthropic and isinstance(request.get("model"), str) and has_turns(request)

    def _read(self, body: bytes, reply: Reply) -> None:
        message = document(body) if is_json(body) else _assemble(body)
        if not isinstance(message.get("content"), list):
            raise unreadable(body)
        blocks = mappings(message["content"])
        reply.text = text_of(blocks, "")
        reply.reasoning = "".join(string(block.get("thinking")) for block in blocks)
        reply.tool_calls = _tool_calls(blocks)
        stop_reason = string(message.get("stop_reason"))
        reply.cut_short = stop_reason in ("max_tokens", "model_context_window_exceeded")
        reply.halted_by = stop_reason if stop_reason in _HALTS else None
        reply.model = string(message.get("model")) or None
        usage = mapping(message.get("usage"))
        cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
        reply.input_tokens = total(usage.get("input_tokens"), cached, written)
        reply.output_tokens = count(usage.get("output_tokens"))
        reply.cached_tokens, reply.cache_write_tokens = count(cached) or 0, count(written) or 0
        reply.hour_cache_tokens = count(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0

    def messages(self, request: Json) -> list[Message]:
        messages = [Message("system", text_of(holder[key])) for holder, key in self._own_system(request)]
        for turn in self._turns(request):
            blocks = mappings(turn.get("content"))
            messages += [_result(block) for block in blocks if block.get("type") == "tool_result"]
            if not _only_results(turn):
                messages.append(Message(role_of(turn.get("role")), text_of(turn.get("content")), _tool_calls(blocks)))
        return messages

    def headers(self, key: str | None) -> dict[str, str]:
        return super().headers(None) | {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def _new_request(self, model: str, messages: list[Message]) -> Json:
        request = super()._new_request(model, [message for message in messages if message.role != "system"])
        if system := "\n\n".join(message.text for message in messages if message.role == "system"):
            request["system"] = system
        return request | {"max_tokens": _DEFAULT_MAX_TOKENS}

    def _error(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def _own_system(self, request: Json) -> list[Place]:
        return [(request, "system")] if request.get("system") else []

    def _add_system(self, request: Json, text: str) -> bool:
        return edit.assign(request, "system", text)

    def _examples_for(self, request: Json, examples: list[Example]) -> list[Json]:
        # The API refuses tool calls in a request that has no tools.
        if not (request.get("tools") or request.get("mcp_servers")):
            examples = [Example(example.user, example.assistant) for example in examples]
        return super()._examples_for(request, examples)

    def _tool_turns(self, use: ToolUse, call_id: str) -> list[Json]:
        call = {"type": "tool_use", "id": call_id, "name": use.name, "input": use.arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": use.result, "is_error": False}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]

    def _is_from_user(self, turn: Json) -> bool:
        return turn.get("role") == "user" and not _only_results(turn)

    def _set_param(self, request: Json, name: str, value: object) -> bool:
        name = _PARAM_NAMES.get(name, name)
        if name == "max_tokens" and value is None:
            value = _DEFAULT_MAX_TOKENS
        return edit.assign(request, name, edit.as_list(value) if name == "stop_sequences" else value)

    def _schema(self, definition: Json) -> object:
        return definition.get("input_schema")

    def _ids(self, request: Json) -> Iterator[tuple[Json, str, bool]]:
        for turn in self._turns(request):
            for block in mappings(turn.get("content")):
                yield (block, "id", True) if _is_call(block) else (block, "tool_use_id", False)


def _only_results(turn: Json) -> bool:
    blocks = mappings(turn.get("content"))
    return any(block.get("type") == "tool_result" for block in blocks) and not any(map(is_text, blocks))


def _is_call(block: Json) -> bool:
    return string(block.get("type")).endswith("tool_use")


def _result(block: Json) -> Message:
    failed = block.get("is_error") or string(mapping(block.get("content")).get("type")).endswith("_error")
    return tool_result(block.get("content"), block.get("tool_use_id"), failed=bool(failed))


def _tool_calls(blocks: list[Json]) -> list[ToolCall]:
    calls = [tool_call(block.get("name"), block.get("input"), block.get("id")) for block in blocks if _is_call(block)]
    # A tool that the server ran has its result in the same message.
    results = {result.tool_call_id: result for result in (_result(b) for b in blocks if "tool_use_id" in b)}
    for call in calls:
        if call.id in results:
            results[call.id].answer(call)
    return calls


def _assemble(body: bytes) -> Json:
    """The message that a stream spells out."""
    message: Json = {}
    usage: Json = {}
    blocks: dict[int | None, Json] = {}
    pieces: defaultdict[tuple[int | None, str], list[str]] = defaultdict(list)
    for event in events(body):
        kind, index, delta = event.get("type"), count(event.get("index")), mapping(event.get("delta"))
        if kind == "content_block_delta":
            for key in delta.keys() & _DELTA_FIELDS:
                pieces[index, _DELTA_FIELDS[key]].append(string(delta[key]))
        elif kind == "content_block_start":
            blocks[index] = mapping(event.get("content_block"))
        elif kind == "message_start":
            message = mapping(event.get("message"))
            usage = mapping(message.get("usage"))
        elif kind == "message_delta":
            message |= delta
            usage |= {key: value for key, value in mapping(event.get("usage")).items() if value}
        elif kind == "message_stop" and message:
            for (index, field), texts in pieces.items():
                block = blocks.setdefault(index, {})
                block[field] = string(block.get(field)) + "".join(texts)
            return message | {"content": [*mappings(message.get("content")), *blocks.values()], "usage": usage}
    raise BadReply(UNFINISHED)
