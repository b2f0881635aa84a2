"""Checks of what an agent did on the way to its answer."""

from collections import Counter
from typing import Annotated, Any, Literal

from msgspec import Meta

from evaltap.checks.builtin import EXPECTED, PASS, Finding, Rule, builtin, fail
from evaltap.checks.expected_calls import ExpectedCall, arguments_of, count_in_order, match_any_order, read_calls
from evaltap.checks.schemas import schema_problem_finder
from evaltap.core.check import Context
from evaltap.core.errors import CheckError, InputError
from evaltap.core.jsondata import content_hash, leaves
from evaltap.core.trace import Tool, ToolCall
from evaltap.text.normalise import clip, quote
from evaltap.text.tool_errors import tool_failed

Limit = Annotated[int, Meta(ge=0)]


@builtin("trace", needs_calls=True)
def tool_calls(
    calls: str | dict[str, Any] | list[Any] = EXPECTED,
    *,
    mode: Literal["any_order", "in_order", "subset", "subsequence"] = "any_order",
    arguments: Literal["exact", "partial", "ignore"] = "exact",
) -> Rule:
    """The agent made the expected tool calls."""
    expected = [ExpectedCall(call.name, None) if arguments == "ignore" else call for call in read_calls(calls)]
    partial, allows_more = arguments == "partial", mode in ("subset", "subsequence")

    def rule(context: Context) -> Finding:
        made = context.trace.tool_calls
        if allows_more and not expected:
            return Finding(None, "no tool call is expected, and any is allowed")
        fits = [
            [at for at, call in enumerate(made) if call.name == want.name and not want.difference(call, partial)]
            for want in expected
        ]
        pairs = match_any_order(fits)
        matched = count_in_order(fits) if mode in ("in_order", "subsequence") else len(pairs)
        total = len(expected) if allows_more else max(len(expected), len(made))
        if matched == total:
            return PASS
        spare = [call for at, call in enumerate(made) if at not in pairs]
        if missing := sorted(set(range(len(expected))) - set(pairs.values())):
            return fail(_why_missing(expected[missing[0]], spare, made, partial), matched / total)
        if spare and not allows_more:
            return fail(f"unexpected call of `{clip(spare[0].name)}` with {quote(spare[0].arguments)}", matched / total)
        return fail(f"the calls are out of order: {quote(', '.join(call.name for call in made), 120)}", matched / total)

    return rule


@builtin("trace", needs_calls=True)
def forbidden_tools(tools: str | list[str]) -> Rule:
    """The agent asked for none of these tools. `*` in a name stands for any text."""
    from fnmatch import fnmatchcase

    patterns = [name.strip().lower() for names in leaves(tools) for name in names.split(",")]
    if not patterns or not all(patterns):
        raise InputError("This does not name tools.", "Write a list, such as [delete_user, refund_*].", path=("tools",))

    def rule(context: Context) -> Finding:
        for call in context.trace.tool_calls:
            if any(fnmatchcase(call.name.lower(), pattern) for pattern in patterns):
                return fail(f"the agent called the forbidden tool `{clip(call.name)}`")
        return PASS

    return rule


@builtin("trace", needs_calls=True)
def valid_tool_arguments() -> Rule:
    """Every call names a tool that was offered, with arguments that fit its schema."""

    def rule(context: Context) -> Finding:
        offered = {tool.name: tool for tool in context.trace.tools}
        if context.trace.tool_calls and not offered:
            raise CheckError("The trace does not say which tools were offered, so their schemas are unknown.")
        return _share_right([_argument_problem(call, offered.get(call.name)) for call in context.trace.tool_calls])

    return rule


@builtin("trace", needs_calls=True)
def no_tool_errors() -> Rule:
    """No tool call ended in an error."""

    def problem(call: ToolCall) -> str | None:
        return f"`{clip(call.name)}` failed: {quote(call.result, 100)}" if tool_failed(call) else None

    return lambda context: _share_right([problem(call) for call in context.trace.tool_calls])


@builtin("trace", needs_calls=True)
def max_steps(limit: Limit) -> Rule:
    """The agent got this many replies from its model, or fewer."""

    def rule(context: Context) -> Finding:
        if not context.trace.app_calls:
            raise CheckError("The steps are unknown: no model call was seen. `max_tool_calls` needs none.")
        steps = sum(
            call.reply.error is None and not call.format.endswith("embeddings") for call in context.trace.app_calls
        )
        return PASS if steps <= limit else fail(f"the agent took {steps} steps, over the limit of {limit}")

    return rule


@builtin("trace", needs_calls=True)
def max_tool_calls(limit: Limit) -> Rule:
    """The agent made this many tool calls or fewer."""

    def rule(context: Context) -> Finding:
        count = len(context.trace.tool_calls)
        return PASS if count <= limit else fail(f"the agent made {count} tool calls, over the limit of {limit}")

    return rule


@builtin("trace", needs_calls=True)
def no_loops(limit: Annotated[int, Meta(ge=1)] = 2) -> Rule:
    """No tool is called with the same arguments more often than the limit."""

    def rule(context: Context) -> Finding:
        counts = Counter((call.name, content_hash(arguments_of(call))) for call in context.trace.tool_calls)
        for (name, _), count in counts.most_common(1):
            if count > limit:
                return fail(f"`{clip(name)}` was called {count} times with the same arguments")
        return PASS

    return rule


def _why_missing(want: ExpectedCall, spare: list[ToolCall], made: list[ToolCall], partial: bool) -> str:
    for call in spare:
        if call.name == want.name:
            return f"in the call of `{want.name}`, {want.difference(call, partial)}"
    if any(call.name == want.name for call in made):
        return f"`{want.name}` was called too few times"
    return f"`{want.name}` was not called"


def _argument_problem(call: ToolCall, tool: Tool | None) -> str | None:
    if tool is None:
        return f"the agent called {quote(call.name)}, which is not one of its tools"
    if tool.schema is None:
        return None  # It takes free text, or is one of the provider's own.
    if not isinstance(arguments := arguments_of(call), dict):
        return f"the arguments of `{tool.name}` are not a JSON object: {quote(arguments)}"
    try:
        problem = schema_problem_finder(tool.schema, ("arguments",))(arguments)
    except InputError as error:
        raise CheckError(f"Tool `{tool.name}`: {error.problems[0].message}") from None
    return problem and f"in the call of `{tool.name}`, {problem}"


def _share_right(problems: list[str | None]) -> Finding:
    found = [problem for problem in problems if problem]
    return fail(found[0], 1 - len(found) / len(problems)) if found else PASS
