from pathlib import Path

import pytest

from evaltap import InputError, checks
from evaltap.checks.covering import of_builtin
from evaltap.checks.specs import build_check, builtins
from evaltap.core.check import Check


def test_every_built_in_check_covers_something():
    blank = Check("blank", "", list)
    assert [name for name in builtins() if not of_builtin(blank, name, {}, ["value"]).covers] == []


@pytest.mark.parametrize(
    ("spec", "covers"),
    [
        ("contains", {"wrong_answer", "wrong_refusal"}),
        ({"contains": "Regards"}, {"format_drift"}),
        ("json", {"format_drift"}),
        ({"json": {"match": True}}, {"format_drift", "wrong_answer", "wrong_refusal"}),
        ({"not": "refusal"}, {"wrong_refusal"}),
        ({"abstains": False}, {"wrong_refusal"}),
        ({"any": ["json", "refusal"]}, set()),
        ({"all": ["json", "refusal"]}, {"format_drift", "missed_refusal"}),
        ({"judge": "safety", "model": "ollama/m"}, {"safety_violation"}),
        ({"judge": "It is polite.", "model": "ollama/m"}, set()),
        ({"judge": "It is polite.", "model": "ollama/m", "covers": "safety_violation"}, {"safety_violation"}),
        ({"not_contains": "idiot", "covers": ["safety_violation"]}, {"safety_violation"}),
        ({"json": {"covers": []}}, set()),
    ],
)
def test_what_a_check_covers(spec, covers):
    assert set(build_check(spec, Path()).covers) == covers


def test_covers_is_no_part_of_the_version_and_must_be_known():
    assert checks.json(covers="tool_misuse").version == checks.json().version
    with pytest.raises(InputError, match="Did you mean `hallucination`"):
        checks.python(lambda answer: True, covers="halucination")
