import re
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from grading import grade, passes

from evaltap import checks
from evaltap.checks import contains, equals, json, one_of, regex
from evaltap.checks.judge import OPTIONS as JUDGE_OPTIONS
from evaltap.checks.specs import build_check, builtins, check_json_schema
from evaltap.core.errors import InputError
from evaltap.datasets import parse_yaml

REFERENCE = (Path(__file__).parents[2] / "docs" / "checks.md").read_text(encoding="utf-8")
JUDGES = (Path(__file__).parents[2] / "docs" / "judges.md").read_text(encoding="utf-8")
EDITOR = jsonschema_rs.validator_for({"properties": {"checks": {"items": check_json_schema()}}})


@pytest.mark.parametrize(
    "spec",
    [
        {"contains": "x", "name": "city"},
        {"name": "city", "contains": ["x"]},
        {"contains": {"value": "x", "name": "city"}},
        {"not": {"contains": 2024}, "name": "city"},
        {"not": {"check": "json", "name": "city"}},
        {"any": [{"json": True}, {"equals": "x"}], "name": "city"},
        {"all": {"checks": [{"word_count": "{{ n }}"}], "name": "city"}},
        {"python": "own.py:half", "threshold": 0.5, "name": "city"},
    ],
)
def test_ways_to_write_a_check(spec):
    Path("own.py").write_text("def half(answer):\n    return 0.5\n")
    score = grade(spec, "x", inputs={"n": "1"})
    assert (score.name, score.status) == ("city", "passed")
    assert EDITOR.is_valid({"checks": [spec]})


@pytest.mark.parametrize(
    ("spec", "path", "words"),
    [
        ({"contians": "x"}, ("contians",), "Did you mean `contains`"),
        ({"contains": "x", "ignorecase": True}, ("ignorecase",), "Did you mean `ignore_case`"),
        ({"contains": "x", "regex": "y"}, ("regex",), "two checks"),
        ({"equals": {"a": 1}}, ("equals", "a"), "under `value`"),
        ("regex", (), "`pattern` is missing"),
        ({"regex": "("}, ("regex",), "not valid"),
        ({"regex": {"pattern": "{{ a"}}, ("regex", "pattern"), "template"),
        ({"equals": 1, "path": "a["}, ("path",), "not a path"),
        ({"any": ["json", {"word_count": {"max": -1}}]}, ("any", 1, "word_count", "max"), ">= 0"),
        ({"any": []}, ("any",), "needs checks"),
        ({"not": {"jsno": None}}, ("not", "jsno"), "`json`"),
        ({"refusal": False}, ("refusal",), "takes no value"),
        ("word_count", (), "anything would pass"),
        ({"language": "korean"}, ("language",), "ko"),
        (["equals"], (), "name or a mapping"),
    ],
)
def test_mistakes_are_located(spec, path, words):
    with pytest.raises(InputError) as raised:
        build_check(spec, Path())
    assert raised.value.problems[0].path == path
    assert words in str(raised.value)


@pytest.mark.parametrize("spec", ["regex", {"contians": "x"}, {"equals": {"a": 1}}, {"any": [{"not": "jsno"}]}])
def test_the_editor_schema_rejects_mistakes(spec):
    assert not EDITOR.is_valid({"checks": [spec]})


def test_the_version_follows_options_and_files_but_not_the_name(tmp_path):
    assert contains("a").version == contains("a", name="b", ignore_case=False).version
    others = [
        contains("a"),
        contains("b"),
        contains("a", path="x"),
        contains("{{ a }}"),
        equals("a"),
        equals(),
        equals(None),
    ]
    assert len({check.version for check in others}) == len(others)
    (tmp_path / "suite").mkdir()
    versions = set()
    for kind in ("array", "object"):
        (tmp_path / "suite" / "s.json").write_text(f'{{"type": "{kind}"}}')
        versions.add(build_check({"json": {"schema": "s.json"}}, tmp_path / "suite").version)
    assert len(versions) == 2


