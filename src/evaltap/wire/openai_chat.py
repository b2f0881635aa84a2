"""OpenAI's chat completions, which most other servers speak too."""

import re
from collections.abc import Iterator

from evaltap.core.jsondata import json_text
from evaltap.core.trace import Reply, ToolCall
from evaltap.core.variant import Example
from evaltap.wire.body import DONE, GAVE_UP, UNFINISHED, BadReply, checked, document, events, is_json, unreadable
from evaltap.wire.fields import Json, count, mapping, mappings, remainder, string
from evaltap.wire.format import ChatFormat, Format
from evaltap.wire.message import Message, respace_arguments, role_of, text_of, tool_call, tool_result

_DEPLOYMENT = "(?<=/deployments/)[^/]+"
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
# OpenAI's reasoning models refuse `max_tokens`. Many other servers know no other name for it.
_REFUSES_MAX_TOKENS = r"(o[1-9]|gpt-[5-9])\b"
# In thinking mode, these vendors' own APIs refuse an assistant's turn that comes without its reasoning.
_WANTS_REASONING_BACK = r"(deepseek|kimi)-(?!.*distill)"
# Of OpenRouter and Mistral, vLLM, DeepSeek (two) and Zhipu. Each comes under HTTP 200, with the text so far.
_FAILURES = ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
# Of OpenAI and Azure, Gemini, Anthropic, Bedrock (two), Zhipu and vLLM. Gemini adds the cause after a colon.
_HALTS = (
    *("content_filter", "function_call_filter", "refusal", "content_filtered", "guardrail_intervened"),
    *("sensitive", "repetition"),
)


class OpenAI(Format):
    """What OpenAI's formats share."""

    provider = "openai"

    def model(self, path: str, request: Json) -> str:
        # On Azure the deployment decides, whatever the body says.
        if "/deployments/" in path and (deployment := re.search(_DEPLOYMENT, path)):
            return deployment[0]
        return string(request.get("model"))

    def _error(self, message: str) -> Json:
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}


def set_openai_model(path: str, request: Json, model: str) -> str:
    from urllib.parse import quote

    request["model"] = model
    return re.sub(_DEPLOYMENT, quote(model, safe=""), path, count=1)


def has_turns(request: Json) -> bool:
    turns = request.get("messages")
    return isinstance(turns, list) and bool(turns) and all(isinstance(turn, dict) and "role" in turn for turn in turns)


def read_message(turn: Json) -> Message:
    """One message in OpenAI's, Ollama's or LangChain's form."""
    role = role_of(turn.get("role") or turn.get("type"))
    if role == "tool":
        name = turn.get("name") or turn.get("tool_name")
        return tool_result(turn.get("content"), turn.get("tool_call_id"), name, turn.get("status") == "error")
    return Message(role, text_of(turn.get("content")) or string(turn.get("refusal")), read_tool_calls(turn))


def read_tool_calls(turn: Json) -> list[ToolCall]:
    calls = []
    for call in _call_entries(turn) + mappings(turn.get("invalid_tool_calls")):
        if custom := mapping(call.get("custom")):
            calls.append(ToolCall(string(custom.get("name")), custom.get("input"), string(call.get("id")) or None))
        else:
            function = mapping(call.get("function")) or call
            arguments = function.get("arguments", function.get("args"))
            calls.append(tool_call(function.get("name"), arguments, call.get("id")))
    return calls


def _call_entries(turn: Json) -> list[Json]:
    legacy = turn.get("function_call")
    return mappings(turn.get("tool_calls")) or ([{"function": legacy}] if legacy else [])


class MessageList(ChatFormat):
    """Requests in the shape of OpenAI's chat, which Ollama's has too."""

    def messages(self, request: Json) -> list[Message]:
        return [read_message(turn) for turn in self._turns(request)]

    def _tool_definitions(self, request: Json) -> list[Json]:
        tools = mappings(request.get("tools")) + mappings(request.get("functions"))
        return [mapping(tool.get("function") or tool.get("custom")) or tool for tool in tools]

    def _ids(self, request: Json) -> Iterator[tuple[Json, str, bool]]:
        for turn in self._turns(request):
            # The API has no message ids, but apps that keep their own send them along.
            yield turn, "id", True
            yield turn, "tool_call_id", False
            for call in mappings(turn.get("tool_calls")):
                yield call, "id", True


