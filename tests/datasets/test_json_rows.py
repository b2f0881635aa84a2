import json

import pytest

from evaltap.core.options import NumberText
from evaltap.datasets import read_cases

ROWS = [{"q": "수도?", "expected": "서울"}, {"q": "b"}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(ROWS)),
        ("a.json", json.dumps({"name": {"cases": []}, "cases": ROWS, "version": 1}, indent=2)),
        ("a.json", LINES),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl", LINES.replace('"b"', '"b", "expected": NaN')),
        ("a.yaml", "- q: 수도?\n  Expected: 서울\n- q: b\n"),
        ("a.yaml", f"```yaml\n{json.dumps(ROWS)}\n```"),
        ("a.yml", "cases:\n- {q: '수도?', expected: 서울}\n- q: b\n"),
    ],
)
def test_forms_of_one_list(read, name, text):
    assert read(name, text) == read_cases(ROWS)


def test_one_line_with_a_list_is_one_case(read):
    assert [case.inputs for case in read("a.jsonl", '{"items": [{"a": 1}, {"a": 2}]}')] == [
        {"items": [{"a": 1}, {"a": 2}]}
    ]


def test_half_an_emoji_is_replaced(read):
    [case] = read("a.jsonl", '{"q": "a\\ud83d"}')
    assert (case.inputs, case.original) == ({"q": "a\ufffd"}, None)


def test_yaml_numbers_keep_their_spelling_as_whole_values(read):
    [case] = read("a.yaml", "- {id: 1.10, inputs: {v: 1.10}, expected: {price: 1.50}, checks: [contains: 1.10]}")
    assert (case.id, case.inputs, case.expected, case.original) == ("1.10", {"v": "1.10"}, {"price": 1.5}, None)
    assert (type(case.inputs["v"]), type(case.checks[0]["contains"])) == (str, NumberText)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"q": 1}\n{"q": 1, "q": 2}', "a.jsonl:2: The key `q` appears twice"),
        ("a.jsonl", '{"q": 1}\n\n{"q": }', "a.jsonl:3: This is not valid JSON"),
        ("a.json", '[\n{"q": 1},\n"b"]', "a.json:3: A case must be a mapping"),
        ("a.json", '{"cases": [\n{"id": 1},\n{"id": 1.0}]}', "a.json:3: The id `1` is also at a.json:2."),
        ("a.json", '[{"q": 1},', "never closed"),
        ("a.json", '[{"q": 1}]\n[{"q": 2}]', "More text follows"),
        ("a.json", '{"q": {"0": "a"}, "answer": {"0": "b"}}', "no list of cases"),
        ("a.json", '{"q": {"0": "a"}, "expected": {"0": "b"}}', "no list of cases"),
        ("a.yaml", "q: [a, b]\nexpected: [c, d]", "no list of cases"),
        ("a.yaml", "cases:\n- id: a\n- id: a\n", "a.yaml:3: The id `a` is also at a.yaml:2."),
        ("a.json", "[]", "no cases"),
        ("a.docx", "", "kind of file"),
        pytest.param("a.json", "[" * 100_000, "nested more than", id="very deep"),
        pytest.param("a.jsonl", '{"q":' + "[" * 150 + "]" * 150 + "}", "nested more than", id="deep"),
    ],
)
def test_refusals(refusal, name, text, message):
    assert message in refusal(name, text)