def test_options_are_filled_from_the_case():
    assert passes(contains("{{ 도시 }}"), "부산역", inputs={"도시": "부산"})
    assert passes(equals("{{ expected.ids }}"), [1, 2], {"ids": [1, 2]})
    assert passes(one_of("{{ labels }}"), "b", inputs={"labels": '["a", "b"]'})
    assert passes(one_of(), 2, "[1, 2]")
    assert not passes(contains(), "1", "[1]")
    assert passes(contains(), "{{ secret }}", "{{ secret }}")


def test_a_value_in_a_pattern_is_escaped():
    assert passes(regex("^{{ expected }}$"), "1.5 (x)", "1.5 (x)")
    assert not passes(regex("{{ expected }}"), "125", "1.5")
    assert passes(regex("{{ expected | safe }}"), "125", "1.5")


@pytest.mark.parametrize(("answer", "passed"), [("Yes [1][12].", True), ("Yes [1][2].", False)])
def test_every_citation_names_a_source(answer, passed):
    spec = {"not": {"regex": r"\[(?!{{ sources | map(attribute='id') }}\])\d+\]"}}
    assert passes(spec, answer, inputs={"sources": [{"id": 1}, {"id": 12}]}) is passed


@pytest.mark.parametrize(
    "check",
    [equals(), contains("{{ town }}"), regex("{{ blank }}"), json(required="{{ blank }}"), contains("{{ null }}")],
)
def test_a_case_that_cannot_be_graded_is_refused_before_it_runs(check):
    with pytest.raises(InputError, match=f"Check `{check.name}` cannot grade"):
        grade(check, inputs={"blank": "", "null": None})


@pytest.mark.parametrize(
    ("path", "output"),
    [
        ("a.b[0]", '{"a": {"b": ["x"]}}'),
        ("$.주문.품목", {"주문": {"품목": "x"}}),
        ("items[*].rank", {"items": [{"rank": "x"}, {"rank": "x"}]}),
        ("[?@.종류 == 'a.b'].v", [{"종류": "a.b", "v": "x"}, {"v": "y"}]),
        ("source", {"output": "text", "source": "x"}),
        ("a", {"a": "<think>y</think>x", "b": 1}),
    ],
)
def test_paths(path, output):
    assert passes(one_of(["x"], path=path), output)
    assert not passes(one_of(["y"], path=path), output)


def test_a_path_also_selects_from_expected():
    assert passes(equals(path="city"), '{"city": "Busan", "n": 1}', {"city": "Busan", "n": 2})


def test_yaml_numbers_keep_their_spelling():
    assert not passes(parse_yaml("not: {equals: 1.10}", keep_spelling=True), "1.10")
    assert passes(parse_yaml("equals: [1.50, 007]", keep_spelling=True), [1.5, "007"])
    assert passes(parse_yaml("one_of: [007, 1.10]", keep_spelling=True), "1.10")


def test_the_reference_has_every_check_and_option():
    assert set(checks.__all__) == {*builtins(), "not_", "any_", "all_", "python", "judge"}
    assert "| `judge` |" in REFERENCE
    assert not [option for option in JUDGE_OPTIONS if f"`{option}`" not in JUDGES]
    for name, builtin in builtins().items():
        [row] = re.findall(rf"(?m)^\| `{name}` \|.*", REFERENCE)
        assert not [
            option for option in builtin.options.keys() - {"name", "path", "covers"} if f"`{option}`" not in row
        ], name


def test_the_examples_in_the_reference_build():
    Path("films.schema.json").write_text("{}")
    specs = [spec for block in re.findall(r"(?s)```yaml\n(.*?)```", REFERENCE) for spec in parse_yaml(block)["checks"]]
    assert len([build_check(spec, Path()) for spec in specs]) > 10
    assert EDITOR.is_valid({"checks": specs})


def test_importing_the_checks_loads_nothing_slow():
    code = "import sys, evaltap.checks; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    slow = {"asyncio", "jinja2", "regex", "yaml", "evaltap.text.segments", "evaltap.text.numbers"}
    assert not slow.intersection(loaded)
