"""Ollama's own API: chat and generate."""

from abc import abstractmethod
from collections.abc import Collection

from evaltap.core.trace import Reply
from evaltap.core.variant import Example, ToolUse
from evaltap.wire import edit
from evaltap.wire.body import UNFINISHED, BadReply, document, unreadable
from evaltap.wire.fields import Json, Place, count, mapping, string
from evaltap.wire.format import Format, PromptFormat
from evaltap.wire.message import Message
from evaltap.wire.openai_chat import MessageList, has_turns, read_tool_calls

# Every other parameter goes under `options`.
_TOP_LEVEL = frozenset(
    {"format", "think", "keep_alive", "truncate", "shift", "logprobs", "top_logprobs", "raw", "template", "suffix"}
)
_OPTION_NAMES = dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "num_predict")


class Ollama(Format):
    """What Ollama's formats share."""

    provider = "ollama"

    def params(self, request: Json) -> Json:
        return super().params(request) | mapping(request.get("options"))

    def _error(self, message: str) -> Json:
        return {"error": message}


class _Generation(Ollama, PromptFormat):
    def streams(self, path: str, request: Json) -> bool:
        return request.get("stream") is not False

    def _read(self, body: bytes, reply: Reply) -> None:
        chunks = _chunks(body)
        last = chunks[-1]
        # Every chunk of a stream has `done`. A whole reply from a look-alike server may not.
        if not last.get("done", len(chunks) == 1):
            raise BadReply(UNFINISHED)
        messages = [message for message in map(self._message_in, chunks) if message is not None]
        if not messages:
            raise unreadable(body)
        reply.text = "".join(string(message.get("content")) for message in messages)
        reply.reasoning = "".join(string(message.get("thinking")) for message in messages)
        reply.tool_calls = [call for message in messages for call in read_tool_calls(message)]
        reply.cut_short = last.get("done_reason") == "length"
        reply.model = string(last.get("model")) or None
        reply.input_tokens = count(last.get("prompt_eval_count"))
        reply.output_tokens = count(last.get("eval_count"))

    @abstractmethod
    def _message_in(self, chunk: Json) -> Json | None: ...

    def _set_param(self, request: Json, name: str, value: object) -> bool:
        if name == "options" and isinstance(value, dict):
            changes = [self._set_param(request, key, item) for key, item in value.items()]
            return any(changes)
        if name in _TOP_LEVEL or name == "options":
            return edit.assign(request, name, value)
        value = edit.as_list(value) if name == "stop" else value
        return edit.assign_under(request, "options", _OPTION_NAMES.get(name, name), value)


def _chunks(body: bytes) -> list[Json]:
    lines = [line for line in body.splitlines() if line.strip()]
    if len(lines) < 2 or not lines[0].rstrip().endswith(b"}"):
        return [document(body)]
    return [*map(document, lines[:-1]), document(lines[-1], UNFINISHED)]


class OllamaChat(_Generation, MessageList):
    name = "ollama-chat"
    path = "/api/chat"
    suffixes = (path,)
    content_keys = frozenset({"model", "messages", "tools", "stream", "options"})

    def fits(self, path: str, request: Json) -> bool:
        if not (isinstance(request.get("model"), str) and has_turns(request)):
            return False
        # Web apps built on Vercel's AI SDK post `parts` to an /api/chat of their own.
        return not any("parts" in turn for turn in request["messages"])

    def _message_in(self, chunk: Json) -> Json | None:
        return mapping(chunk.get("message")) or None

    def _tool_turns(self, use: ToolUse, call_id: str) -> list[Json]:
        call = {"function": {"name": use.name, "arguments": use.arguments}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": use.result}]

    def _new_request(self, model: str, messages: list[Message]) -> Json:
        return super()._new_request(model, messages) | {"stream": False}


class OllamaGenerate(_Generation):
    name = "ollama-generate"
    suffixes = ("/api/generate",)
    content_keys = frozenset({"model", "prompt", "system", "images", "context", "stream", "options"})

    def fits(self, path: str, request: Json) -> bool:
        return isinstance(request.get("model"), str) and isinstance(request.get("prompt"), str)

    def _message_in(self, chunk: Json) -> Json | None:
        return {"content": chunk["response"], "thinking": chunk.get("thinking")} if "response" in chunk else None

    def messages(self, request: Json) -> list[Message]:
        system = [Message("system", string(holder[key])) for holder, key in self._own_system(request)]
        return [*system, Message("user", string(request.get("prompt")))]

    def _own_system(self, request: Json) -> list[Place]:
        return [(request, "system")] if request.get("system") else []

    def _user_contents(self, request: Json) -> list[Place]:
        return [(request, "prompt")]

    def _add_system(self, request: Json, text: str) -> bool:
        # Ollama refuses a system prompt beside a raw one.
        return not request.get("raw") and edit.assign(request, "system", text)

    def example_turns(self, examples: list[Example], taken_ids: Collection[str] = ()) -> list[Json]:
        return [{"prompt": _as_prompt(examples)}] if examples else []

    def _add_examples(self, request: Json, examples: list[Example]) -> bool:
        if request.get("context"):  # The earlier steps, and so the examples too.
            return False
        return edit.assign(request, "prompt", _as_prompt(examples) + request["prompt"])


def _as_prompt(examples: list[Example]) -> str:
    return "".join(f"User: {example.user}\nAssistant: {example.assistant}\n\n" for example in examples)
