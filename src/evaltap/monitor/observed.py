"""One execution in production, whichever way it reached us."""

from datetime import UTC, datetime
from typing import Any, Literal, Protocol

from msgspec import Struct

from evaltap.core.errors import AppError
from evaltap.core.jsondata import as_data
from evaltap.core.trace import Trace

Source = Literal["proxy", "log", "otlp"]


class Origin(Struct, omit_defaults=True):
    source: Source
    # The trace's id in the app's own records, and the log's file and line.
    trace: str | None = None
    place: str | None = None
    time: str | None = None
    canary: str | None = None


class Observed(Struct, omit_defaults=True):
    """As it happened, personal data and all. It is never stored."""

    id: str
    origin: Origin
    inputs: dict[str, Any]
    trace: Trace
    metadata: dict[str, Any] | None = None
    tokens: int | None = None
    # Each model as it was asked for, and as its server named it.
    models: list[tuple[str, str]] = []
    # False where an empty list of tool calls does not show that there were none.
    shows_calls: bool = True
    # False where the app's instrumentation left the text out.
    shows_answer: bool = True

    @property
    def is_too_deep(self) -> bool:
        """A tool's arguments are parsed out of text, so the limit on a line or a body has not held them."""
        asked_for = [each for call in self.trace.calls for each in call.reply.tool_calls]
        try:
            for call in self.trace.tool_calls + asked_for:
                as_data(call.arguments)
                as_data(call.result)
        except AppError:
            return True
        return False


class Kept(Struct, omit_defaults=True):
    """What is stored of a scored trace. Personal data has been replaced."""

    origin: Origin
    inputs: dict[str, Any]
    output: Any = None
    tool_calls: list[Any] = []


class Intake(Protocol):
    def take(self, observed: Observed) -> None: ...
    def skip(self, reason: str, detail: str, count: int = 1) -> None: ...
    def lose(self, reason: str, detail: str, count: int = 1) -> None: ...


def models_of(trace: Trace) -> list[tuple[str, str]]:
    answered = (call for call in trace.calls if call.reply.error is None and (call.model or call.reply.model))
    return list(dict.fromkeys((call.model, call.reply.model or call.model) for call in answered))


def canary_name(mark: object) -> str | None:
    """From an app's mark on a trace: a name, or true or false."""
    word = str(mark or "").strip().lower()
    return None if word in ("", "false", "0", "no") else "canary" if word in ("true", "1", "yes") else str(mark)


def utc_time(unix: float) -> str:
    return datetime.fromtimestamp(unix, UTC).isoformat(timespec="seconds")