class OpenAIChat(OpenAI, MessageList):
    name = "openai-chat"
    path = "/chat/completions"
    suffixes = (path,)
    content_keys = frozenset({"model", "messages", "tools", "functions", "stream", "stream_options"})

    def fits(self, path: str, request: Json) -> bool:
        # llama.cpp and Azure need no model in the body.
        return has_turns(request)

    def _read(self, body: bytes, reply: Reply) -> None:
        completion = document(body) if is_json(body) else _assemble(body)
        choice = checked(next(iter(mappings(completion.get("choices"))), {}))
        if (finish_reason := string(choice.get("finish_reason"))) in _FAILURES:
            raise BadReply(f"{GAVE_UP} ({finish_reason})")
        reply.halted_by = finish_reason if finish_reason.partition(":")[0] in _HALTS else None
        if not (isinstance(choice.get("message"), dict) or reply.halted_by):
            raise unreadable(body)
        message = mapping(choice.get("message"))
        reply.text = text_of(message.get("content"), "") or string(message.get("refusal"))
        reply.reasoning = _reasoning(message)
        reply.tool_calls = read_tool_calls(message)
        reply.cut_short = finish_reason in ("length", "model_length")
        reply.model = string(completion.get("model")) or None
        read_usage(mapping(completion.get("usage")), "prompt_tokens", "completion_tokens", reply)

    def _respell_calls(self, turn: Json) -> None:
        for call in mappings(turn.get("tool_calls")):
            respace_arguments(mapping(call.get("function")))
            turn.setdefault("content", None)

    def _examples_for(self, request: Json, examples: list[Example]) -> list[Json]:
        turns = super()._examples_for(request, examples)
        if re.match(_WANTS_REASONING_BACK, string(request.get("model"))):
            return [turn | {"reasoning_content": " "} if turn["role"] == "assistant" else turn for turn in turns]
        return turns

    def _set_model(self, path: str, request: Json, model: str) -> str:
        path = set_openai_model(path, request, model)
        _rename_limit(request)
        return path

    def _set_param(self, request: Json, name: str, value: object) -> bool:
        # The limit has two names, and a request with both is refused. The app knows which its server takes.
        if name in _TOKEN_LIMITS:
            name = next((used for used in reversed(_TOKEN_LIMITS) if request.get(used) is not None), name)
        changed = super()._set_param(request, name, value)
        _rename_limit(request)
        return changed


def _rename_limit(request: Json) -> None:
    if request.get("max_tokens") is not None and re.match(_REFUSES_MAX_TOKENS, string(request.get("model"))):
        request["max_completion_tokens"] = request.pop("max_tokens")


def read_usage(usage: Json, input_key: str, output_key: str, reply: Reply) -> None:
    details = mapping(usage.get(f"{input_key}_details"))
    reply.input_tokens = count(usage.get(input_key))
    reply.output_tokens = count(usage.get(output_key))
    # xAI counts reasoning in the total alone.
    if (rest := remainder(usage.get("total_tokens"), reply.input_tokens)) and rest > (reply.output_tokens or 0):
        reply.output_tokens = rest
    # The second names are DeepSeek's and LiteLLM's.
    reply.cached_tokens = count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")) or 0
    reply.cache_write_tokens = count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")) or 0


def _reasoning(message: Json) -> str:
    if reasoning := string(message.get("reasoning_content")) or string(message.get("reasoning")):
        return reasoning
    # Mistral's is among the parts of the content.
    return "".join(text_of(part.get("thinking"), "") for part in mappings(message.get("content")))


def _assemble(body: bytes) -> Json:
    """The completion that a stream spells out, with its first choice only."""
    completion: Json = {}
    deltas: list[Json] = []
    finish_reasons: dict[int, object] = {}
    for chunk in events(body):
        if chunk is DONE:
            break
        completion.update({key: chunk[key] for key in ("model", "usage") if chunk.get(key)})
        for choice in mappings(chunk.get("choices")):
            index = count(checked(choice).get("index")) or 0
            finish_reasons[index] = choice.get("finish_reason") or finish_reasons.get(index)
            if index == 0:
                deltas.append(mapping(choice.get("delta")))
    else:
        if not finish_reasons or not all(finish_reasons.values()):
            raise BadReply(UNFINISHED)
    message = {
        "content": "".join(text_of(delta.get("content"), "") for delta in deltas),
        "refusal": "".join(string(delta.get("refusal")) for delta in deltas),
        "reasoning": "".join(map(_reasoning, deltas)),
        "tool_calls": _assemble_calls([piece for delta in deltas for piece in _call_entries(delta)]),
    }
    return completion | {"choices": [{"message": message, "finish_reason": finish_reasons.get(0)}] if deltas else []}


def _assemble_calls(pieces: list[Json]) -> list[Json]:
    calls: list[Json] = []
    by_index: dict[int | None, Json] = {}
    for piece in pieces:
        index = count(piece.get("index"))
        function = mapping(piece.get("function") or piece.get("custom"))
        name, call_id = string(function.get("name")), piece.get("id")
        call = by_index.get(index)
        # Some servers give every call the same index, or none. A name with a new id then starts the next call.
        if call is None or (name and call["name"] and (call_id != call["id"] if call_id else index is None)):
            call = by_index[index] = {"id": call_id, "name": "", "pieces": [], "is_custom": piece.get("custom")}
            calls.append(call)
        call["id"] = call["id"] or call_id
        if name != call["name"]:
            call["name"] += name
        arguments = function.get("arguments", function.get("input"))
        call["pieces"].append(json_text(arguments) if isinstance(arguments, dict) else string(arguments))
    for call in calls:
        call["arguments"] = "".join(call["pieces"])
        if call["is_custom"]:
            call["custom"] = {"name": call["name"], "input": call["arguments"]}
    return calls
