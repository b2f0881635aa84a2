from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from evaltap.core.errors import InputError
from evaltap.core.options import NumberText
from evaltap.datasets import load_yaml, parse_yaml


def load(text):
    Path("a.yaml").write_text(text, encoding="utf-8")
    return load_yaml(Path("a.yaml"))


@pytest.mark.parametrize("text", ["NO", "on", "12:30", "2024-01-02", "01234", "1_000", "+8210", "0x1F", "1e999", "네"])
def test_scalars_that_stay_text(text):
    assert load(f"a: {text}").data == {"a": text}


def test_scalars_with_a_type():
    data = load("[7, -1.5, true, ~, '7', !!str 7, !!int '7', {1: a}]").data
    assert repr(data) == "[7, -1.5, True, None, '7', '7', 7, {'1': 'a'}]"


def test_spelling_is_kept_in_files_only():
    [number] = load("[1.10]").data
    assert (type(number), number) == (NumberText, "1.10")
    assert parse_yaml("[1.10, 1e3, 0x1F]") == [1.1, 1000.0, 31]


def test_own_keys_and_earlier_merges_win():
    data = parse_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: *a")
    assert (data["c"], data["d"]) == ({"x": 0, "y": 1, "z": 2}, data["a"])


def test_lines():
    document = load("# note\nname: a\nchecks:\n  - equals\n  - json:\n      schema: s\n")
    paths = [(), ("checks",), ("checks", 0), ("checks", 1, "json", "schema"), ("checks", 1, "gone", 3), ("name", 0)]
    assert [document.line_of(path) for path in paths] == [2, 3, 4, 6, 5, 2]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
ALIAS_TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nb: 2\na: 3", "a.yaml:3: The key `a` is already on line 1"),
        ("a: 1\nb: {{ genre }}", "a.yaml:2: .* Put quotes"),
        ("- contains: {{ genre }} film", "a.yaml:1: .* Put quotes"),
        ("a:\n\tb: 1", "a.yaml:2: .* not tabs"),
        ('a: "\\d+"', "single quotes"),
        ('a: "open\nb: 1\nc: 2\n', "a.yaml:1: "),
        ("a: 1\nb: \x07", "a.yaml:2: .* control character"),
        ("a: 1\n---\nb: 2", "a.yaml:3: A second"),
        ("a: !!python/name:os.system x", "tag"),
        ("a: &a [*a]", "anchor"),
        ("a: {<<: 3}", "only merge mappings"),
        pytest.param(BOMB, "Aliases expand", id="bomb"),
        pytest.param(ALIAS_TOWER, "nested more than", id="tower"),
        pytest.param("[" * 200_000, "nested more than", id="deep"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


SCALARS = st.none() | st.booleans() | st.integers() | st.text("ab가 :#-\n'")


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab가"), inner), max_leaves=10))
def test_reads_what_pyyaml_writes(data):
    assert parse_yaml(yaml.safe_dump(data, allow_unicode=True)) == data


@given(st.text("a1:-[]{},&*!|>?'\"\\%<\n\t \ud800"))
def test_any_text_gives_data_or_a_located_error(text):
    try:
        parse_yaml(text)
    except InputError as error:
        assert str(error).startswith("line ")
