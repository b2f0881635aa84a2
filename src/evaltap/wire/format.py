"""What every format can do, written over the few things in which formats differ."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, ClassVar

from evaltap.core.errors import AppError
from evaltap.core.jsondata import as_data, copy_containers, to_json
from evaltap.core.trace import Reply, Tool
from evaltap.core.variant import Example, ToolUse, Variant
from evaltap.wire import edit
from evaltap.wire.body import BadReply, explain
from evaltap.wire.fields import Json, Place, mappings, string
from evaltap.wire.message import SYSTEM_ROLES, Message, arguments_text, role_of, tool_from

_BOM = b"\xef\xbb\xbf"


class Format(ABC):
    """One kind of call to one provider's API. No method changes the request that it is given."""

    name: ClassVar[str]
    provider: ClassVar[str]
    is_embedding: ClassVar[bool] = False
    # How the path of such a call ends.
    suffixes: ClassVar[tuple[str, ...]]
    # The keys of a request that are not parameters.
    content_keys: ClassVar[frozenset[str]]

    @abstractmethod
    def fits(self, path: str, request: Json) -> bool:
        """Whether a request to one of `suffixes` has this format's shape."""

    def model(self, path: str, request: Json) -> str:
        return string(request.get("model"))

    def streams(self, path: str, request: Json) -> bool:
        return bool(request.get("stream"))

    def read_reply(self, status: int, body: bytes) -> Reply:
        """From a whole decompressed body, streamed or not. Never raises."""
        if not 200 <= status < 300:
            return Reply(error=f"HTTP {status}: {explain(body)}".removesuffix(": "))
        reply = Reply()
        try:
            self._read(body.removeprefix(_BOM).lstrip(), reply)
            # Refuses nesting that would overflow the stack of whoever stores or compares the calls.
            for call in reply.tool_calls:
                as_data([call.arguments, call.result])
        except (BadReply, AppError, RecursionError) as error:
            return Reply(model=reply.model, error=str(error))
        return reply

    @abstractmethod
    def _read(self, body: bytes, reply: Reply) -> None:
        """Fill in `reply`, or raise BadReply."""

    def messages(self, request: Json) -> list[Message]:
        return []

    def prompt_text(self, request: Json) -> str:
        """The system prompt and the user's last message, which tell one agent's calls from another's."""
        messages = self.messages(request)
        last = [message for message in messages if message.role == "user"][-1:]
        return "\n".join(message.text for message in (*(m for m in messages if m.role == "system"), *last))

    def example_turns(self, examples: list[Example], taken_ids: Collection[str] = ()) -> list[Json]:
        return []

    def tools(self, request: Json) -> list[Tool]:
        return []

    def params(self, request: Json) -> Json:
        return {key: value for key, value in request.items() if key not in self.content_keys}

    def rewrite(self, path: str, request: Json, variant: Variant) -> tuple[str, Json, frozenset[str]]:
        """The path and request under `variant`, and which of its parts changed something."""
        return path, request, frozenset()

    def replay_form(self, request: Json) -> Json:
        """The request without what differs from one run to the next."""
        return request

    def error_body(self, message: str) -> bytes:
        return to_json(self._error(message))

    @abstractmethod
    def _error(self, message: str) -> Json: ...


