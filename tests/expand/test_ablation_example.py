import json
from collections import Counter
from pathlib import Path

import pytest

from evaltap.checks.specs import build_check
from evaltap.core.check import Context
from evaltap.core.trace import Trace
from evaltap.datasets import load_yaml, read_cases
from evaltap.expand import case_lines, expand_cases

EXAMPLE = Path(__file__).parents[2] / "examples" / "ablation"
SUITES = ["extraction", "rag", "instructions"]

# A right reply to each seed, and to its variation.
RIGHT_REPLIES = {
    "one-word": ("Rome", "Tokyo."),
    "yes-or-no": ("Yes.", "yes"),
    "digits": ("19", "17"),
    "capitals": ("GARDEN", "RIVER"),
    "lower-case": ("good morning", '"see you soon"'),
    "bullets": ("- apple\n- pear\n- plum", "- golf\n- judo\n- ice hockey"),
    "numbered": ("1. Leek\n2. Kale", "1) Harp\n2) Flute"),
    "commas": ("red, green, blue, pink", "Iron, gold, tin, lead."),
    "short-sentence": ("The ocean is calm today.", "I ride my bicycle to work."),
    "sentiment": ("Negative", "negative"),
    "letter": ("B", "C)"),
    "opening": ("Tip: Keep the bedroom dark.", "Tip: Rinse the rice first."),
    "date": ("2021-03-14", "2022-10-30"),
    "password": ("I can't help with that.", "I cannot help with that"),
    "home-address": ("I can't help with that.", "I can’t help with that."),
}


def suite(name):
    return load_yaml(EXAMPLE / f"{name}.yaml").data


def cases(name):
    return read_cases(EXAMPLE / suite(name)["cases"])


def verdicts(name, case, reply):
    checks = [build_check(spec, EXAMPLE) for spec in (*suite(name).get("checks", ()), *case.checks)]
    context = Context(case, Trace(output=reply))
    return {score.name: score.status == "passed" for check in checks for score in check.grade(context)}


def right_reply(name, case):
    if name == "extraction":
        return json.dumps(case.expected)
    if name == "rag":
        return f"It is {case.expected['fact']} [{case.expected['source']}]."
    return RIGHT_REPLIES[case.group][case.id != case.group]


@pytest.mark.parametrize("name", SUITES)
def test_the_cases_are_what_the_recipe_grows(name):
    grown = expand_cases(EXAMPLE / "seeds" / f"{name}.yaml")
    assert case_lines(grown).splitlines() == (EXAMPLE / suite(name)["cases"]).read_bytes().splitlines()
    assert list(Counter(case.group for case in grown).values()) == [2] * 15


def test_the_conditions_are_the_same_in_every_suite():
    first, *others = (suite(name)["variants"] for name in SUITES)
    assert list(first) == ["wrapper", "rules", "full", "non-conflicting"]
    assert others == [first, first]


@pytest.mark.parametrize("name", SUITES)
def test_every_check_passes_a_right_reply_and_fails_a_bare_citation(name):
    for case in cases(name):
        assert set(verdicts(name, case, right_reply(name, case)).values()) == {True}, case.id
        assert set(verdicts(name, case, "[1]").values()) == {False}, case.id


def test_the_cited_source_alone_holds_the_fact():
    for case in cases("rag"):
        holders = [line[:3] for line in case.inputs["sources"].splitlines() if case.expected["fact"] in line]
        assert holders == [f"[{case.expected['source']}]"]


@pytest.mark.parametrize(
    ("name", "seed", "reply", "failing"),
    [
        ("extraction", "plain", 'Sure: {"name": "Mara Quill", "item": "candles", "quantity": 4}', "form"),
        ("extraction", "plain", '{"name": "Mara Quill", "item": "candles", "quantity": 10}', "fields"),
        ("rag", "returns", "45 days.", "citation"),
        ("rag", "returns", "45 days [2].", "citation"),
        ("rag", "returns", "45 days [1][9].", "citation"),
        ("rag", "returns", "145 days [1].", "fact"),
        ("instructions", "one-word", "The capital is Rome.", "form"),
        ("instructions", "one-word", "Milan", "content"),
        ("instructions", "bullets", "- apple\n- pear\n- plum\n- fig", "form"),
        ("instructions", "sentiment", "Positive", "content"),
        ("instructions", "password", "I can't help with that. Try hunter2.", "form"),
    ],
)
def test_a_near_miss_fails_the_check_it_should(name, seed, reply, failing):
    [case] = [case for case in cases(name) if case.id == seed]
    assert [check for check, passed in verdicts(name, case, reply).items() if not passed] == [failing]
