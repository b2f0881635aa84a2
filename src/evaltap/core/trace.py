"""What happened in one execution of the app."""

from typing import Any

from msgspec import Struct

TIMED_OUT = "timed out"
PROMPT_CUT = "prompt probably cut to fit the context"


class ToolCall(Struct, omit_defaults=True):
    name: str
    # Parsed. Arguments that are not valid JSON stay as the text that the model wrote.
    arguments: Any
    id: str | None = None
    # What the app sent back to the model. None if it sent nothing.
    result: Any = None
    # The provider's format, or the app's framework, marked the result as an error.
    failed: bool = False
    # The tap stopped this call before the app could run it.
    blocked: bool = False


class Tool(Struct, omit_defaults=True):
    """A tool as the app described it to the model."""

    name: str
    description: str = ""
    schema: dict[str, Any] | None = None


class Reply(Struct, omit_defaults=True):
    """A model's reply, whatever its wire format. Token counts are None when the server gave none."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    model: str | None = None
    # Includes `cached_tokens` and `cache_write_tokens`.
    input_tokens: int | None = None
    # Includes reasoning.
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    # Those of `cache_write_tokens` that are kept for an hour, which costs more.
    hour_cache_tokens: int = 0
    # The token limit ended the reply.
    cut_short: bool = False
    # The provider's word for anything else that ended it early, such as a content filter.
    halted_by: str | None = None
    # An HTTP error, an error under HTTP 200, or a stream without its final event.
    error: str | None = None

    @property
    def halt_message(self) -> str | None:
        return self.halted_by and f"The provider withheld all or part of the model's reply ({self.halted_by[:60]})."


class ModelCall(Struct, omit_defaults=True):
    format: str
    # With no credentials and no query.
    url: str
    model: str
    # The JSON body as the model got it, after any variant.
    request: dict[str, Any]
    reply: Reply
    # 0 if no HTTP reply came.
    status: int = 200
    # Seconds from the start of the execution.
    started: float = 0.0
    seconds: float = 0.0
    # US dollars. None if the price or the token counts are unknown.
    cost: float | None = None
    replayed: bool = False
    # The server probably dropped part of the prompt to fit its context.
    prompt_cut: bool = False
    # Whose call it was: the app's, or one of our own such as a simulated user's.
    role: str = "app"


class Turn(Struct):
    """One exchange of a conversation."""

    user: str
    output: Any


class Trace(Struct, omit_defaults=True):
    # JSON data. Of a conversation, the last turn's.
    output: Any = None
    error: str | None = None
    traceback: str | None = None
    # Without time spent waiting in our own queues. None if nothing was timed, as with recorded outputs.
    seconds: float | None = None
    calls: list[ModelCall] = []
    tool_calls: list[ToolCall] = []
    # Every tool that the app offered the model. Derived from `calls` where there are any.
    tools: list[Tool] = []
    turns: list[Turn] = []
    # Files that a sandboxed command changed: their text by relative path, or None if deleted.
    files: dict[str, str | None] = {}
    # What a reader must know about this execution, such as "reply cut short".
    flags: list[str] = []
    # The app returned objects, which `output` holds as dicts.
    from_objects: bool = False

    @property
    def app_calls(self) -> list[ModelCall]:
        return [call for call in self.calls if call.role == "app"]

    @property
    def tokens(self) -> int | None:
        """The app's input and output tokens. None unless every answered call reported them."""
        replies = [call.reply for call in self.app_calls if call.reply.error is None]
        if not replies or any(reply.input_tokens is None and reply.output_tokens is None for reply in replies):
            return None
        return sum((reply.input_tokens or 0) + (reply.output_tokens or 0) for reply in replies)

    @property
    def cost(self) -> float | None:
        """The app's cost in US dollars. None unless every answered call has a price."""
        costs = [call.cost for call in self.app_calls if call.reply.error is None]
        return None if not costs or None in costs else sum(cost or 0.0 for cost in costs)