class PromptFormat(Format):
    """A format with a prompt. The defaults suit a list of messages that each have a role and a content.

    The methods that edit a request are given a copy of it.
    """

    turns_key: ClassVar[str] = "messages"
    content_key: ClassVar[str] = "content"

    def tools(self, request: Json) -> list[Tool]:
        return [tool_from(tool, self._schema(tool)) for tool in self._tool_definitions(request)]

    def rewrite(self, path: str, request: Json, variant: Variant) -> tuple[str, Json, frozenset[str]]:
        new = copy_containers(request)
        changed = {part for part, did_change in self._edit(new, variant) if did_change}
        if variant.model is not None:
            model = variant.model.removeprefix(f"{self.provider}/")
            if model != self.model(path, request):
                path = self._set_model(path, new, model)
                changed.add("model")
        return path, new, frozenset(changed)

    def example_turns(self, examples: list[Example], taken_ids: Collection[str] = ()) -> list[Json]:
        # Nine letters and digits, which is the only kind of id that Mistral takes.
        ids = (name for number in count(1) if (name := f"example{number:02}"[-9:]) not in taken_ids)
        turns = []
        for example in examples:
            steps = [turn for use in example.tools for turn in self._tool_turns(use, next(ids))]
            turns += [self._turn("user", example.user), *steps, self._turn("assistant", example.assistant)]
        return turns

    def _edit(self, request: Json, variant: Variant) -> Iterator[tuple[str, bool]]:
        text = self.prompt_text(request) if variant.agents else ""
        yield from self._edit_for_all(request, variant)
        for index, agent in enumerate(variant.agents):
            if agent.when in text:
                changes = [changed for _, changed in self._edit_for_all(request, agent.as_variant())]
                yield f"agents[{index}]", any(changes)
                return

    def _edit_for_all(self, request: Json, variant: Variant) -> Iterator[tuple[str, bool]]:
        if variant.system is not None:
            yield "system", self._set_system(request, variant.system)
        if variant.replace:
            contents = self._system_contents(request) + self._user_contents(request)
            places = edit.replaceable(contents, self._tool_definitions(request))
            for index, replacement in enumerate(variant.replace):
                yield f"replace[{index}]", edit.replace(places, replacement)
        if variant.append_system:
            if prompt := self._system_prompt(request):
                edit.append(prompt[-1], variant.append_system, self._text_part)
            yield "append_system", bool(prompt) or self._add_system(request, variant.append_system)
        if variant.append_user and (said := self._user_contents(request)):
            edit.append(said[-1], variant.append_user, self._text_part)
            yield "append_user", True
        if variant.examples:
            yield "examples", self._add_examples(request, variant.examples)
        for name, value in variant.params.items():
            yield "params", self._set_param(request, name, value)

    def _set_system(self, request: Json, text: str) -> bool:
        prompt = self._system_prompt(request)
        if not prompt:
            return bool(text) and self._add_system(request, text)
        changed = bool(text) and edit.overwrite(prompt.pop(0), text, self._text_part)
        dropped = {id(holder) for holder, _ in prompt}
        for holder, key in prompt:
            if holder is request:
                del request[key]
        if dropped and isinstance(turns := request.get(self.turns_key), list):
            turns[:] = [turn for turn in turns if id(turn) not in dropped]
        return changed or bool(dropped)

    def _turns(self, request: Json) -> list[Json]:
        return mappings(request.get(self.turns_key))

    def _own_system(self, request: Json) -> list[Place]:
        """The system prompt, where it has a field of its own."""
        return []

    def _system_contents(self, request: Json) -> list[Place]:
        turns = [turn for turn in self._turns(request) if self._is_system(turn)]
        return self._own_system(request) + [(turn, self.content_key) for turn in turns]

    def _system_prompt(self, request: Json) -> list[Place]:
        """The system text that opens the conversation. Reminders later in it are no part of that."""
        prompt = self._own_system(request)
        for turn in self._turns(request):
            if self._is_system(turn):
                prompt.append((turn, self.content_key))
            elif prompt:
                break
        return prompt

    def _is_system(self, turn: Json) -> bool:
        return turn.get("role") in SYSTEM_ROLES and self.content_key in turn

    def _user_contents(self, request: Json) -> list[Place]:
        """What the user said, without turns that only carry tools' results."""
        key = self.content_key
        return [(turn, key) for turn in self._turns(request) if key in turn and self._is_from_user(turn)]

    def _is_from_user(self, turn: Json) -> bool:
        return role_of(turn.get("role")) == "user"

    def _text_part(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def _turn(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def _tool_turns(self, use: ToolUse, call_id: str) -> list[Json]:
        """A call and its result, as the vendor's SDK would send them back."""
        function = {"name": use.name, "arguments": arguments_text(use.arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": use.result},
        ]

    def _editable_turns(self, request: Json) -> list[Any]:
        turns: list[Any] = request[self.turns_key]
        return turns

    def _add_system(self, request: Json, text: str) -> bool:
        self._editable_turns(request).insert(0, self._turn("system", text))
        return True

    def _add_examples(self, request: Json, examples: list[Example]) -> bool:
        turns = self._editable_turns(request)
        start = 0
        while start < len(turns) and isinstance(turns[start], dict) and self._is_system(turns[start]):
            start += 1
        turns[start:start] = self._examples_for(request, examples)
        return True

    def _examples_for(self, request: Json, examples: list[Example]) -> list[Json]:
        # The request may hold examples already, and Anthropic refuses an id that comes twice.
        return self.example_turns(examples, {string(holder.get(key)) for holder, key, _ in self._ids(request)})

    def _set_model(self, path: str, request: Json, model: str) -> str:
        request["model"] = model
        return path

    def _set_param(self, request: Json, name: str, value: object) -> bool:
        return edit.assign(request, name, value)

    def _tool_definitions(self, request: Json) -> list[Json]:
        return mappings(request.get("tools"))

    def _schema(self, definition: Json) -> object:
        return definition.get("parameters")

    def replay_form(self, request: Json) -> Json:
        if "prompt_cache_key" in request:
            request = {key: value for key, value in request.items() if key != "prompt_cache_key"}
        if not any(isinstance(holder.get(key), str) for holder, key, _ in self._ids(request)):
            return request
        request = {**request, self.turns_key: copy_containers(request[self.turns_key])}
        for turn in self._turns(request):
            self._respell_calls(turn)
        numbers: dict[str, int] = {}
        for holder, key, introduces in self._ids(request):
            # An id that only refers to what the server holds says which call a result answers, so it stays.
            if isinstance(name := holder.get(key), str) and (introduces or name in numbers):
                holder[key] = numbers.setdefault(name, len(numbers))
        return request

    def _respell_calls(self, turn: Json) -> None:
        """Frameworks differ in how they send a tool call back. The same call must have one spelling."""
        return

    def _ids(self, request: Json) -> Iterator[tuple[Json, str, bool]]:
        """Where volatile ids may be, and whether each introduces its id or refers to it."""
        return iter(())


class ChatFormat(PromptFormat):
    """A format in which evaltap makes calls of its own."""

    # To append to a base URL, given as the vendor's SDK takes it.
    path: ClassVar[str]

    def headers(self, key: str | None) -> dict[str, str]:
        return {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})

    def build_request(self, model: str, messages: list[Message], params: Json) -> Json:
        """A request for one whole reply, from the messages' roles and text."""
        request = self._new_request(model, messages)
        for name, value in params.items():
            self._set_param(request, name, value)
        return request

    def _new_request(self, model: str, messages: list[Message]) -> Json:
        return {"model": model, "messages": [self._turn(message.role, message.text) for message in messages]}
