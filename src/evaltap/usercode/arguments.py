"""What checks and evidence functions may ask for by name, including LangSmith's `run` and `example`."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import structs

from evaltap.core.answer import transcript_in
from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.errors import CheckError, InputError, did_you_mean
from evaltap.core.jsondata import copy_containers
from evaltap.core.trace import Trace
from evaltap.usercode.origins import name_of

_LANGSMITH_NAMES = {"run", "example", "inputs", "outputs", "reference_outputs", "runs", "examples"}
_MESSAGE_TYPES = ("ai", "human", "system", "tool", "AIMessageChunk")


class _Fields(dict[str, Any]):
    """A stored object. Checks written for the live one read `message.content`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the stored output has no `{name}`")
        return self[name]


class _ObjectFields(dict[str, Any]):
    """LangSmith gives a pydantic model's fields, and any other object under `output`. Here both are always found."""

    def __init__(self, listed: dict[str, Any], unlisted: dict[str, Any]) -> None:
        super().__init__(listed)
        self._unlisted = unlisted

    def __missing__(self, key: str) -> Any:
        return self._unlisted[key]

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, self._unlisted.get(key, default))


def _with_attributes(data: Any) -> Any:
    if isinstance(data, dict):
        # Or `isinstance(message, ToolMessage)` would be false for all. A check that asks has imported the module.
        messages = sys.modules.get("langchain_core.messages")
        if messages and "additional_kwargs" in data and data.get("type") in _MESSAGE_TYPES:
            return messages.messages_from_dict([{"type": data["type"], "data": copy_containers(data)}])[0]
        return _Fields({key: _with_attributes(item) for key, item in data.items()})
    return [_with_attributes(item) for item in data] if isinstance(data, list) else data


def inputs_of(case: Case) -> dict[str, Any]:
    """The inputs as the user gave them, in a copy that is safe to change."""
    inputs: dict[str, Any] = copy_containers(case.original[0] if case.original else case.inputs)
    return inputs


def _expected(case: Case) -> Any:
    return copy_containers(case.original[1] if case.original else case.expected)


def _reference_outputs(case: Case) -> dict[str, Any]:
    expected = _expected(case)
    return {} if expected is None else _as_dict(expected)


def _outputs(context: Context) -> dict[str, Any]:
    returned, output = context.returned, context.trace.output
    if returned is not None:
        fields = returned.model_dump() if hasattr(type(returned), "model_dump") else None
        if isinstance(fields, dict):
            return _ObjectFields(fields, {"output": returned})
        if isinstance(output, dict) and not isinstance(returned, dict):
            return _ObjectFields({"output": returned}, dict(_with_attributes(output)))
        return _as_dict(copy_containers(returned))
    if not context.trace.from_objects:
        return _as_dict(copy_containers(output))
    stored = _with_attributes(output)
    if not isinstance(output, dict) or transcript_in(output):
        return _as_dict(stored)
    return _ObjectFields(stored if isinstance(stored, dict) else copy_containers(output), {"output": stored})


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"output": value}


def _case(context: Context) -> Case:
    case = context.case
    copies = {name: copy_containers(getattr(case, name)) for name in ("inputs", "expected", "metadata")}
    return structs.replace(case, **copies)


def _trace(context: Context) -> Trace:
    trace = context.trace
    copies = {name: copy_containers(getattr(trace, name)) for name in trace.__struct_fields__}
    copies["tool_calls"] = [
        structs.replace(call, arguments=copy_containers(call.arguments), result=copy_containers(call.result))
        for call in trace.tool_calls
    ]
    return Trace(**copies)


class _View:
    id: str

    def __eq__(self, other: object) -> bool:
        """`def differs(got, wanted): return got != wanted` would pass every case."""
        if other is not None and type(other) is not type(self):
            raise CheckError("the check compares a whole run or example: name its parameters `answer` and `expected`")
        return isinstance(other, _View) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)


