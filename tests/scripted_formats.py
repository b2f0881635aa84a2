"""The providers' side of each format, for the scripted server: read a request, write a reply."""

import base64
import hashlib
import json
import struct
from dataclasses import dataclass, field

ROUTES = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    "/api/chat": "ollama-chat",
    "/api/generate": "ollama-generate",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
    "/api/embed": "ollama-embeddings",
    "/api/embeddings": "ollama-embeddings",
    "/embeddings": "openai-embeddings",
    ":embedContent": "gemini-embeddings",
    ":batchEmbedContents": "gemini-embeddings",
}
OUTPUT_TOKENS = 7


@dataclass
class Request:
    # With its query.
    path: str
    # Looked up in any case.
    headers: object
    # Parsed. None if it is not JSON.
    body: object
    raw: bytes
    format: str | None = None
    system: str = ""
    # The text of the user's last message.
    user: str = ""
    # Every result in the request: text, or Gemini's objects.
    tool_results: list = field(default_factory=list)

    @classmethod
    def read(cls, path, headers, raw):
        try:
            request = cls(path, headers, json.loads(raw), raw)
        except ValueError:
            return cls(path, headers, None, raw)
        if isinstance(request.body, dict):
            route = path.partition("?")[0]
            request.format = next((name for suffix, name in ROUTES.items() if route.endswith(suffix)), None)
            request._read_conversation()
        return request

    def _read_conversation(self):
        body = self.body
        own_system = body.get("system") or body.get("instructions") or body.get("systemInstruction", {}).get("parts")
        systems = [_text(own_system)]
        turns = body.get("messages") or body.get("contents") or body.get("input") or body.get("prompt") or []
        for turn in turns if isinstance(turns, list) else [turns]:
            turn = turn if isinstance(turn, dict) else {"content": str(turn)}
            content, role = turn.get("content", turn.get("parts")), turn.get("role", turn.get("type", "user"))
            for part in content if isinstance(content, list) else []:
                if part.get("type") == "tool_result":
                    self.tool_results.append(_text(part.get("content")))
                elif "functionResponse" in part:
                    self.tool_results.append(part["functionResponse"]["response"])
            if role in ("tool", "function_call_output"):
                self.tool_results.append(_text(turn.get("output", content)))
            elif role in ("system", "developer"):
                systems.append(_text(content))
            elif role == "user":
                self.user = _text(content) or self.user
        self.system = "\n".join(filter(None, systems))

    @property
    def model(self):
        return self.body.get("model") or self.path.partition("?")[0].rpartition("/")[2].partition(":")[0]

    @property
    def streams(self):
        if self.format == "gemini":
            return ":streamGenerateContent" in self.path
        return bool(self.body.get("stream", self.format in ("ollama-chat", "ollama-generate")))


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content if isinstance(content, str) else ""


def error_document(format_name, message, status=500):
    if format_name == "anthropic":
        return {"type": "error", "error": {"type": "api_error", "message": message}}
    if str(format_name).startswith("ollama"):
        return {"error": message}
    if str(format_name).startswith("gemini"):
        return {"error": {"code": status, "message": message, "status": "INTERNAL"}}
    return {"error": {"message": message, "type": "server_error", "param": None, "code": None}}


