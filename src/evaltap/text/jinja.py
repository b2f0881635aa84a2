"""Templates with more than plain slots. Importing Jinja is slow, so only they load this file."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from evaltap.core.errors import InputError
from evaltap.text.templates import as_json

_LITERAL_BRACES = "To keep braces as text, put them between {% raw %} and {% endraw %}."


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class JinjaTemplate:
    def __init__(self, source: str, write: Callable[[Any], str]) -> None:
        def finalize(value: Any) -> str:
            return str(value) if isinstance(value, Markup) else write(_defined(value))

        sandbox = _Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=finalize)
        sandbox.filters["tojson"] = lambda value, indent=0: as_json(_defined(value), indent or 0)
        try:
            tree = sandbox.parse(source)
            # An input may be called `range` or `dict`: such a name is Jinja's only where it is called.
            called = {call.node.name for call in tree.find_all(nodes.Call) if isinstance(call.node, nodes.Name)}
            sandbox.globals = {name: value for name, value in sandbox.globals.items() if name in called}
            self.variables = frozenset(meta.find_undeclared_variables(tree))
            self._template = sandbox.from_string(source)
            lone = source.startswith("{{") and source.endswith("}}") and source.count("{{") == 1
            self._expression = None
            if lone and source.count("}}") == 1:
                self._expression = sandbox.compile_expression(source[2:-2].strip("-"), undefined_to_none=False)
        except TemplateSyntaxError as error:
            message = f"The template is wrong on its line {error.lineno}: {str(error.message).rstrip('.')}."
            raise InputError(message, _LITERAL_BRACES) from None

    def render(self, values: Mapping[str, Any]) -> str:
        return str(_fill(self._template.render, values))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return _fill(self._expression or self._template.render, values)


def _fill(template: Callable[[Mapping[str, Any]], Any], values: Mapping[str, Any]) -> Any:
    try:
        return _defined(template(values))
    except UndefinedError as error:
        fix = f"The case has: {', '.join(values) or 'no values'}."
        raise InputError(f"The template uses a value that the case does not have: {error}.", fix) from None
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The template cannot be filled: {error}.", "Correct the template or the case.") from None


def _defined(value: Any) -> Any:
    """The value as data. Jinja leaves missing values inside lists, and gives `o.items` as a method if no key has it."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if callable(value):
        raise UndefinedError(f"there is no key '{getattr(value, '__name__', value)}'")
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items()}
    return [_defined(item) for item in value] if isinstance(value, list | tuple | Iterator) else value
