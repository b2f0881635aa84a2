"""The ways in which an app fails that a check can catch."""

from typing import Literal

FailureMode = Literal[
    "format_drift",
    "wrong_answer",
    "safety_violation",
    "wrong_refusal",
    "missed_refusal",
    "hallucination",
    "unsupported_claims",
    "bad_citation",
    "missed_retrieval",
    "missed_abstention",
    "tool_misuse",
    "wrong_trajectory",
    "forbidden_content",
    "slow_or_costly",
]
