"""A Python callable, a LangChain runnable or a DSPy module."""

import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from types import AsyncGeneratorType, GeneratorType
from typing import Any

import msgspec

from evaltap.core.case import Case, for_each_case
from evaltap.core.errors import InputError
from evaltap.core.run import TargetIdentity
from evaltap.datasets.names import folded_name
from evaltap.tap import Scope, Tap, hook
from evaltap.tap.http import Http
from evaltap.targets.target import Target
from evaltap.usercode import name_of
from evaltap.usercode.arguments import inputs_of

# A table's cells are all text. A parameter annotated with one of these gets that type.
_FROM_TEXT: dict[object, type] = {key: kind for kind in (int, float, bool) for key in (kind, kind.__name__)}


class PythonTarget(Target):
    computes = True

    def __init__(self, app: Any, identity: TargetIdentity, *, prefer_async: bool = False) -> None:
        self.identity = identity
        self._name = name_of(app)
        self._keywords: dict[str, inspect.Parameter] | None = None
        self._takes_any = False
        self._hook: hook.Hook | None = None
        self._is_runnable = hasattr(app, "invoke") and hasattr(app, "ainvoke")
        if self._is_runnable:
            only_async = hasattr(app, "afunc") and not hasattr(app, "func")
            app = app.ainvoke if prefer_async or only_async else app.invoke
        if not callable(app):
            raise InputError(f"The target is a {type(app).__name__}, which cannot be called.", "Name a function.")
        self._function: Callable[..., Any] = app
        self.blocking = not any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in (app, type(app).__call__)
        )
        self.concurrency = 1 if self.blocking else None

    def prepare(self, cases: Sequence[Case]) -> None:
        if self._is_runnable:
            return
        parameters = self._parameters()
        named = {each.name: each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
        positional = [each for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]
        single = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        required = [each.name for each in single if each.default is each.empty]
        columns = {name: None for case in cases for name in case.inputs}
        self._takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters)
        # LangSmith's `def predict(input: dict)` wants all the inputs, even if one of them is named `input`.
        if len(single) == 1 and str(single[0].annotation).startswith(("<class 'dict'>", "dict")):
            columns = {name: None for case in cases for name, value in case.inputs.items() if isinstance(value, dict)}
        # One named `question` wants the column `Question`, and must not be given the whole dict instead.
        is_input = bool(positional) and folded_name(positional[0].name) in map(folded_name, columns)
        if positional and not is_input and positional[0].annotation not in (str, "str"):
            lone = not required and not self._takes_any and not named.keys() & columns
            if lone or required == [positional[0].name]:
                return
        self._keywords = named
        unused = {folded_name(name): name for name in columns if name not in named}
        for name in named.keys() - columns:
            if column := unused.get(folded_name(name)):
                fix = f"Rename the column, or map it with `columns: {{{name}: {column}}}`."
                raise InputError(f"`{self._name}` takes `{name}`, but the column is `{column}`.", fix)

        def require_inputs(case: Case) -> None:
            if missing := [name for name in required if name not in case.inputs]:
                have = ", ".join(case.inputs) or "none"
                fix = f"Its inputs are: {have}. Rename a column, or map one with `columns: {{{missing[0]}: COLUMN}}`."
                raise InputError(f"`{self._name}` takes `{missing[0]}`, which the case does not have.", fix)
            self._arguments(case, named)

        for_each_case(cases, require_inputs)
        if columns and named and not self._takes_any and not named.keys() & columns:
            message = f"`{self._name}` takes none of the inputs ({', '.join(columns)})."
            raise InputError(message, f"Name the columns like its parameters: {', '.join(named)}.")

    def _parameters(self) -> list[inspect.Parameter]:
        # A DSPy module takes anything, and passes it on to `forward`.
        forward = getattr(type(self._function), "forward", None)
        if forward and hasattr(self._function, "named_predictors"):
            return list(inspect.signature(forward).parameters.values())[1:]
        try:
            return list(inspect.signature(self._function).parameters.values())
        except ValueError:
            return [inspect.Parameter("inputs", inspect.Parameter.POSITIONAL_ONLY)]

    def _arguments(self, case: Case, parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
        arguments = {}
        for name, value in inputs_of(case).items():
            if name in parameters:
                annotation = parameters[name].annotation
                kind = _FROM_TEXT.get(annotation) if isinstance(annotation, str | type) else None
                arguments[name] = _from_text(name, value, kind) if kind and type(value) is str else value
            elif self._takes_any:
                arguments[name] = value
        return arguments

    async def open(self, tap: Tap, http: Http) -> None:
        self._hook = hook.install(tap)
        self._secrets, self._variables = tap.secrets, len(os.environ)

    async def close(self) -> None:
        if self._hook:
            hook.remove(self._hook)
            self._hook = None

    def call(self, case: Case, scope: Scope) -> Any:
        assert self._hook is not None
        self._hook.claim(scope)
        output = None
        try:
            output = self._output(case)
        finally:
            if not hasattr(type(output), "__await__"):
                self._end(scope)
        return self._awaited(output, scope) if hasattr(type(output), "__await__") else output

    async def _awaited(self, output: Awaitable[Any], scope: Scope) -> Any:
        try:
            return await output
        finally:
            self._end(scope)

    def _end(self, scope: Scope) -> None:
        # An app may read its .env file only when it is called. Counting is far quicker than looking.
        if (variables := len(os.environ)) != self._variables:
            self._secrets.add_environment(os.environ.copy())
            self._variables = variables
        scope.end_reads()

    def _output(self, case: Case) -> Any:
        if self._keywords is None:
            output = self._function(inputs_of(case))
        else:
            output = self._function(**self._arguments(case, self._keywords))
        # An app that streams does its work while it is being read.
        if type(output) is GeneratorType:
            return _joined(list(output))
        return _read_stream(output) if type(output) is AsyncGeneratorType else output


def _from_text(name: str, text: str, kind: type) -> Any:
    try:
        return msgspec.convert(text.strip().lower(), bool, strict=False) if kind is bool else kind(text)
    except (ValueError, msgspec.ValidationError):
        raise InputError(
            f'`{name}` is "{text[:40]}", but the app takes {kind.__name__}.', "Correct the cell."
        ) from None


async def _read_stream(stream: AsyncIterator[Any]) -> Any:
    return _joined([piece async for piece in stream])


def _joined(pieces: list[Any]) -> Any:
    texts = [getattr(piece, "content", piece) for piece in pieces]
    return "".join(texts) if all(isinstance(text, str) for text in texts) else pieces
