"""Says in the prompt what the failing checks demand. It takes no model call."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaltap.checks.filling import has_template
from evaltap.checks.schemas import read_schema
from evaltap.core.case import Case
from evaltap.datasets import load_yaml
from evaltap.optimize.splits import labeller
from evaltap.optimize.trials import Seen
from evaltap.suite import Suite
from evaltap.text.templates import as_text

_COUNTED = {
    "word_count": "words",
    "sentence_count": "sentences",
    "bullet_count": "bullet points",
    "character_count": "characters",
}
_BOUNDS = {"exactly": "exactly", "min": "at least", "max": "at most"}
_PHRASES = {
    "contains": "Include this in the answer: {}",
    "not_contains": "Never write: {}",
    "starts_with": "Start the answer with: {}",
    "ends_with": "End the answer with: {}",
    "regex": "The answer must match this regular expression: {}",
    "language": "Answer in this language: {}",
    "one_of": "Answer with exactly one of these, and nothing else: {}",
}
_MOST_LABELS = 100


def contract_for(suite: Suite, train: Sequence[Case], seen: Sequence[Seen]) -> str:
    failing = {score.check for each in seen for score in each.result.scores if score.status == "failed"}
    specs = load_yaml(suite.file).data.get("checks", []) if suite.file else [check.name for check in suite.checks]
    sentences = []
    for check, spec in zip(suite.checks, specs, strict=True):
        if check.identity in failing:
            written = {spec: None} if isinstance(spec, str) else spec
            sentences += [_sentence(kind, written, suite, train) for kind in written]
    return "\n".join(dict.fromkeys(filter(None, sentences)))


def _sentence(kind: str, written: Mapping[str, Any], suite: Suite, train: Sequence[Case]) -> str:
    """Nothing for an option that differs by case, or that is about only a part of the answer."""
    argument = written[kind]
    options = {**written, **(argument if isinstance(argument, Mapping) else {"main": argument})}
    if "path" in options:
        return ""
    options = {key: value for key, value in options.items() if value is not None and not has_template(value)}
    main = next((options[key] for key in ("main", "value", "values", "pattern", "schema") if key in options), None)
    if kind in ("json", "yaml"):
        schema = read_schema(suite.folder / main) if isinstance(main, str) else main
        return _data_sentence(kind.upper(), schema, options.get("required"), train)
    if kind in _COUNTED:
        options.setdefault("exactly", main)
        bounds = [f"{words} {options[key]}" for key, words in _BOUNDS.items() if options.get(key) is not None]
        return f"Write {' and '.join(bounds)} {_COUNTED[kind]}." if bounds else ""
    if kind in _PHRASES and main is not None:
        return _PHRASES[kind].format(_listed(main))
    return _expected_sentence(train) if kind == "equals" else ""


def _expected_sentence(train: Sequence[Case]) -> str:
    if all(isinstance(case.expected, dict | list) for case in train):
        return _data_sentence("JSON", None, None, train)
    labels = sorted(set(map(labeller(train), train)) - {""})
    if 1 < len(labels) <= _MOST_LABELS:
        return _PHRASES["one_of"].format(_listed(labels))
    return "Give the answer alone, with no explanation and no full sentence around it."


def _data_sentence(language: str, schema: Any, required: Any, train: Sequence[Case]) -> str:
    sentence = f"Answer with {language} only, with no code fence and no other text."
    if isinstance(schema, Mapping):
        return f"{sentence} It must fit this JSON Schema: {as_text(schema)}"
    expected = [case.expected if isinstance(case.expected, dict) else {} for case in train]
    keys = required or [key for key in expected[0] if all(key in each for each in expected)]
    return f"{sentence} Use these keys: {_listed(keys)}" if keys else sentence


def _listed(value: Any) -> str:
    return ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
