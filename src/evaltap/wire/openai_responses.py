"""OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from evaltap.core.trace import Reply, ToolCall
from evaltap.core.variant import Example, ToolUse
from evaltap.wire.body import UNFINISHED, BadReply, checked, document, events, is_json, unreadable
from evaltap.wire.fields import Json, Place, count, mapping, mappings, string
from evaltap.wire.format import PromptFormat
from evaltap.wire.message import Message, arguments_text, respace_arguments, role_of, text_of, tool_call, tool_result
from evaltap.wire.openai_chat import OpenAI, read_usage, set_openai_model

_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_PARAM_NAMES = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}


class OpenAIResponses(OpenAI, PromptFormat):
    name = "openai-responses"
    suffixes = ("/responses",)
    turns_key = "input"
    content_keys = frozenset(
        {"model", "input", "instructions", "tools", "stream", "stream_options", "previous_response_id", "conversation"}
    )

    def fits(self, path: str, request: Json) -> bool:
        if "id" in mapping(request.get("prompt")):  # A stored prompt names its own model.
            return True
        if "input" in request:
            return bool(self.model(path, request)) and isinstance(request["input"], str | list)
        return bool(self.model(path, request)) and ("instructions" in request or "previous_response_id" in request)

    def _read(self, body: bytes, reply: Reply) -> None:
        response = document(body) if is_json(body) else _final_response(body)
        status = string(response.get("status"))
        if status not in ("", "completed", "incomplete"):
            raise BadReply(f"the response is not complete: its status is {status[:40]}")
        if not isinstance(response.get("output"), list):
            raise unreadable(body)
        items = mappings(response["output"])
        reply.text = "".join(_text(item, "") for item in items if item.get("type") == "message")
        thoughts = [item for item in items if item.get("type") == "reasoning"]
        parts = [part for item in thoughts for part in mappings(item.get("content") or item.get("summary"))]
        reply.reasoning = "\n".join(string(part.get("text")) for part in parts)
        reply.tool_calls = [_tool_call(item) for item in items if _is_call(item)]
        reply.model = string(response.get("model")) or None
        read_usage(mapping(response.get("usage")), "input_tokens", "output_tokens", reply)
        if status == "incomplete":
            reason = string(mapping(response.get("incomplete_details")).get("reason"))
            reply.cut_short = reason in ("", "max_output_tokens", "max_tokens")
            reply.halted_by = None if reply.cut_short else reason
        elif limit := count(response.get("max_output_tokens")):
            # Ollama calls a response completed even if the limit ended it.
            reply.cut_short = reply.output_tokens == limit

    def messages(self, request: Json) -> list[Message]:
        messages = [Message("system", text_of(holder[key])) for holder, key in self._own_system(request)]
        if isinstance(request.get("input"), str):
            messages.append(Message("user", request["input"]))
        for item in self._turns(request):
            if _is_call(item):
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant"))
                messages[-1].tool_calls.append(_tool_call(item))
            elif _is_result(item):
                messages.append(tool_result(item.get("output"), item.get("call_id")))
            elif "role" in item:
                messages.append(Message(role_of(item["role"]), _text(item, "\n")))
        return messages

    def _own_system(self, request: Json) -> list[Place]:
        return [(request, "instructions")] if request.get("instructions") else []

    def _user_contents(self, request: Json) -> list[Place]:
        return [(request, "input")] if isinstance(request.get("input"), str) else super()._user_contents(request)

    def _is_from_user(self, turn: Json) -> bool:
        return turn.get("role") == "user"

    def _text_part(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def _tool_turns(self, use: ToolUse, call_id: str) -> list[Json]:
        return [
            {"type": "function_call", "call_id": call_id, "name": use.name, "arguments": arguments_text(use.arguments)},
            {"type": "function_call_output", "call_id": call_id, "output": use.result},
        ]

    def _editable_turns(self, request: Json) -> list[Any]:
        given = request.get("input")
        request["input"] = [self._turn("user", given)] if isinstance(given, str) else given or []
        return super()._editable_turns(request)

    def _add_system(self, request: Json, text: str) -> bool:
        # The server carries input items on to later steps, but not instructions. A later step cannot tell whether
        # the app's first one had a system item, so ours is an item too, and is added to first steps alone.
        if request.get("previous_response_id"):
            return False
        if request.get("conversation"):
            request["instructions"] = text
            return True
        return super()._add_system(request, text)

    def _add_examples(self, request: Json, examples: list[Example]) -> bool:
        mid_conversation = request.get("conversation") and any(map(_is_result, self._turns(request)))
        if request.get("previous_response_id") or mid_conversation:
            return False
        return super()._add_examples(request, examples)

    def _set_model(self, path: str, request: Json, model: str) -> str:
        return set_openai_model(path, request, model)

    def _set_param(self, request: Json, name: str, value: object) -> bool:
        return super()._set_param(request, _PARAM_NAMES.get(name, name), value)

    def _tool_definitions(self, request: Json) -> list[Json]:
        # A namespace holds tools of its own.
        return [inner for tool in mappings(request.get("tools")) for inner in mappings(tool.get("tools")) or [tool]]

    def replay_form(self, request: Json) -> Json:
        request = super().replay_form(request)
        items = request.get("input")
        return {**request, "input": list(map(_in_short, items))} if isinstance(items, list) else request

    def _respell_calls(self, turn: Json) -> None:
        respace_arguments(turn)

    def _ids(self, request: Json) -> Iterator[tuple[Json, str, bool]]:
        for item in self._turns(request):
            yield item, "call_id", _is_call(item)
            # These are sent whole. The id of any other item may stand for content that the server holds.
            if "call_id" in item or ("role" in item and item.get("content")):
                yield item, "id", True


def _in_short(item: Any) -> Any:
    """A message as the API's short form spells it."""
    if not isinstance(item, dict) or item.get("type", "message") != "message" or "role" not in item:
        return item
    short = {key: value for key, value in item.items() if key != "type"}
    match short.get("content"):
        case [{"type": "input_text" | "output_text", "text": str(text), **rest}] if not any(rest.values()):
            short["content"] = text
    return short


def _final_response(body: bytes) -> Json:
    items = []
    for event in events(body):
        if event.get("type") == "response.output_item.done":
            items.append(event.get("item"))
        elif event.get("type") in _FINAL_EVENTS:
            response = checked(mapping(event.get("response")))
            # Some servers do not repeat the output in the final event.
            return {"status": event["type"].partition(".")[2], **response, "output": response.get("output") or items}
    raise BadReply(UNFINISHED)


def _text(item: Json, separator: str) -> str:
    content = item.get("content")
    return text_of(content, separator) or "".join(string(part.get("refusal")) for part in mappings(content))


def _is_call(item: Json) -> bool:
    return string(item.get("type")).endswith("_call")


def _is_result(item: Json) -> bool:
    return string(item.get("type")).endswith("_call_output")


def _tool_call(item: Json) -> ToolCall:
    """A call to the app's tool, or to a built-in one. One that the server ran has its result with it."""
    name = item.get("name") or item["type"].removesuffix("_call")
    call = tool_call(name, item.get("arguments"), item.get("call_id") or item.get("id"))
    if "arguments" not in item:
        keys = ("input", "action", "actions", "operation", "queries", "code")
        call.arguments = next((item[key] for key in keys if item.get(key) is not None), {})
    call.result = item.get("error") or item.get("output", item.get("results", item.get("outputs")))
    call.failed = bool(item.get("error")) or item.get("status") == "failed"
    return call
