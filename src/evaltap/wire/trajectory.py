"""The tool calls of an execution, each with its result."""

from collections import defaultdict, deque
from collections.abc import Hashable
from itertools import groupby

from msgspec import Struct, structs

from evaltap.core.jsondata import content_hash
from evaltap.core.trace import ModelCall, Tool, ToolCall
from evaltap.wire.fields import Json, mapping, mappings
from evaltap.wire.message import Message
from evaltap.wire.openai_chat import read_message
from evaltap.wire.routes import FORMATS


def tools_of(calls: list[ModelCall]) -> list[Tool]:
    """Every tool that was offered, as it was first described."""
    tools: dict[str, Tool] = {}
    for call in calls:
        for tool in FORMATS[call.format].tools(call.request) if call.format in FORMATS else ():
            tools.setdefault(tool.name, tool)
    return list(tools.values())


def read_transcript(messages: list[Json]) -> list[ToolCall]:
    """The tool calls in a list of OpenAI's messages, or of LangChain's as any of its functions dump them."""
    turns = _tool_turns([read_message(_unwrapped(message)) for message in mappings(messages)])[0]
    return [call for turn in turns if turn.has_calls for call in turn.calls]


def _unwrapped(message: Json) -> Json:
    if "lc" in message:
        return mapping(message.get("kwargs"))
    if "content" not in message and isinstance(message.get("data"), dict):
        return {"type": message.get("type"), **message["data"]}
    return message


class _Turn(Struct):
    """The calls of one assistant message in a history."""

    calls: list[ToolCall]
    # A hash of the messages before it.
    context: int
    # False for results whose calls were trimmed away or are held by the server. Only their ids are known.
    has_calls: bool = True
    # The model has not spoken since.
    is_latest: bool = True


def _tool_turns(messages: list[Message]) -> tuple[list[_Turn], int]:
    """Pair the calls and results within one history. Also gives the context of a reply to it."""
    turns = [_Turn([], 0, has_calls=False)]
    waiting: dict[Hashable, deque[ToolCall]] = {}
    context = 0
    # Some apps keep each chunk of a streamed reply as a message of its own.
    for role, run in groupby(messages, key=lambda message: message.role):
        group = list(run)
        if role == "assistant":
            turns[-1].is_latest = False
            if calls := [call for message in group for call in message.tool_calls]:
                turns.append(_Turn(calls, context))
                waiting |= _queues(calls)
        elif role == "tool":
            for message in group:
                if (call := _first_waiting(waiting, message)) is None:
                    call = ToolCall(message.tool_name or "", None, message.tool_call_id)
                    turns[0].calls.append(call)
                message.answer(call)
        context = hash((context, role, *(message.text for message in group)))
    return turns, context


def _queues(calls: list[ToolCall]) -> dict[Hashable, deque[ToolCall]]:
    queues: defaultdict[Hashable, deque[ToolCall]] = defaultdict(deque)
    for call in calls:
        for key in (("id", call.id), ("name", call.name), "any"):
            queues[key].append(call)
    return queues


def _first_waiting(waiting: dict[Hashable, deque[ToolCall]], result: Message) -> ToolCall | None:
    if result.tool_call_id is not None and ("id", result.tool_call_id) in waiting:
        queue = waiting["id", result.tool_call_id]
    else:
        queue = waiting.get(("name", result.tool_name)) or waiting.get("any") or deque()
    while queue:
        if (call := queue.popleft()).result is None:
            return call
    return None


def tool_calls_of(calls: list[ModelCall]) -> list[ToolCall]:
    """Every tool call in the replies, in order, with the result that a later request carried."""
    calls = [call for call in calls if call.format in FORMATS]
    if not any(call.reply.tool_calls for call in calls):
        return []
    ledger = _Ledger()
    failed: set[int] = set()
    for call in calls:
        turns, context = _tool_turns(FORMATS[call.format].messages(call.request))
        for turn in reversed(turns):
            # The retry of a failed request brings no news.
            ledger.settle(turn, is_news=turn.is_latest and context not in failed)
        if call.reply.error is None:
            failed.discard(context)
            ledger.open(call.reply.tool_calls, context)
        else:
            failed.add(context)
    return ledger.calls


class _Ledger:
    """The calls that the model made, and which of them still wait for a result.

    A history cannot be matched by position, since it may be trimmed or another agent's, nor by id alone, since
    clients drop, invent and reuse ids. So a call waits under several keys, and the most telling one is tried first.
    """

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._ids: set[str] = set()
        self._waiting: defaultdict[Hashable, list[ToolCall]] = defaultdict(list)
        self._seen: set[Hashable] = set()

    def open(self, calls: list[ToolCall], context: int) -> None:
        copies = [structs.replace(call) for call in calls]
        self.calls += copies
        self._ids.update(call.id for call in calls if call.id)
        # Stacks: of two like replies the app used the later one, and within a reply the first call is answered first.
        for call in reversed(copies):
            for call_id in {call.id, None}:
                for key in (*_close_keys(call, call_id, context), _loose_key(call, call_id)):
                    self._waiting[key].append(call)

    def settle(self, turn: _Turn, is_news: bool) -> None:
        """Hand out a turn's results, unless they are history sent again."""
        seen: list[Hashable] = []
        for sent in turn.calls:
            if sent.result is None:
                continue
            result = sent.result if isinstance(sent.result, str) else content_hash(sent.result)
            call_id = sent.id if sent.id in self._ids else None
            mark = (call_id, sent.name, content_hash(sent.arguments), result) if turn.has_calls else (call_id, result)
            seen += (mark, (call_id, result))
            is_repeat = mark in self._seen
            if is_repeat and not is_news:
                continue
            if not turn.has_calls:
                keys = [_loose_key(sent, call_id)]
            else:
                keys = _close_keys(sent, call_id, turn.context)
                # Frameworks do edit arguments, but only the newest results are trusted without them.
                if is_news and not is_repeat:
                    keys.append(_loose_key(sent, call_id))
            if call := self._take(keys):
                call.result, call.failed = sent.result, sent.failed
        self._seen.update(seen)

    def _take(self, keys: list[Hashable]) -> ToolCall | None:
        for key in keys:
            stack = self._waiting.get(key)
            while stack:
                if (call := stack.pop()).result is None:
                    return call
        return None


def _close_keys(call: ToolCall, call_id: str | None, context: int) -> list[Hashable]:
    arguments = content_hash(call.arguments)
    return [(call_id, call.name, arguments, context), (call_id, call.name, arguments), (call_id, call.name, context)]


def _loose_key(call: ToolCall, call_id: str | None) -> Hashable:
    return ("id", call_id) if call_id else ("name", call.name)
