"""Judges among the other parts of a run, and from a run to a calibration."""

import csv
import json
from pathlib import Path

import pytest
from commandline import evaltap, write
from scripted_server import Answer
from suites import recorded_run

from evaltap import Unavailable, calibrate_pairwise, run_suite, score_run

PASS, FAIL = '{"reason": "it does", "verdict": "pass"}', '{"reason": "it does not", "verdict": "fail"}'
SAID = {"a": "Watch Up.", "b": "Go outside."}


@pytest.fixture(autouse=True)
def listed_judges(server):
    """As on a real server, a model has its digest before its first call."""
    server.models = ["judge", "large"]


@pytest.fixture
def judge(server):
    """It passes an answer that names Up, unless its rubric is about going outside."""

    def judge(rubric="The answer names a film.", model="judge", key_env=None, **options):
        spec = {"name": f"openai/{model}", "url": server.url, "retries": 0, "key_env": key_env}
        return {"judge": {"rubric": rubric, "model": spec, **options}}

    server.script = lambda request: PASS if ("Up" in request.user) != ("outdoors" in request.system) else FAIL
    return judge


def statuses(results):
    return [[score["status"] for score in row["scores"].values()] for row in results.rows()]


def test_inside_other_checks_and_beside_another_judge(server, judge):
    checks = [{"not": judge()}, {"any": [{"contains": "outside"}, judge()]}, judge(), judge("It is outdoors.", "large")]
    results = recorded_run(SAID, checks)
    assert statuses(results) == [["failed", "passed", "passed", "failed"], ["passed", "passed", "failed", "passed"]]
    asked = len(server.requests)
    assert (statuses(score_run()), len(server.requests)) == (statuses(results), asked)


def test_a_case_with_its_own_judge(server, judge):
    results = recorded_run({"a": "yes", "b": {"said": "yes", "checks": [judge()]}})
    assert (statuses(results), len(server.requests)) == ([["passed"], ["passed", "failed"]], 1)


def test_each_verdict_stays_with_its_case_and_repeat(server, judge):
    answers = "def app(q):\n    return f'Watch Up, {q}.' if q % 2 else f'No, {q}.'\n"
    suite = {"target": {"python": "app.py:app"}, "cases": [{"q": n} for n in range(8)], "checks": [judge()]}
    write({"app.py": answers, "suite.yaml": suite | {"repeats": 2, "concurrency": 4}})
    for results in (run_suite("suite.yaml"), score_run()):
        assert statuses(results) == [["passed" if n % 2 else "failed"] for n in range(8) for _ in range(2)]
        assert len(server.requests) == 16


def test_a_judge_that_hangs_is_an_error_on_that_case_alone(server, judge):
    server.script = lambda request: Answer(PASS, delay=5 * ("Up" in request.user))
    results = recorded_run(SAID, [judge(), {"contains": "."}], timeout=1, concurrency=2)
    assert (statuses(results), results.exit_code) == ([["error", "passed"], ["passed", "passed"]], 3)


def test_a_refused_key_stops_the_run_is_stored_nowhere_and_resuming_keeps_the_verdicts(server, judge, monkeypatch):
    key = "not-a-real-key-0123456789"
    monkeypatch.setenv("JUDGE_KEY", key)
    server.script = lambda request: PASS if "Up" in request.user else Answer(f"Bad key {key}", status=401)
    with pytest.raises(Unavailable) as raised:
        recorded_run(SAID, [judge(key_env="JUDGE_KEY")])
    stored = b"".join(file.read_bytes() for file in Path(".evaltap").rglob("*") if file.is_file())
    assert key not in str(raised.value) and key.encode() not in stored
    server.script, server.requests = lambda _: FAIL, []
    assert (statuses(run_suite("suite.yaml", resume=True)), len(server.requests)) == ([["passed"], ["failed"]], 1)


def test_the_same_words_after_other_actions_get_a_verdict_of_their_own(server, judge):
    call = {"id": "1", "type": "function", "function": {"name": "check_competitor", "arguments": "{}"}}
    steps = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "없음"}]
    server.script = lambda request: PASS if "check_competitor" in request.user else FAIL
    for before, status in ((steps, "passed"), ([], "failed")):
        said = [{"role": "user", "content": "확인해 줘"}, *before, {"role": "assistant", "content": "완료"}]
        results = recorded_run({"a": {"said": said}}, [judge("task_completion")], settings={"replay": True})
        assert statuses(results) == [[status]]


def test_from_a_run_to_calibrated_to_lapsed(judge):
    said = {f"c{n}": f"Watch Up, {n}." if n % 2 else f"영화는 없어요, {n}." for n in range(40)}

    def state(check):
        return recorded_run(said, [check]).to_dict()["calibration"][0]["state"]

    assert state(judge()) == "never"
    assert evaltap("label", "--sample", "20", "--out", "sample.csv").code == 0
    with Path("sample.csv").open(encoding="utf-8-sig") as file:
        rows = [{"output_id": row["output_id"], "label": "XO"["Up" in row["output"]]} for row in csv.DictReader(file)]
    write({"labels.jsonl": rows})
    assert evaltap("label", "--from", "labels.jsonl", "--by", "script", "--kind", "model").code == 0
    found = evaltap("calibrate", "--json").json
    assert (found["kappa"]["value"], found["corrected_pass_rate"]["value"]) == (1, 0.5)
    assert state(judge()) == "calibrated"
    assert "calibrated" in evaltap("show").text
    assert (state(judge("The answer names a good film.")), state(judge(model="large"))) == ("lapsed", "lapsed")
    assert "lapsed" in evaltap("show").text
    assert evaltap("calibrate").code == 0
    assert state(judge(model="large")) == "calibrated"


def test_from_prefer_to_a_pairwise_calibration(server):
    server.script = lambda request: json.dumps({"winner": "A" if "<answer_A>\nnew" in request.user else "B"})
    runs = [
        recorded_run({f"c{n}": {"said": said, "group": f"g{n % 2}"} for n in range(12)} | {"same": "x"}).id
        for said in ("old", "new one")
    ]
    judge = ["--rubric", "It is helpful.", "--model", "ollama/judge", "--url", server.url]
    assert evaltap("prefer", *runs, *judge, "--out", "verdicts.jsonl").code == 0
    write({"labels.jsonl": [{"id": f"c{n}", "label": "new" if n % 2 else "base"} for n in range(12)]})
    found = evaltap("calibrate", "--pairwise", "verdicts.jsonl", "--labels", "labels.jsonl", "--json").json
    assert (found["pairs"], found["combined"]["accuracy"]["value"], found["position_bias"]["value"]) == (12, 0.5, 0.5)
    # Two groups are less evidence than twelve cases.
    apart = [json.loads(line) | {"group": None} for line in Path("verdicts.jsonl").read_text().splitlines()]
    assert (
        found["order_agreement"]["interval"][0] < calibrate_pairwise(apart, "labels.jsonl").order_agreement.interval[0]
    )
