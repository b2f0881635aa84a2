import json
from hashlib import sha256
from pathlib import Path

import pytest

from evaltap.core.errors import InputError
from evaltap.datasets import read_cases
from evaltap.expand import case_lines, expand_cases, write_cases

RECIPE = """\
per_seed: 8
slots:
  place: [{country: France, city: Paris}, {country: Peru, city: Lima}, {country: Japan, city: Tokyo}]
cases:
  - id: capital
    question: Please tell me about the capital of ${place.country}.
    paraphrases: {question: ["Which city governs ${place.country}?"]}
    expected: ${place.city}
    checks: [{contains: "${place.city}"}]
    tags: [geography]
    split: test
    metadata: {topic: maps}
  - id: order
    question: 내일까지 ${fruit}을 ${count}개 보내 주세요.
    slots: {fruit: [사과, 귤, 수박], count: [3, 12]}
    expected: {fruit: "${fruit}", count: "${count}"}
"""


def written(text, name="recipe.yaml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def family(cases, group):
    return [case for case in cases if case.group == group]


def test_a_slot_value_reaches_the_input_the_expectation_and_the_checks():
    cases = family(expand_cases(written(RECIPE), per_seed=40), "capital")
    countries = {"Paris": "France", "Lima": "Peru", "Tokyo": "Japan"}
    assert {case.expected for case in cases} == set(countries)
    for case in cases:
        assert countries[case.expected] in case.inputs["question"]
        assert case.checks == ({"contains": case.expected},)


def test_a_whole_slot_keeps_its_type_and_particles_agree():
    cases = family(expand_cases(written(RECIPE), per_seed=40), "order")
    objects = {"사과": "사과를", "귤": "귤을", "수박": "수박을"}
    assert {case.expected["count"] for case in cases} == {3, 12}
    for case in cases:
        assert f"{objects[case.expected['fruit']]} {case.expected['count']}개" in case.inputs["question"]


def test_the_seed_comes_first_and_variations_record_where_they_came_from():
    seed, *variations = family(expand_cases(written(RECIPE)), "capital")
    assert (seed.id, seed.expected, seed.metadata) == ("capital", "Paris", {"topic": "maps"})
    assert len(variations) == 7
    for case in variations:
        assert (case.tags, case.split, case.metadata["topic"]) == (("geography",), "test", "maps")
        assert case.id.startswith("capital~")
        assert case.metadata["origin"]["seed"] == "capital"
        assert case.metadata["origin"]["slots"]["place.city"] == case.expected
        assert ("slots" in case.metadata["origin"]["kinds"]) == (case.expected != "Paris")


def test_every_slot_value_is_used_before_any_is_repeated():
    cases = family(expand_cases(written(RECIPE), per_seed=3), "capital")
    assert sorted(case.expected for case in cases) == ["Lima", "Paris", "Tokyo"]


def test_the_bytes_are_the_same_on_every_python():
    assert sha256(case_lines(expand_cases(written(RECIPE)))).hexdigest()[:16] == "39ac9a4a80879859"


def test_another_seed_number_gives_other_variations():
    assert expand_cases(written(RECIPE), seed=1) != expand_cases(written(RECIPE), seed=2)


def test_adding_a_seed_case_or_asking_for_more_leaves_the_rest_alone():
    before = expand_cases(written(RECIPE))
    longer = RECIPE.replace("cases:\n", "cases:\n  - question: Where should we travel in spring?\n")
    assert expand_cases(written(longer))[8:] == before
    assert family(expand_cases(written(RECIPE), per_seed=12), "order")[:8] == family(before, "order")


def test_a_seed_that_runs_dry_gives_fewer_cases_and_no_duplicate():
    cases = expand_cases(written(RECIPE), per_seed=500, kinds=["slots", "paraphrase"])
    assert len(family(cases, "capital")) == 3 * 2
    assert len(family(cases, "order")) == 3 * 2


def test_a_variation_equal_to_another_seed_is_dropped():
    seeds = [{"id": "quiet", "text": "open the door"}, {"id": "loud", "text": "OPEN THE DOOR"}]
    texts = [case.inputs["text"] for case in expand_cases(seeds, kinds=["case"])]
    assert texts == ["open the door", "Open The Door", "OPEN THE DOOR"]


def test_a_plain_file_is_varied_and_is_no_template():
    row = {"question": "What does echo ${HOME} print in a shell?", "expected": "a path", "group": "shell"}
    cases = expand_cases(written(json.dumps(row), "cases.jsonl"), per_seed=20)
    assert {kind for case in cases[1:] for kind in case.metadata["origin"]["kinds"]} == {"case", "typo", "distractor"}
    assert all("${HOME}" in case.inputs["question"] for case in cases)
    assert {(case.expected, case.group) for case in cases} == {("a path", "shell")}


def test_vary_names_the_inputs_that_may_change():
    row = {"context": "The library closes early on holidays.", "question": "When does the library close?"}
    assert {case.inputs["context"] for case in expand_cases([row], vary=["question"], per_seed=20)} == {row["context"]}
    assert len({case.inputs["context"] for case in expand_cases([row], per_seed=20)}) > 1


def test_slot_values_are_text_in_patterns_and_are_not_filled_again():
    recipe = """\
cases:
  - text: Explain ${tool} and $${tool}
    slots: {tool: ["C++ ${x}"]}
    checks: [{regex: "^${tool}$"}, {contains: "{{ text }} ${tool}"}]
"""
    [case] = expand_cases(written(recipe), per_seed=1)
    assert case.inputs == {"text": "Explain C++ ${x} and ${tool}"}
    assert case.checks == ({"regex": r"^C\+\+\ \$\{x\}$"}, {"contains": "{{ text }} C++ ${x}"})


def test_written_cases_read_back_equal():
    cases = expand_cases(written(RECIPE))
    write_cases(cases, "out/cases.jsonl")
    assert read_cases(Path("out/cases.jsonl")) == cases
    assert "사과" in Path("out/cases.jsonl").read_text(encoding="utf-8")


def test_numbers_keep_their_spelling_and_inputs_their_reserved_names():
    recipe = """\
cases:
  - inputs: {id: 7, text: "It costs ${price} today."}
    slots: {price: [9.50, 1.10]}
    expected: {price: "${price}"}
    checks: [{contains: "${price}"}, {json: {schema: {minimum: 0.50}}}]
"""
    cases = expand_cases(written(recipe), kinds=["slots"])
    assert [case.inputs["text"] for case in cases] == ["It costs 9.50 today.", "It costs 1.10 today."]
    assert [case.expected for case in cases] == [{"price": 9.5}, {"price": 1.1}]
    write_cases(cases, "cases.jsonl")
    again = read_cases(Path("cases.jsonl"))
    assert again == cases
    assert again[1].checks[0] == {"contains": "1.10"}
    assert type(again[1].checks[1]["json"]["schema"]["minimum"]) is type(
        cases[1].checks[1]["json"]["schema"]["minimum"]
    )


def test_cases_are_not_written_under_the_name_of_another_format():
    with pytest.raises(InputError, match=r"End the name with \.jsonl"):
        write_cases([], "cases.csv")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("per_seed: 8", "per_sed: 8", "recipe.yaml:1: Unknown key `per_sed`. Did you mean `per_seed`?"),
        ("per_seed: 8", "per_seed: 0", "recipe.yaml:1: Expected a whole number >= 1"),
        ("per_seed: 8", "kinds: [typos]", "recipe.yaml:1: Invalid enum value 'typos'"),
        ("per_seed: 8", "vary: [questoin]", "recipe.yaml:1: No case has a text input `questoin`. Did you mean"),
        ("expected: ${place.city}", "expected: ${place.town}", "recipe.yaml:8: There is no slot `place.town`."),
        ("expected: ${place.city}", "expected: ${ place.city }", "recipe.yaml:8: There is no slot ` place.city `."),
        ("Peru, city: Lima", "Peru", "recipe.yaml:8: There is no slot `place.city`."),
        ("city: Lima", "city: '{{ 1 }}'", "recipe.yaml:9: The slot value `{{ 1 }}` would be read as a template"),
        ("governs ${place.country}", "governs France", "recipe.yaml:7: This paraphrase leaves out the slot `place`."),
        ("{question: [", "{query: [", "recipe.yaml:7: There is no text input `query`."),
        ("paraphrases:", "paraphrase:", "recipe.yaml:7: `paraphrase` looks like `paraphrases`"),
        ("count: [3, 12]", "count: []", "recipe.yaml:15: Expected a list of length >= 1"),
        ("id: order", "id: capital", "recipe.yaml:13: The id `capital` is also at case 1."),
    ],
)
def test_a_mistake_in_a_recipe_is_named_with_its_line(old, new, message):
    with pytest.raises(InputError) as raised:
        expand_cases(written(RECIPE.replace(old, new)))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"per_seed": 10**9}, "more than 5,000,000"), ({"kinds": ["loud"]}, "loud"), ({"rewrites": 2}, "needs a model")],
)
def test_a_wrong_argument_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        expand_cases(written(RECIPE), **arguments)
