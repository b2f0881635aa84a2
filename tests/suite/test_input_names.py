"""A header's capitals and spaces do not matter."""

import pytest
from commandline import write

from evaltap import InputError, checks, evaluate, run_suite, score_run

APPS = """
def by_name(question): return question
def by_key(inputs): return inputs["question"]
def as_typed(inputs): return inputs["Question"]
def with_default(question="none", genre="none"): return question
def replies(message): return message
imported = by_name
"""


def run(target, header, **keys):
    suite = {"target": target, "cases": "cases.csv", "checks": ["equals", {"not_contains": "{{ genre }}"}]} | keys
    write({"app.py": APPS, "suite.yaml": suite, "cases.csv": f"{header},expected\nhello,drama,hello\n"})
    return run_suite("suite.yaml")


@pytest.mark.parametrize("kind", ["by_name", "by_key", "with_default", "prompt", "mapped", "recorded", "conversation"])
def test_an_untidy_header_gives_the_same_cases_and_results(server, kind):
    target, keys, column = {"python": f"app.py:{kind}"}, {}, "question"
    if kind == "prompt":
        write({"user.txt": "{{ question | trim }}"})
        target = {"prompt": {"user_file": "user.txt"}, "model": {"name": "openai/m", "url": server.url}}
    elif kind == "mapped":
        target, column = {"python": "app.py:by_name"}, "query"
        keys = {"cases": {"file": "cases.csv", "columns": {"question": "query"}}}
    elif kind == "recorded":
        target = {"recorded": "question"}
    elif kind == "conversation":
        target, keys, column = {"python": "app.py:replies"}, {"conversation": {}}, "turns"
    tidy, untidy = run(target, f"{column},genre", **keys), run(target, f"{column.upper()} ,Genre", **keys)
    seen = [[(row["id"], row["inputs"], row["status"]) for row in each.rows()] for each in (tidy, untidy, score_run())]
    assert seen[0] == seen[1] == seen[2]
    assert untidy.pass_rate == 1
    assert untidy.run.cases_hash == tidy.run.cases_hash


def test_a_column_that_the_app_reads_as_typed_keeps_its_name():
    assert run({"python": "app.py:as_typed"}, "Question,genre").pass_rate == 1


@pytest.mark.parametrize(
    ("app", "header", "message"),
    [
        ("by_name", "Question,QUESTION", r"cases\.csv:2: Both `Question` and `QUESTION` would be `question`"),
        ("imported", "Question,genre", "takes `question`, but the column is `Question`.*columns: {question: Question}"),
    ],
)
def test_a_name_that_cannot_be_settled_is_refused(app, header, message):
    with pytest.raises(InputError, match=message):
        run({"python": f"app.py:{app}"}, header)


def test_evaluate_takes_the_spelling_of_its_function():
    def whole(input: dict):
        return next(iter(input))

    rows = [{"inputs": {"Question": (1, 2)}, "expected": "tuple"}]
    assert evaluate(lambda question: type(question).__name__, rows, [checks.equals]).pass_rate == 1
    assert evaluate(whole, [{"Input": "a", "expected": "Input"}], [checks.equals]).pass_rate == 1
