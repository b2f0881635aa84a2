import json as stdlib_json
from pathlib import Path

import pytest
from grading import grade, passes
from hypothesis import given
from hypothesis import strategies as st

from evaltap.checks import json, list_shape, yaml
from evaltap.core.errors import InputError
from evaltap.text.jsontext import extract_json

FILMS = {"type": "array", "minItems": 1, "items": {"required": ["reason"], "properties": {"rank": {"type": "integer"}}}}


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ('```json\n{"a": 1}\n```', "code fence"),
        ('Here: {"a": 1}', "text before"),
        ('{"a": 1} Enjoy!', "text after"),
        ('{"a": NaN}', "NaN"),
        ("[1e999]", "infinity"),
        ('{"a": 1, "a": 2}', 'key "a" twice'),
        ('{"a": [1]', "ends before"),
        ("[1, ]", "trailing comma"),
        ("{'a': 1}", "invalid at"),
        ("3 films", "not JSON"),
        ("", "empty"),
        pytest.param("[" * 200 + "]" * 200, "nested", id="deep"),
        pytest.param("[" * 100_000, "nested", id="deeper"),
    ],
)
def test_strict_json_says_what_is_wrong(output, reason):
    score = grade("json", output)
    assert score.status == "failed"
    assert reason in score.reason


def test_extraction_takes_the_json_and_never_a_piece_of_it():
    assert passes(json(extract=True, required="a"), 'See [1].\n```json\n{"a": "목록 [가, ] }"}\n```\nDone.')
    assert not passes(json(extract=True), 'Here: {"a": [1, 2]')
    assert not passes(json(extract=True), "As [1] says.")


@given(st.dictionaries(st.text('a"\\{}[]`\n가'), st.lists(st.text('a"\\{}[]`\n가'))))
def test_extraction_returns_the_data_unchanged(data):
    assert extract_json(f"Sure: {stdlib_json.dumps(data)} Anything else?") == data


@pytest.mark.parametrize(
    ("check", "output", "reason"),
    [
        (json(FILMS), '[{"rank": 1}]', "item 1 has no `reason`"),
        (json(FILMS), [], "the answer has 0 items, expected at least 1"),
        (json(FILMS), [{"rank": "1", "reason": ""}], '`rank` of item 1 is "1", not of type integer'),
        (
            json({"properties": {"a": {}}, "additionalProperties": False}),
            '{"b": 1}',
            'the answer has the unexpected key "b"',
        ),
        (json(required=["a"]), '["a"]', "the answer is a list, not an object"),
        (json(required="b", path="a"), '{"a": {}}', "at `a`, the answer has no `b`"),
        (list_shape(2), "[1]", "the list has 1 item, expected 2"),
        (list_shape(required="reason"), "[{}]", "item 1 has no `reason`"),
        (list_shape(required="reason"), "[]", "the list is empty"),
        (list_shape(ranked_by="rank"), [{"rank": 1}, {"rank": 3}], "item 2 has `rank` 3, expected 2"),
        (list_shape(ranked_by="rank"), [{"rank": True}], "`rank` of item 1 is a boolean, not a number"),
        (list_shape(sorted_by=True, descending=True), [1, 2], 'item 2 is out of order: "2" follows "1"'),
        (list_shape(unique="t"), [{"t": "Up"}, {"t": "up "}], 'item 2 repeats item 1: "up "'),
    ],
)
def test_reasons(check, output, reason):
    score = grade(check, output)
    assert (score.status, score.reason) == ("failed", reason)


def test_a_good_list_passes():
    films = [{"rank": 1, "title": "B"}, {"rank": 2, "title": "a"}]
    check = list_shape(2, required="title", ranked_by="rank", sorted_by="title", descending=True, unique="title")
    assert passes(check, films)
    assert passes(check, {"films": films})
    assert passes(list_shape(sorted_by=True, path="[*].rank"), films)


def test_fields_are_matched_one_by_one():
    score = grade(json(match=True), '{"name": "김민", "n": "2", "more": 0}', '{"name": "김민", "n": 2}')
    assert (score.value, score.reason) == (0.5, '`n` is "2" (text), expected "2" (a number)')
    assert passes(json(match=True), '{"answer": "x", "more": 0}', {"answer": "x"})
    assert not passes(json(match=True), "{}", {"phone": None, "a": 1})
    for expected in (None, "text", {}):
        with pytest.raises(InputError):
            grade(json(match=True), "{}", expected)


def test_a_returned_dict_of_one_key_is_data_only_if_the_check_asks_for_that_key():
    assert passes(json(required="city"), {"city": "Busan"})
    assert passes(json(required="city"), {"reply": '{"city": "Busan"}'})
    assert not passes(json(), {"reply": "Busan"})


@pytest.mark.parametrize("schema", [{"type": "objet"}, {"$ref": "other.json"}, {"properties": 3}, "missing.json"])
def test_a_bad_schema_is_refused_at_once(schema):
    with pytest.raises(InputError) as raised:
        json(schema)
    assert raised.value.problems[0].path == ("schema",)


def test_a_schema_never_reads_another_file():
    Path("other.json").write_text("{}")
    with pytest.raises(InputError, match="never fetched"):
        json({"$ref": Path("other.json").resolve().as_uri()})


@pytest.mark.parametrize(
    ("output", "passed"),
    [
        ("owner: oncall\nlevel: NO", True),
        ("- 가\n- 나", True),
        ("Just prose.", False),
        ("Here is my answer: no", False),
        ("a: [1", False),
        ("a: 1\na: 2", False),
        ("```yaml\na: 1\n```", False),
    ],
)
def test_yaml(output, passed):
    assert passes("yaml", output) is passed


def test_yaml_can_be_extracted_and_matched():
    assert passes(yaml(extract=True, match={"level": "NO"}), "Here:\n```yaml\nlevel: NO\n```")
