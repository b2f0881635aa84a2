"""What a Python check returns, as scores."""

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from evaltap.core.errors import CheckError
from evaltap.core.jsondata import as_data, json_text, valid_text
from evaltap.core.score import Score

_REASON_KEYS = ("comment", "reason", "feedback")
# What LangSmith's EvaluationResult may hold beside a verdict.
_NOTE_KEYS = {"key", "metadata", "extra", "evaluator_info", "correction", *_REASON_KEYS}
_VERDICT_KEYS = ("pass", "passed", "success")
_SHAPES = 'return True or False, a number, a label, or {"score": ..., "comment": ...}'


def read_verdicts(returned: Any, name: str, threshold: float | None = None) -> list[Score]:
    """Raises `CheckError` for nothing, NaN or nonsense."""
    if returned is True and threshold is None:
        return [Score(name, "passed", 1)]
    fields = _fields_of(returned)
    if fields is not None and "results" in fields:
        if not isinstance(fields["results"], list) or fields.get("score") is not None:
            raise CheckError("the check returned `results` beside a score, or not as a list: return a list of dicts")
        returned, fields = fields["results"], None
    if not isinstance(returned, list):
        return [_read_fields({"value": returned} if fields is None else fields, name, threshold)]
    items = [each for each in map(_fields_of, returned) if each is not None]
    if not items or len(items) != len(returned):
        raise CheckError(f"the check returned a list that is empty or holds more than dicts: {_SHAPES}")
    return [_read_fields(item, name, threshold) for item in items]


def _fields_of(returned: Any) -> Mapping[str, Any] | None:
    if isinstance(returned, Mapping):
        return returned
    if hasattr(returned, "score") or hasattr(returned, "results"):
        names = ("key", "score", "value", "results", "error", *_VERDICT_KEYS, *_REASON_KEYS)
        # An explicit `score=None` is a verdict that is missing, and not a mere note.
        given = getattr(returned, "model_fields_set", ())
        return {name: value for name in names if (value := getattr(returned, name, None)) is not None or name in given}
    return None


def _read_fields(fields: Mapping[str, Any], name: str, threshold: float | None) -> Score:
    name = valid_text(str(fields.get("key") or name))
    reason = next((_as_text(fields[key]) for key in _REASON_KEYS if fields.get(key)), "")
    score, label = fields.get("score"), fields.get("value")
    if fields.get("error"):
        raise CheckError(f"the check reported an error: {_as_text(fields['error'])}")
    if fields.get("skip"):
        if score is not None:
            raise CheckError("the check returned both `skip` and a score: return one of them")
        return Score(name, "skipped", None, reason or _as_text(fields["skip"]))
    if score is not None:
        found = _read_number(score, name, reason or (_as_text(label) if label else ""), threshold)
        if found.status != "failed" and (key := next((k for k in _VERDICT_KEYS if not fields.get(k, True)), None)):
            raise CheckError(f"the check returned a false `{key}` beside its score: put the verdict in `score`")
        return found
    if isinstance(label, str | dict) and label:
        if threshold is not None and math.isfinite(threshold):
            raise CheckError("the check has a threshold but returned a label: return a number")
        return Score(name, "measured", _as_text(label), reason)
    if label is not None:
        return _read_number(label, name, reason, threshold)
    if reason and fields.keys() <= _NOTE_KEYS:
        return Score(name, "measured", None, reason)
    raise CheckError(f"the check returned no score{reason and f' ({reason})'}: {_SHAPES}")


def _read_number(number: Any, name: str, reason: str, threshold: float | None) -> Score:
    if getattr(number, "ndim", None) == 0:
        number = number.item()  # numpy's booleans are neither bool nor Real.
    if not isinstance(number, Real | Decimal) or not math.isfinite(number):
        raise CheckError(f'the check returned "{_as_text(number)[:80]}", which is no score: {_SHAPES}')
    value = int(number) if isinstance(number, int) else float(number)
    if isinstance(number, bool):
        return Score(name, "passed" if number else "failed", value, reason or ("" if number else "returned False"))
    if threshold is None and not 0 <= value <= 1:
        return Score(name, "measured", value, reason)
    mark = 1 if threshold is None else threshold
    # Three scores of 0.1 add up to a hair over 0.3, and ten to a hair under 1.
    if value >= mark or math.isclose(value, mark, rel_tol=1e-12):
        return Score(name, "passed", value, reason)
    return Score(name, "failed", value, reason or f"scored {value:.4g}, below {mark:g}")


def _as_text(value: Any) -> str:
    data = as_data(value)
    return data if isinstance(data, str) else json_text(data)
