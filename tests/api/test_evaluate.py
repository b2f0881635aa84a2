import asyncio
import sys
from collections import defaultdict
from functools import partial

import pytest

from evaltap import InputError, aevaluate, checks, evaluate
from evaltap.usercode import fingerprint

DATA = [{"city": "부산", "expected": "부산"}, {"city": "Seoul", "expected": "Daegu"}]


def echo(city):
    return city


def outcomes(results):
    return [each.result.outcome for each in results.executions()]


def test_a_crash_stays_in_the_denominator():
    results = evaluate(lambda n: 1 / n, [{"n": n} for n in (1, 1, 2, 0)], [lambda answer: answer == 1])
    assert outcomes(results) == ["passed", "passed", "failed", "error"]
    assert results.pass_rate == 0.5


def test_built_in_checks_need_not_be_called():
    results = evaluate(echo, DATA, [checks.equals, checks.json])
    assert {name: each.passed for name, each in results.summary.checks.items()} == {"equals": 1, "json": 0}


def test_with_no_check_nothing_passes():
    assert evaluate(echo, DATA).exit_code == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evaluators": [lambda outputs, wrong_name: True]}, "wrong_name"),
        ({"evaluators": checks.equals}, "must be a list"),
        ({"evaluators": [checks.regex]}, "`pattern` is missing"),
        ({"evaluators": ["equals"]}, "not a function"),
        ({"summary_evaluators": [lambda outputs, expected: 1]}, "expected"),
        ({"max_concurency": 2}, "Did you mean `max_concurrency`"),
        ({"num_repetitions": 0}, "repeats"),
        ({"data": "my-dataset"}, "list_examples"),
        ({"data": []}, "no cases"),
    ],
)
def test_a_mistake_is_found_before_the_app_is_called(options, message):
    called = []
    with pytest.raises(InputError, match=message):
        evaluate(called.append, **{"data": DATA, **options})
    assert not called


def test_neither_the_app_nor_a_check_can_change_what_others_read():
    data = [{"items": [1, 2], "seen": {1}, "expected": [1, 2]}]

    def app(items, seen):
        items.clear(), seen.clear()
        return defaultdict(list, output=[1, 2])

    def vandal(inputs, outputs, expected, case, trace):
        inputs["items"].clear(), outputs.clear(), expected.clear(), case.expected.clear(), trace.output.clear()
        return True

    def intact(inputs, outputs, expected):
        return inputs == {"items": [1, 2], "seen": {1}} and outputs["output"] == expected == [1, 2]

    assert evaluate(app, data, [vandal, intact, checks.equals], num_repetitions=2).pass_rate == 1
    assert data == [{"items": [1, 2], "seen": {1}, "expected": [1, 2]}]


def streams(city):
    yield from city


async def streams_later(city):
    for letter in city:
        yield letter


async def later(city, end=""):
    return city + end


@pytest.mark.parametrize("app", [streams, streams_later, later, partial(later, end=""), lambda city: later(city)])
def test_generators_and_coroutines(app):
    assert outcomes(evaluate(app, DATA, [checks.equals])) == ["passed", "failed"]
    assert outcomes(asyncio.run(aevaluate(app, DATA, [checks.equals]))) == ["passed", "failed"]


@pytest.mark.parametrize(("app", "output"), [(len, 1), (dict, {"city": "부산"}), (str, "{'city': '부산'}")])
def test_a_builtin_gets_the_inputs(app, output):
    assert [row["output"] for row in evaluate(app, DATA[:1]).rows()] == [output]


def test_a_dspy_module_and_its_identity(server):
    import dspy

    class Guide(dspy.Module):
        def __init__(self):
            self.ask = dspy.Predict("city -> answer")

        def forward(self, city):
            return self.ask(city=city)

    server.script = lambda request: '{"answer": "부산"}'
    app = Guide()
    app.set_lm(dspy.LM("ollama_chat/scripted", api_base=server.url, cache=False))
    evaluators = [checks.equals, lambda outputs, expected: outputs["output"].answer == expected]
    first = evaluate(app, DATA, evaluators)
    assert outcomes(first) == outcomes(evaluate(first, evaluators=evaluators)) == ["passed", "failed"]

    assert evaluate(app, DATA[:1]).run.target == first.run.target
    assert fingerprint(Guide()) == fingerprint(Guide())
    app.ask.signature = app.ask.signature.with_instructions("Be brief.")
    assert evaluate(app, DATA[:1]).run.target != first.run.target


def test_a_run_resumes_although_the_app_and_its_check_keep_logs():
    called, graded = [], []

    def app(city):
        called.append(city)
        if len(called) == 2:
            raise KeyboardInterrupt
        return city

    def check(answer, expected):
        graded.append(answer)
        return answer == expected

    with pytest.raises(KeyboardInterrupt):
        evaluate(app, DATA, [check])
    assert outcomes(evaluate(app, DATA, [check], resume=True)) == ["passed", "failed"]
    assert (called, graded) == (["부산", "Seoul", "Seoul"], ["부산", "Seoul"])


def test_summary_evaluators_are_measured_unless_they_break():
    async def share(outputs):
        return 1 / len(outputs)

    results = evaluate(echo, DATA, [lambda answer: True], summary_evaluators=[share])
    assert ([each.score for each in results.summary_results["results"]], results.exit_code) == ([0.5], 0)
    for broken in (lambda runs: None, lambda runs: sys.exit(0)):
        assert evaluate(echo, DATA, [lambda answer: True], summary_evaluators=[broken]).exit_code == 3


def test_the_summary_is_printed_only_for_a_person(capsys, monkeypatch):
    evaluate(echo, DATA, [checks.equals])
    assert capsys.readouterr() == ("", "")

    with monkeypatch.context() as notebook:
        notebook.setitem(sys.modules, "ipykernel", sys)
        evaluate(echo, DATA, [checks.equals])
    assert "1 of 2 passed" in capsys.readouterr().out

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    evaluate(echo, DATA, [checks.equals])
    assert "1 of 2 passed" in capsys.readouterr().err
