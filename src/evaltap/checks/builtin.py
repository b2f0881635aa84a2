"""The decorator that makes a check of a function of options."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from evaltap.checks.covering import Covers, declared, of_builtin
from evaltap.checks.filling import Filler, expected_fields, from_expected, from_template, has_template
from evaltap.checks.locations import Location
from evaltap.checks.reading import Part, Unmet, select
from evaltap.checks.schemas import read_schema
from evaltap.core.case import Case
from evaltap.core.check import Check, Context
from evaltap.core.errors import InputError
from evaltap.core.jsondata import as_data, content_hash
from evaltap.core.options import NumberText, Problems, convert_fields
from evaltap.core.score import Score
from evaltap.text.select import JsonPath, json_path

# The default of an option that is taken from the case's `expected`.
EXPECTED: Any = object()
_LOCATIONS = ("context", "ranking")
_NEVER_TEMPLATES = ("name", "path", *_LOCATIONS)


class Finding(Struct, frozen=True):
    # None if the check does not apply.
    passed: bool | None
    reason: str = ""
    # A share from 0 to 1 or a label, where there is more to say than pass or fail.
    value: float | str | None = None


PASS = Finding(True)
Rule = Callable[[Context], Finding]
# What a rule grades. Of the several values that a path may select, "value" takes each in turn and "list" all as one.
Reads = Literal["value", "list", "trace"]


def fail(reason: str, value: float | str | None = None) -> Finding:
    return Finding(False, reason, value)


class Builtin:
    """A check's factory. Called with options, it gives a `Check`.

    Some option names have a meaning here: `pattern` is a regex, `schema` may name a file, `match: true` stands for
    `expected`, `extract` also applies to the JSON that `path` reads, and `context` and `ranking` name a `Location`.
    """

    def __init__(self, make_rule: Callable[..., Rule], reads: Reads, needs_calls: bool) -> None:
        update_wrapper(self, make_rule)
        self.name = make_rule.__name__
        self._make_rule = make_rule
        self._reads = reads
        self._needs_calls = needs_calls
        # `inspect` takes longer to import than all the checks together.
        own = {key: hint for key, hint in make_rule.__annotations__.items() if key != "return"}
        # The option that may be given without its name.
        self.main = next(iter(own)) if make_rule.__code__.co_argcount else None
        self.defaults: dict[str, Any] = dict(make_rule.__kwdefaults__ or {})
        if self.main and make_rule.__defaults__:
            self.defaults[self.main] = make_rule.__defaults__[0]
        self.required = [key for key in own if key not in self.defaults]
        self.options = {**own, "name": str, "covers": Covers} | ({"path": str} if reads in ("value", "list") else {})

    def __call__(self, *main: Any, **options: Any) -> Check:
        if main:
            if len(main) > 1 or self.main is None or self.main in options:
                fix = f"Pass several values as a list, and these by name: {', '.join(self.options)}."
                raise InputError(f"`{self.name}` got too many arguments.", fix)
            options[self.main] = main[0]
        given = {key: value for key, value in options.items() if value is not None or key == self.main}
        return self.build({key: _plain(key, value) for key, value in given.items()}, Path())

    def build(self, given: Mapping[str, Any], folder: Path) -> Check:
        options = {key: value for key, value in given.items() if key != "covers"}
        return declared(self._build(options, folder), given.get("covers"))

    def _build(self, given: Mapping[str, Any], folder: Path) -> Check:
        templates = {
            key: value
            for key, value in given.items()
            if key in self.options and key not in _NEVER_TEMPLATES and has_template(value)
        }
        plain = {key: value for key, value in given.items() if key not in templates}
        fixed = convert_fields(plain, self.options, [key for key in self.required if key not in templates])
        if isinstance(plain.get("value"), list) and self.options["value"] is Any:
            fixed["value"] = [float(item) if isinstance(item, NumberText) else item for item in plain["value"]]
        name = fixed.pop("name", self.name)
        problems = Problems()
        if not name.strip():
            problems.add("The name is empty.", "Write one, or leave `name` out.", "name")
        path = problems.attempt(partial(json_path, fixed.pop("path")), "path") if "path" in fixed else None
        if isinstance(fixed.get("schema"), str):
            fixed["schema"] = problems.attempt(partial(read_schema, folder / fixed["schema"]), "schema")
        for key in _LOCATIONS:
            if fixed.get(key) is not None:
                problems.attempt(partial(Location, fixed[key]), key)
        fillers: dict[str, Filler] = {}
        for key, value in templates.items():
            if filler := problems.attempt(partial(from_template, value, self.options[key], key == "pattern"), key):
                fillers[key] = filler
        problems.raise_any()
        for key, default in self.defaults.items():
            if default is EXPECTED and key not in given:
                fillers[key] = from_expected(self.options[key], path, self.name)
        chosen = {key: value for key, value in fixed.items() if value != self.defaults.get(key, EXPECTED)}
        version = content_hash(as_data([self.name, chosen, templates, path and path.source]))
        if fixed.get("match") is True:
            del fixed["match"]
            fillers["match"] = expected_fields(path)
        return of_builtin(self._assemble(name, version, fixed, fillers, path), self.name, fixed, fillers)

    def _assemble(
        self, name: str, version: str, fixed: dict[str, Any], fillers: dict[str, Filler], path: JsonPath | None
    ) -> Check:
        def rule_for(case: Case) -> Rule:
            try:
                return self._make_rule(**fixed, **{key: fill(case) for key, fill in fillers.items()})
            except InputError as error:
                first = error.problems[0]
                raise InputError(f"Check `{name}` cannot grade this case. {first.message}", first.fix) from None

        locations = [Location(fixed[key]) for key in _LOCATIONS if fixed.get(key)]

        def validate(case: Case) -> None:
            rule_for(case)
            for location in locations:
                location.validate(case)

        shared = None if fillers else self._make_rule(**fixed)

        def grade(context: Context) -> list[Score]:
            rule = shared or rule_for(context.case)
            found = self._at_path(rule, context, path, fixed.get("extract", False)) if path else rule(context)
            if found.passed is None:
                return [Score(name, "skipped", None, found.reason)]
            value = float(found.passed) if found.value is None else found.value
            return [Score(name, "passed" if found.passed else "failed", value, found.reason)]

        needs_calls = self._needs_calls or any(location.needs_calls for location in locations)
        return Check(name, version, grade, validate if fillers or locations else None, needs_calls=needs_calls)

    def _at_path(self, rule: Rule, context: Context, path: JsonPath, extract: bool) -> Finding:
        parts = select(context, path, extract)
        if self._reads == "list" and not path.singular:
            parts = [parts]
        findings = [rule(Part(context, part)) for part in parts]
        failures = [finding for finding in findings if finding.passed is False]
        if not failures:
            return next((finding for finding in findings if finding.passed), findings[0])
        reason = f"at `{path.source}`, {failures[0].reason}"
        if len(failures) < len(findings):
            raise Unmet(reason)  # Negated, the rule must hold for none of the values.
        return fail(reason, failures[0].value)


def builtin(reads: Reads = "value", needs_calls: bool = False) -> Callable[[Callable[..., Rule]], Builtin]:
    return lambda make_rule: Builtin(make_rule, reads, needs_calls)


def _plain(key: str, value: Any) -> Any:
    """A Python argument as a suite file would give it."""
    if key == "schema" and hasattr(value, "model_json_schema"):
        return value.model_json_schema()
    if key == "pattern" and hasattr(value, "pattern"):
        flags = "".join(letter for letter, bit in (("i", 2), ("m", 8), ("s", 16), ("x", 64)) if value.flags & bit)
        return f"(?{flags}){value.pattern}" if flags else value.pattern
    return as_data(value)
