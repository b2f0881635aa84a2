"""The built-in checks. Each is called with its options, which are the same as in a suite file."""

from evaltap.checks.agent import (
    forbidden_tools,
    max_steps,
    max_tool_calls,
    no_loops,
    no_tool_errors,
    tool_calls,
    valid_tool_arguments,
)
from evaltap.checks.grounding import grounded
from evaltap.checks.judge import judge
from evaltap.checks.logic import all_, any_, not_
from evaltap.checks.matching import contains, ends_with, equals, not_contains, one_of, regex, starts_with
from evaltap.checks.python import python_check as python
from evaltap.checks.quantities import max_cost, max_seconds, max_tokens, number, number_between
from evaltap.checks.rag import abstains, citations, entailed, rag_outcome, similar, supported
from evaltap.checks.retrieval import hit, map, mrr, ndcg, precision, recall
from evaltap.checks.structure import json, list_shape, yaml
from evaltap.checks.style import (
    bullet_count,
    character_count,
    language,
    no_personal_data,
    refusal,
    sentence_count,
    text_overlap,
    word_count,
)

__all__ = [
    "abstains",
    "all_",
    "any_",
    "bullet_count",
    "character_count",
    "citations",
    "contains",
    "ends_with",
    "entailed",
    "equals",
    "forbidden_tools",
    "grounded",
    "hit",
    "json",
    "judge",
    "language",
    "list_shape",
    "map",
    "max_cost",
    "max_seconds",
    "max_steps",
    "max_tokens",
    "max_tool_calls",
    "mrr",
    "ndcg",
    "no_loops",
    "no_personal_data",
    "no_tool_errors",
    "not_",
    "not_contains",
    "number",
    "number_between",
    "one_of",
    "precision",
    "python",
    "rag_outcome",
    "recall",
    "refusal",
    "regex",
    "sentence_count",
    "similar",
    "starts_with",
    "supported",
    "text_overlap",
    "tool_calls",
    "valid_tool_arguments",
    "word_count",
    "yaml",
]
