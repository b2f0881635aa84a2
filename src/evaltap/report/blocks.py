"""The view model that the terminal and Markdown share. All text in it is plain data, never markup."""

import re
from typing import Any, Literal

from msgspec import Struct

from evaltap.core.summary import Interval
from evaltap.text.templates import as_text

Tone = Literal["plain", "good", "bad", "warn", "dim"]

# Control characters, and those that reorder or hide the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Heading(Struct):
    text: str


class Line(Struct):
    text: str
    tone: Tone = "plain"


class Cell(Struct):
    text: str
    tone: Tone = "plain"


class Table(Struct):
    headers: list[str]
    rows: list[list[str | Cell]]
    # The columns that hold numbers.
    right: tuple[int, ...] = ()


class Verbatim(Struct):
    """Text whose line breaks matter, such as an output or a diff."""

    text: str
    is_diff: bool = False


Block = Heading | Line | Table | Verbatim


def visible(text: str) -> str:
    """With control characters spelled out, so that a model's output cannot drive the terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def inert_json(text: str) -> str:
    """JSON leaves some control characters unescaped, and a terminal acts on them. The data is the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def preview(value: Any, length: int = 80) -> str:
    text = " ".join(as_text(value)[: length * 4].split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def percent(rate: float | None) -> str:
    if rate is None:
        return "–"
    # Rounding must not turn 9,999 of 10,000 into a perfect score, or one pass into none.
    shown = rate if rate in (0, 1) else min(max(rate, 0.001), 0.999)
    return f"{shown:.1%}".replace(".0%", "%")


def span(interval: Interval | None) -> str:
    return "–" if interval is None else f"{percent(interval[0])} to {percent(interval[1])}"


def points(difference: float) -> str:
    return f"{difference * 100:+.1f}".replace(".0", "").replace("-", "−") if abs(difference) >= 0.0005 else "0"


def p_text(p_value: float) -> str:
    return f"{p_value:.2g}".replace("e-0", "e-")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.1f} s"
