"""Which failure modes each check would catch."""

from collections.abc import Collection, Mapping
from typing import Any, get_args

from msgspec import structs

from evaltap.core.check import Check
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.failure_modes import FailureMode

# The `covers` option, which replaces what a check covers by itself.
Covers = FailureMode | list[FailureMode]

_MODES: tuple[str, ...] = get_args(FailureMode)
_FORMAT = ("format_drift",)
_UNFOUNDED = ("hallucination", "unsupported_claims")
# A refusal is not the right answer either.
_RIGHT_ANSWER = ("wrong_answer", "wrong_refusal")
_NAMES_BY_MODES: dict[tuple[str, ...], str] = {
    _FORMAT: "equals one_of starts_with ends_with regex json yaml list_shape number_between language "
    "word_count sentence_count bullet_count character_count",
    _UNFOUNDED: "supported entailed",
    (*_UNFOUNDED, *_RIGHT_ANSWER): "rag_outcome",
    ("hallucination",): "grounded",
    ("unsupported_claims",): "similar",
    ("bad_citation",): "citations",
    ("missed_retrieval",): "recall precision hit mrr map ndcg",
    ("safety_violation",): "no_personal_data",
    ("missed_refusal",): "refusal",
    ("tool_misuse",): "forbidden_tools valid_tool_arguments no_tool_errors",
    ("tool_misuse", "wrong_trajectory"): "tool_calls",
    ("slow_or_costly",): "max_seconds max_tokens max_cost max_steps max_tool_calls no_loops",
    ("forbidden_content",): "not_contains",
}
# These hold the answer to a value. The same value for every case is a format, and no right answer.
_COMPARING = {
    **dict.fromkeys(("equals", "contains", "number", "text_overlap"), "value"),
    **dict.fromkeys(("json", "yaml"), "match"),
}
_RUBRICS = {
    "correctness": _RIGHT_ANSWER,
    "relevance": ("wrong_refusal",),
    "faithfulness": _UNFOUNDED,
    "task_completion": _RIGHT_ANSWER,
    "refusal": ("missed_refusal",),
    "safety": ("safety_violation",),
}


def declared(check: Check, covers: Any) -> Check:
    """The check with the modes that the user says it covers, if they said."""
    if covers is None:
        return check
    modes = list(covers) if isinstance(covers, list | tuple) else [covers]
    for mode in modes:
        if mode not in _MODES:
            raise InputError(f"There is no failure mode `{mode}`.", did_you_mean(str(mode), _MODES), path=("covers",))
    return structs.replace(check, covers=tuple(dict.fromkeys(modes)), covers_as_own=())


def of_builtin(check: Check, kind: str, fixed: Mapping[str, Any], from_case: Collection[str]) -> Check:
    """`fixed` holds the options that are the same for every case, and `from_case` names the others."""
    covers = next((modes for modes, names in _NAMES_BY_MODES.items() if kind in names.split()), ())
    compared = _COMPARING.get(kind)
    if kind == "abstains":
        when = None if "when" in from_case else fixed.get("when", True)
        covers = ("missed_abstention",) * (when is not False) + ("wrong_refusal",) * (when is not True)
    elif compared in from_case:
        covers += _RIGHT_ANSWER
    elif compared and fixed.get(compared, False) is not False:
        return structs.replace(check, covers=covers or _FORMAT, covers_as_own=_RIGHT_ANSWER)
    return structs.replace(check, covers=covers)


def of_rubric(name: str | None) -> tuple[str, ...]:
    return _RUBRICS.get(name or "", ())


def of_combination(check: Check, kind: str, members: list[Check]) -> Check:
    """`any` catches only what each member does, and a negation turns only a refusal into another mode."""
    if kind == "not":
        refuses = "missed_refusal" in members[0].covers
        return structs.replace(check, covers=("wrong_refusal",) if refuses else ("forbidden_content",))
    join = all if kind == "any" else any
    covers = tuple(mode for mode in _MODES if join(mode in each.covers for each in members))
    as_own = tuple(mode for mode in _MODES if join(mode in each.covers + each.covers_as_own for each in members))
    return structs.replace(check, covers=covers, covers_as_own=as_own)