class ExampleView(_View):
    """A case, shaped like LangSmith's `Example`."""

    def __init__(self, case: Case) -> None:
        self.id = case.id
        self.inputs = inputs_of(case)
        self.outputs = None if case.expected is None else _reference_outputs(case)
        self.metadata: dict[str, Any] = copy_containers(case.metadata or {})
        self.attachments = None

    def __repr__(self) -> str:
        return f"Example(id={self.id!r}, inputs={self.inputs!r}, outputs={self.outputs!r})"


class RunView(_View):
    """An execution, shaped like LangSmith's `Run`."""

    def __init__(self, context: Context) -> None:
        case, trace = context.case, context.trace
        self.id = f"{case.id}/{context.repeat}"
        self.reference_example_id = case.id
        self.inputs = inputs_of(case)
        self.outputs = _outputs(context)
        self.error = trace.error
        self.latency = trace.seconds
        self.total_tokens = trace.tokens
        self.total_cost = trace.cost

    def __repr__(self) -> str:
        return f"Run(id={self.id!r}, outputs={self.outputs!r}, error={self.error!r})"


EVIDENCE_ARGUMENTS: dict[str, Callable[[Context], Any]] = {
    "inputs": lambda context: inputs_of(context.case),
    "outputs": _outputs,
    "reference_outputs": lambda context: _reference_outputs(context.case),
    "run": RunView,
    "example": lambda context: ExampleView(context.case),
    "answer": lambda context: copy_containers(context.answer),
    "expected": lambda context: _expected(context.case),
    "case": _case,
    "trace": _trace,
}
CHECK_ARGUMENTS = {**EVIDENCE_ARGUMENTS, "evidence": lambda context: copy_containers(context.evidence)}


def bind_by_name(
    function: Callable[..., Any],
    sources: Mapping[str, Callable[[Any], Any]],
    pair: tuple[str, str] = ("run", "example"),
) -> Callable[[Any], Any]:
    """A function of one context, which gives `function` the arguments that its parameters name."""
    import inspect

    if not callable(function):
        raise InputError(f"{function!r} is not a function.", "Pass a function, or a check from `evaltap.checks`.")
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        raise InputError(f"`{name_of(function)}` does not name its parameters.", "Wrap it in a function.") from None
    given = function.keywords if isinstance(function, partial) else {}
    parameters = [each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    wanted = [
        each
        for each in parameters
        if each.default is each.empty
        # `expected="Paris"` and `case=False` are the check's own settings.
        or (each.name in sources and each.name not in given and (each.default is None or each.name in _LANGSMITH_NAMES))
    ]
    names = [each.name for each in wanted]
    if unknown := [name for name in names if name not in sources]:
        if not _stands_for_pair(names, pair, sources):
            message = f"`{name_of(function)}` takes `{unknown[0]}`, which evaltap cannot supply."
            raise InputError(message, did_you_mean(unknown[0], sources))
        names = list(pair)
    if not names:
        raise InputError(f"`{name_of(function)}` takes no named argument.", f"Give it any of: {', '.join(sources)}.")
    getters = [sources[name] for name in names]
    if wanted == parameters[: len(wanted)] and all(each.kind != each.KEYWORD_ONLY for each in wanted):
        return lambda context: function(*[get(context) for get in getters])
    keywords = [(each.name, get) for each, get in zip(wanted, getters, strict=True)]
    return lambda context: function(**{name: get(context) for name, get in keywords})


def _stands_for_pair(names: list[str], pair: tuple[str, str], sources: Mapping[str, Any]) -> bool:
    """LangSmith gives any two unknown names `(run, example)`. `(output, reference)` surely wants something else."""
    mistakable = (*sources, "prediction")
    return len(names) == len(pair) and all(
        name == meant or not (name in sources or any(len(name) > 3 and each.startswith(name) for each in mistakable))
        for name, meant in zip(names, pair, strict=True)
    )
