"""The tool calls that a case expects, and which of them the agent made."""

from typing import Any

from msgspec import Struct

from evaltap.checks.sameness import differences
from evaltap.core.errors import InputError
from evaltap.core.trace import ToolCall
from evaltap.text.jsontext import data_or_text

MAX_EXPECTED_CALLS = 500

_ARGUMENT_KEYS = ("arguments", "args", "kwargs")
_HOW = "Write each call as a tool's name, or as a mapping with `name` and `arguments`."


class ExpectedCall(Struct, frozen=True):
    name: str
    # None accepts any.
    arguments: dict[str, Any] | None

    def difference(self, call: ToolCall, partial: bool) -> str | None:
        """How the arguments of a call to this tool are wrong."""
        if self.arguments is None:
            return None
        return next(differences(arguments_of(call), self.arguments, ("arguments",), partial=partial), None)


def arguments_of(call: ToolCall) -> Any:
    """Models write nothing, as well as {}, for a tool that takes no arguments."""
    return {} if call.arguments in (None, "") else call.arguments


def read_calls(written: Any) -> list[ExpectedCall]:
    calls = written if isinstance(written, list) else written.split(",") if isinstance(written, str) else [written]
    if len(calls) > MAX_EXPECTED_CALLS:
        raise InputError(f"More than {MAX_EXPECTED_CALLS} tool calls are expected.", "Split the case.")
    return [_read_call(call) for call in calls]


def _read_call(written: Any) -> ExpectedCall:
    call = written.get("function", written) if isinstance(written, dict) else {"name": written}
    if not isinstance(call, dict) or not isinstance(call.get("name"), str) or not call["name"].strip():
        raise InputError("An expected tool call has no name.", _HOW)
    given = [key for key in call if key not in ("name", "id", "type", "result")]
    if len(given) > 1 or (given and given[0] not in _ARGUMENT_KEYS):
        raise InputError(f"The expected call of `{call['name']}` has the keys {', '.join(given)}.", _HOW)
    arguments = data_or_text(call[given[0]]) if given else None
    if not isinstance(arguments, dict | None):
        raise InputError(f"The arguments expected for `{call['name']}` are not a mapping.", _HOW)
    return ExpectedCall(call["name"].strip(), arguments)


def match_any_order(fits: list[list[int]]) -> dict[int, int]:
    """The most pairs in which no call is used twice, as {actual: expected}. `fits[expected]` lists its matches."""
    pairs: dict[int, int] = {}

    def place(expected: int, tried: set[int]) -> bool:
        # Taking the first fit is not enough: a loose expectation may hold the only call that a strict one can use.
        for actual in sorted(fits[expected], key=pairs.__contains__):
            if actual not in tried:
                tried.add(actual)
                if actual not in pairs or place(pairs[actual], tried):
                    pairs[actual] = expected
                    return True
        return False

    for expected in range(len(fits)):
        place(expected, set())
    return pairs


def count_in_order(fits: list[list[int]]) -> int:
    """The length of the longest common subsequence."""
    from bisect import bisect_left

    earliest_ends: list[int] = []
    for matches in fits:
        for actual in reversed(matches):
            length = bisect_left(earliest_ends, actual)
            earliest_ends[length : length + 1] = [actual]
    return len(earliest_ends)