def render(request, answer, number):
    """The content type, and the body: bytes, or a list of them for a stream. `number` makes ids unique."""
    tokens = len(request.raw) // 4 if answer.input_tokens is None else answer.input_tokens
    error = answer.error_in_body and error_document(request.format, answer.error_in_body)
    if request.format.endswith("embeddings"):
        return "application/json", _json(error or _embeddings(request, tokens))
    whole, opening, ending = WRITERS[request.format](request, answer, number, tokens)
    if not request.streams:
        body = _json(error or whole)
        return "application/json", body[: len(body) // 2] if answer.cut_stream else body
    if error and request.format == "openai-responses":
        failure = {"code": "server_error", "message": answer.error_in_body}
        error = {"type": "response.failed", "response": {**whole, "status": "failed", "error": failure}}
    events = opening + ([error] if error else [] if answer.cut_stream else ending)
    if request.format.startswith("ollama"):
        return "application/x-ndjson", [_json(event) + b"\n" for event in events]
    if request.format == "gemini" and "alt=sse" not in request.path:
        chunks = [(b",\r\n" if index else b"[") + _json(event) for index, event in enumerate(events)]
        return "application/json", chunks + ([] if answer.cut_stream else [b"]"])
    return "text/event-stream", [_server_sent(event, request.format) for event in events]


def _json(document):
    # Go, and so Ollama, escapes this character. Its SDK would take it for the end of a line.
    return json.dumps(document, ensure_ascii=False).replace("\u2028", "\\u2028").encode(errors="backslashreplace")


def _server_sent(event, format_name):
    if event == "[DONE]":
        return b"data: [DONE]\n\n"
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + _json(event) + (b"\r\n\r\n" if format_name == "gemini" else b"\n\n")


def _pieces(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def _arguments_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


# Each writer gives the whole reply, the events that open its stream, and those that end it.


def _openai_chat(request, answer, number, tokens):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": request.model}
    finish = "length" if answer.cut_short else "tool_calls" if answer.tool_calls else "stop"
    usage = {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS}
    message = {"role": "assistant", "content": answer.text or (None if answer.tool_calls else "")}
    deltas = [{"role": "assistant", "content": ""}]
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    deltas += [{"reasoning_content": piece} for piece in _pieces(answer.reasoning)]
    deltas += [{"content": piece} for piece in _pieces(answer.text)]
    for index, (name, arguments) in enumerate(answer.tool_calls):
        call, text = {"id": f"call_{number}_{index}", "type": "function"}, _arguments_text(arguments)
        message.setdefault("tool_calls", []).append({**call, "function": {"name": name, "arguments": text}})
        deltas.append({"tool_calls": [{"index": index, **call, "function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in _pieces(text)]

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    counted = (request.body.get("stream_options") or {}).get("include_usage")
    ending = [chunk({}, finish), *([{**chunk({}), "choices": [], "usage": usage}] if counted else []), "[DONE]"]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, list(map(chunk, deltas)), ending


def _response_items(answer, number):
    """Each output item: when done, when added, and the events in between."""
    if answer.reasoning:
        item = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        yield {**item, "summary": [{"type": "summary_text", "text": answer.reasoning}]}, item, []
    if answer.text or not answer.tool_calls:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
        steps = [("content_part.added", {"part": {**part, "text": ""}})]
        steps += [("output_text.delta", {"delta": piece, "logprobs": []}) for piece in _pieces(answer.text)]
        steps += [("output_text.done", {"text": answer.text, "logprobs": []}), ("content_part.done", {"part": part})]
        steps = [(kind, {**fields, "content_index": 0}) for kind, fields in steps]
        yield item, {**item, "status": "in_progress", "content": []}, steps
    for index, (name, arguments) in enumerate(answer.tool_calls):
        text = _arguments_text(arguments)
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        item |= {"name": name, "arguments": text, "status": "completed"}
        steps = [("function_call_arguments.delta", {"delta": piece}) for piece in _pieces(text)]
        steps.append(("function_call_arguments.done", {"arguments": text, "name": name}))
        yield item, {**item, "status": "in_progress", "arguments": ""}, steps


def _openai_responses(request, answer, number, tokens):
    started = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.model, "error": None}
    started |= {"status": "in_progress", "output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    usage = {"input_tokens": tokens, "output_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {**started, "status": "completed", "output": [], "usage": usage}
    if answer.cut_short:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    steps = [("created", {"response": started}), ("in_progress", {"response": started})]
    for index, (item, added, between) in enumerate(_response_items(answer, number)):
        whole["output"].append(item)
        steps.append(("output_item.added", {"output_index": index, "item": added}))
        steps += [(kind, {"output_index": index, "item_id": item["id"], **fields}) for kind, fields in between]
        steps.append(("output_item.done", {"output_index": index, "item": item}))
    steps.append((whole["status"], {"response": whole}))
    events = [{"type": f"response.{kind}", "sequence_number": n, **fields} for n, (kind, fields) in enumerate(steps)]
    return whole, events[:-1], events[-1:]


def _anthropic(request, answer, number, tokens):
    blocks = []  # Each block, the field that is streamed, and the type, key and text of its deltas.
    if answer.reasoning:
        block = {"type": "thinking", "thinking": answer.reasoning, "signature": "signed"}
        blocks.append((block, {"thinking": ""}, "thinking_delta", "thinking", answer.reasoning))
    if answer.text:
        blocks.append(({"type": "text", "text": answer.text}, {"text": ""}, "text_delta", "text", answer.text))
    for index, (name, arguments) in enumerate(answer.tool_calls):
        block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": arguments}
        blocks.append((block, {"input": {}}, "input_json_delta", "partial_json", _arguments_text(arguments)))
    reason = "max_tokens" if answer.cut_short else "tool_use" if answer.tool_calls else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    whole = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.model, **stop}
    whole |= {"content": [b[0] for b in blocks], "usage": {"input_tokens": tokens, "output_tokens": OUTPUT_TOKENS}}
    started = {**whole, "content": [], "stop_reason": None, "usage": {"input_tokens": tokens, "output_tokens": 1}}
    opening = [{"type": "message_start", "message": started}, {"type": "ping"}]
    for index, (block, emptied, kind, key, text) in enumerate(blocks):
        opening.append({"type": "content_block_start", "index": index, "content_block": block | emptied})
        for piece in _pieces(text):
            opening.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}})
        opening.append({"type": "content_block_stop", "index": index})
    delta = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}
    return whole, opening, [delta, {"type": "message_stop"}]


def _ollama(request, answer, number, tokens):
    def chunk(text="", thinking="", calls=()):
        head = {"model": request.model, "created_at": "2025-01-01T00:00:00Z", "done": False}
        thought = {"thinking": thinking} if thinking else {}
        if request.format == "ollama-generate":
            return {**head, "response": text, **thought}
        called = {"tool_calls": calls} if calls else {}
        return {**head, "message": {"role": "assistant", "content": text, **thought, **called}}

    calls = [
        {"id": f"call_{number}_{index}", "function": {"index": index, "name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(answer.tool_calls)
    ]
    done = {"done": True, "done_reason": "length" if answer.cut_short else "stop", "total_duration": 1000}
    done |= {"prompt_eval_count": tokens, "eval_count": OUTPUT_TOKENS}
    opening = [chunk(thinking=piece) for piece in _pieces(answer.reasoning)]
    opening += [chunk(piece) for piece in _pieces(answer.text)] + [chunk(calls=[call]) for call in calls]
    return chunk(answer.text, answer.reasoning, calls) | done, opening or [chunk()], [chunk() | done]


def _gemini(request, answer, number, tokens):
    def chunk(parts, last=False):
        candidate = {"content": {"role": "model", "parts": parts or [{"text": ""}]}, "index": 0}
        usage = {"promptTokenCount": tokens, "totalTokenCount": tokens}
        if last:
            candidate["finishReason"] = "MAX_TOKENS" if answer.cut_short else "STOP"
            usage |= {"candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": tokens + OUTPUT_TOKENS}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": request.model}

    thoughts = [{"text": answer.reasoning, "thought": True}] if answer.reasoning else []
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in answer.tool_calls]
    whole = chunk(thoughts + ([{"text": answer.text}] if answer.text else []) + calls, last=True)
    opening = [chunk([part]) for part in thoughts + [{"text": piece} for piece in _pieces(answer.text)]]
    return whole, opening or [chunk([])], [chunk(calls, last=True)]


WRITERS = {
    "openai-chat": _openai_chat,
    "openai-responses": _openai_responses,
    "anthropic": _anthropic,
    "ollama-chat": _ollama,
    "ollama-generate": _ollama,
    "gemini": _gemini,
}


def _vector(text):
    """The same text always gets the same vector."""
    return [byte / 256 for byte in hashlib.sha256(_json(text)).digest()[:8]]


def _embeddings(request, tokens):
    body = request.body
    if "requests" in body:
        return {"embeddings": [{"values": _vector(_text(each["content"]["parts"]))} for each in body["requests"]]}
    if "content" in body:
        return {"embedding": {"values": _vector(_text(body["content"]["parts"]))}}
    if "prompt" in body:
        return {"embedding": _vector(body["prompt"])}
    vectors = [_vector(text) for text in (body["input"] if isinstance(body["input"], list) else [body["input"]])]
    if request.format == "ollama-embeddings":
        return {"model": request.model, "embeddings": vectors, "prompt_eval_count": tokens}
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack("<8f", *vector)).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": request.model, "data": data, "usage": usage}
