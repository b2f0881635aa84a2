"""Gemini's generateContent, on Google's API and on Vertex AI. Requests may spell keys in camel or snake case."""

import re
from collections.abc import Iterator
from typing import Any

from evaltap.core.jsondata import copy_containers, json_text
from evaltap.core.trace import Reply, ToolCall
from evaltap.core.variant import ToolUse
from evaltap.wire import edit
from evaltap.wire.body import UNFINISHED, BadReply, checked, document, events, parse, unreadable
from evaltap.wire.fields import Json, Place, count, mapping, mappings, remainder, string, total
from evaltap.wire.format import Format, PromptFormat
from evaltap.wire.message import Message, is_text, role_of, text_of, tool_call, tool_result
from evaltap.wire.schema import subschemas

# Every other parameter goes under `generationConfig`.
_TOP_LEVEL = ("safetySettings", "toolConfig", "cachedContent", "labels", "serviceTier")
_PARAM_NAMES = {"maxTokens": "maxOutputTokens", "maxCompletionTokens": "maxOutputTokens", "stop": "stopSequences"}
_TOKEN_LIMITS = ("MAX_TOKENS", "CONTINUATION")
# Every other finish reason, of some twenty, is a filter or a fault.
_ORDINARY_ENDS = ("", "STOP", "FINISH_REASON_UNSPECIFIED", *_TOKEN_LIMITS)
_SIZE_LIMITS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def _camel(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


def _spelling(holder: Json, name: str) -> str:
    """The key under which `holder` has the field `name`, or else `name`."""
    if name in holder:
        return name
    return next((key for key in holder if "_" in key and _camel(key) == name), name)


def _field(holder: Json, name: str) -> Any:
    return holder.get(_spelling(holder, name))


def _one_or_many(value: object) -> list[Json]:
    """The API takes a lone object in place of a list of them."""
    return [value] if isinstance(value, dict) else mappings(value)


class Google(Format):
    """What Gemini's formats share."""

    provider = "google"

    def model(self, path: str, request: Json) -> str:
        return path.partition("?")[0].rpartition("/")[2].rpartition(":")[0]

    def _error(self, message: str) -> Json:
        return {"error": {"code": 400, "message": message, "status": "FAILED_PRECONDITION"}}


class Gemini(Google, PromptFormat):
    name = "gemini"
    suffixes = (":generateContent", ":streamGenerateContent")
    turns_key = "contents"
    content_key = "parts"
    content_keys = frozenset(
        {"model", "contents", "tools", "systemInstruction", "system_instruction"}
        | {"generationConfig", "generation_config"}
    )

    def fits(self, path: str, request: Json) -> bool:
        return isinstance(request.get("contents"), list | dict)

    def streams(self, path: str, request: Json) -> bool:
        return ":streamGenerateContent" in path

    def _read(self, body: bytes, reply: Reply) -> None:
        chunks = _chunks(body)
        candidates = [candidate for chunk in chunks for candidate in mappings(chunk.get("candidates"))]
        first = [candidate for candidate in candidates if not candidate.get("index")]
        finish_reason = next((string(c["finishReason"]) for c in reversed(first) if c.get("finishReason")), "")
        # A blocked prompt gets no candidate.
        blocks = (string(mapping(chunk.get("promptFeedback")).get("blockReason")) for chunk in chunks)
        if not (block_reason := next(filter(None, blocks), None)):
            if not first:
                raise unreadable(body)
            if not body.startswith(b"{") and not _all_finished(candidates):
                raise BadReply(UNFINISHED)
        parts = [part for candidate in first for part in mappings(mapping(candidate.get("content")).get("parts"))]
        reply.text = text_of(parts, "")
        reply.reasoning = "".join(string(part.get("text")) for part in parts if part.get("thought"))
        reply.tool_calls = _tool_calls(parts)
        reply.cut_short = finish_reason in _TOKEN_LIMITS
        reply.halted_by = block_reason if finish_reason in _ORDINARY_ENDS else finish_reason
        reply.model = string(chunks[-1].get("modelVersion")) or None
        usage = mapping(next((chunk["usageMetadata"] for chunk in reversed(chunks) if "usageMetadata" in chunk), None))
        reply.input_tokens = total(usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount"))
        # Some models count their thoughts among the candidates' tokens too, so the total is trusted first.
        written = total(usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount"))
        reply.output_tokens = remainder(usage.get("totalTokenCount"), reply.input_tokens) or written
        reply.cached_tokens = count(usage.get("cachedContentTokenCount")) or 0

    def messages(self, request: Json) -> list[Message]:
        system = _field(request, "systemInstruction")
        messages = [Message("system", string(system) or text_of(_parts(mapping(system))))] if system else []
        for turn in self._turns(request):
            parts = _parts(turn)
            messages += map(_result, _each(parts, "functionResponse"))
            if not _only_results(parts):
                messages.append(Message(role_of(turn.get("role")), text_of(parts), _tool_calls(parts)))
        return messages

    def params(self, request: Json) -> Json:
        return super().params(request) | mapping(_field(request, "generationConfig"))

    def _turns(self, request: Json) -> list[Json]:
        return _one_or_many(request.get("contents"))

    def _editable_turns(self, request: Json) -> list[Any]:
        request["contents"] = self._turns(request)
        for turn in request["contents"]:
            turn.setdefault("role", "user")  # Optional in a request of one turn only.
        return super()._editable_turns(request)

    def _own_system(self, request: Json) -> list[Place]:
        key = _spelling(request, "systemInstruction")
        if string(request.get(key)):
            return [(request, key)]
        return [_listed_parts(request[key])] if _parts(mapping(request.get(key))) else []

    def _user_contents(self, request: Json) -> list[Place]:
        return [_listed_parts(turn) for turn, _ in super()._user_contents(request)]

    def _set_system(self, request: Json, text: str) -> bool:
        if not text:
            return edit.assign(request, _spelling(request, "systemInstruction"), None)
        return super()._set_system(request, text)

    def _add_system(self, request: Json, text: str) -> bool:
        return edit.assign(request, _spelling(request, "systemInstruction"), {"parts": [{"text": text}]})

    def _is_from_user(self, turn: Json) -> bool:
        return super()._is_from_user(turn) and not _only_results(_parts(turn))

    def _text_part(self, text: str) -> Json:
        return {"text": text}

    def _turn(self, role: str, text: str) -> Json:
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}

    def _tool_turns(self, use: ToolUse, call_id: str) -> list[Json]:
        call = {"functionCall": {"name": use.name, "args": use.arguments}}
        result = {"functionResponse": {"name": use.name, "response": {"result": use.result}}}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]

    def _set_model(self, path: str, request: Json, model: str) -> str:
        from urllib.parse import quote

        model = model.removeprefix("models/")
        if "model" in request:
            request["model"] = f"models/{model}"
        route, mark, query = path.partition("?")
        return f"{route.rpartition('/')[0]}/{quote(model, safe='@')}:{route.rpartition(':')[2]}{mark}{query}"

    def _set_param(self, request: Json, name: str, value: object) -> bool:
        name = _PARAM_NAMES.get(_camel(name), _camel(name))
        section = _spelling(request, "generationConfig")
        if name == "generationConfig" and isinstance(value, dict):
            changes = [self._set_param(request, key, item) for key, item in value.items()]
            return any(changes)
        if name in _TOP_LEVEL or name == "generationConfig":
            return edit.assign(request, _spelling(request, name), value)
        value = edit.as_list(value) if name == "stopSequences" else value
        return edit.assign_under(request, section, _spelling(mapping(request.get(section)), name), value)

    def _tool_definitions(self, request: Json) -> list[Json]:
        tools = _one_or_many(request.get("tools"))
        return [function for tool in tools for function in _one_or_many(_field(tool, "functionDeclarations"))]

    def _schema(self, definition: Json) -> object:
        return _field(definition, "parametersJsonSchema") or _standard(mapping(definition.get("parameters")))

    def _ids(self, request: Json) -> Iterator[tuple[Json, str, bool]]:
        for parts in map(_parts, self._turns(request)):
            yield from ((call, "id", True) for call in _each(parts, "functionCall"))
            yield from ((result, "id", False) for result in _each(parts, "functionResponse"))


def _chunks(body: bytes) -> list[Json]:
    if body.startswith(b"{"):
        return [document(body)]
    if not body.startswith(b"["):
        return list(events(body))
    try:
        return [checked(chunk) for chunk in mappings(parse(body))]
    except ValueError:
        raise BadReply(UNFINISHED) from None


def _all_finished(candidates: list[Json]) -> bool:
    started = {count(candidate.get("index")) or 0 for candidate in candidates}
    return started == {count(c.get("index")) or 0 for c in candidates if c.get("finishReason")}


def _parts(content: Json) -> list[Json]:
    return _one_or_many(content.get("parts"))


def _listed_parts(content: Json) -> Place:
    content["parts"] = _parts(content)
    return content, "parts"


def _each(parts: list[Json], kind: str) -> list[Json]:
    return mappings([_field(part, kind) for part in parts])


def _only_results(parts: list[Json]) -> bool:
    return bool(_each(parts, "functionResponse")) and not any(map(is_text, parts))


def _tool_calls(parts: list[Json]) -> list[ToolCall]:
    return [tool_call(call.get("name"), call.get("args"), call.get("id")) for call in _each(parts, "functionCall")]


def _result(response: Json) -> Message:
    content = response.get("response")
    # The API reserves the key `error` for a failure.
    message = tool_result(content, response.get("id"), response.get("name"), bool(mapping(content).get("error")))
    message.text = message.text or json_text(content)
    return message


def _standard(given: Json) -> Json:
    """Gemini's dialect of OpenAPI as JSON Schema."""
    schema: Json = copy_containers(given)
    for part in subschemas(schema):
        for key in [key for key in part if "_" in key]:
            part[_camel(key)] = part.pop(key)
        for key in _SIZE_LIMITS:
            if re.fullmatch("[0-9]{1,18}", string(part.get(key))):  # Protobuf writes 64-bit numbers as text.
                part[key] = int(part[key])
        if isinstance(part.get("ref"), str):
            part["$ref"] = part.pop("ref").replace("#/defs/", "#/$defs/")
        if "defs" in part:
            part["$defs"] = part.pop("defs")
        if isinstance(part.get("type"), str):
            part["type"] = part["type"].lower()
            if part["type"] == "type_unspecified":
                del part["type"]
        if part.get("type") in ("integer", "number") and isinstance(part.get("enum"), list):
            part["enum"] = list(map(_number, part["enum"]))
        if part.pop("nullable", False):
            _allow_null(part)
    return schema


def _number(choice: object) -> object:
    """The choices of an enum are always written as text."""
    try:
        return parse(string(choice))
    except ValueError:
        return choice


def _allow_null(schema: Json) -> None:
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    for key, null in (("enum", None), ("anyOf", {"type": "null"})):
        if isinstance(schema.get(key), list):
            schema[key].append(null)
