"""What checks and evidence functions may ask for by name, including LangSmith's `run` and `example`."""

from collections.abc import Callable, Mapping
from typing import Any

from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import copy_containers
from evaltap.usercode.fingerprint import name_of


class _Fields(dict[str, Any]):
    """A stored object. Checks written for the live one read `message.content`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the stored output has no `{name}`")
        return self[name]


def _with_attributes(data: Any) -> Any:
    if isinstance(data, dict):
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
    if context.returned is not None:
        return _as_dict(copy_containers(context.returned))
    trace = context.trace
    return _as_dict(_with_attributes(trace.output) if trace.from_objects else copy_containers(trace.output))


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"output": value}


class ExampleView:
    """A case, shaped like LangSmith's `Example`."""

    def __init__(self, case: Case) -> None:
        self.id = case.id
        self.inputs = inputs_of(case)
        self.outputs = None if case.expected is None else _reference_outputs(case)
        self.metadata: dict[str, Any] = copy_containers(case.metadata or {})

    def __repr__(self) -> str:
        return f"Example(id={self.id!r}, inputs={self.inputs!r}, outputs={self.outputs!r})"


class RunView:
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
    "case": lambda context: context.case,
    "trace": lambda context: context.trace,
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
    parameters = [
        each
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    wanted = [each for each in parameters if each.name in sources or each.default is each.empty]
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
    return len(names) == len(pair) and all(
        name == meant or not any(known.startswith(name) and len(name) > 3 for known in (*sources, "prediction"))
        for name, meant in zip(names, pair, strict=True)
    )
