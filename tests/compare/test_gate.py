import json
from collections import Counter
from pathlib import Path

import pytest
from commandline import evaltap, write
from scripted_server import Answer
from suites import answers, prompt_suite, recorded_run

from evaltap import InputError, checks, evaluate, get_run, run_suite, run_suites, save_baseline, score_run


def failing(*cases):
    return lambda request: "no" if request.user in cases else "yes"


@pytest.fixture
def gated(server):
    """Makes a baseline in which every case passes, then runs against it with another script."""

    def run(script, cases=30, settings=None, **keys):
        server.script = failing()
        suite = prompt_suite(server, cases, **keys)
        base = run_suite(suite)
        server.script, server.requests = script, []
        return run_suite(suite, against=base, **settings or {})

    return run


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        (None, 1),
        ({"min_pass_rate": 0.9}, 0),
        ({"min_pass_rate": 0.91}, 1),
        ({"checks": {"equals": 0.9}}, 0),
        ({"checks": {"equals": 0.95}}, 1),
        ({"tags": {"late": 1}}, 0),
        ({"min_pass_rate": 0.5, "tags": {"early": 0.9}}, 1),
        ({"allow_broken": 5}, 1),
        ({"min_pass_rate": 0.5, "max_cost": 1}, 3),
        ({"min_pass_rate": 0.5, "max_p95_seconds": 1}, 3),
    ],
)
def test_thresholds(gate, code):
    rows = {f"c{n}": {"said": "no" if n < 3 else "yes", "tags": ["early" if n < 10 else "late"]} for n in range(30)}
    assert recorded_run(rows, gate=gate).exit_code == code


def test_a_gate_on_a_score_that_no_python_check_gave_is_invalid():
    write({"code.py": "def shape(answer):\n    return {'key': 'format', 'score': 1}\n"})
    results = recorded_run(answers(3), [{"python": "code.py:shape"}], gate={"checks": {"fromat": 1}})
    assert (results.exit_code, "Did you mean `format`" in results.gate.reasons[0]) == (2, True)


def test_limits_on_cost_and_latency(server):
    server.script = failing()

    def code(**gate):
        suite = json.loads(Path(prompt_suite(server, 2, gate=gate)).read_text())
        suite["target"]["model"]["price"] = {"input": 1e6, "output": 1e6}
        write({"suite.yaml": suite})
        return run_suite("suite.yaml").exit_code

    assert [code(max_cost=1), code(max_cost=1e4), code(max_p95_seconds=1e-9), code(max_p95_seconds=1e3)] == [1, 0, 1, 0]


def test_an_unchanged_run_passes_at_no_extra_cost_and_says_what_it_cannot_rule_out(gated, server):
    results = gated(failing())
    assert (results.exit_code, len(server.requests)) == (0, 30)
    assert "11.4 points is not ruled out" in results.gate.reasons[0]


def test_one_broken_case_fails_the_gate_without_entering_the_rate_twice(gated, server):
    results = gated(failing("c7"))
    rechecked = results.comparison.rechecked
    assert (results.exit_code, rechecked.confirmed, results.comparison.verdict) == (1, ["c7"], "inconclusive")
    assert (results.summary.passed, results.summary.failed, len(list(results.rows()))) == (29, 1, 30)
    assert results.summary.calls.live == len(server.requests) == 30 + rechecked.samples > 33


def test_sampling_a_flaky_case_stops_at_its_first_pass(gated, server):
    asked = Counter()

    def script(request):
        asked[request.user] += 1
        return "no" if request.user == "c7" and asked["c7"] < 3 else "yes"

    results = gated(script)
    assert (results.exit_code, results.comparison.rechecked.cleared, asked["c7"]) == (0, ["c7"], 3)
    assert results.summary.passed == 29


@pytest.mark.parametrize(
    ("broken", "gate"), [([f"c{n}" for n in range(10)], {"allow_broken": 20}), (["c7"], {"min_pass_rate": 1})]
)
def test_no_samples_are_taken_once_the_gate_has_failed(gated, server, broken, gate):
    assert (gated(failing(*broken), gate=gate).exit_code, len(server.requests)) == (1, 30)


@pytest.mark.parametrize(("allowed", "code"), [(1, 1), (2, 0)])
def test_some_broken_cases_may_be_allowed(gated, allowed, code):
    assert gated(failing("c1", "c2"), gate={"allow_broken": allowed}).exit_code == code


def test_samples_are_fresh_under_replay_and_not_needed_offline(server):
    suite = prompt_suite(server, 10, variants={"new": {"system": "New."}})
    server.script = lambda request: "no" if (request.system, request.user) == ("New.", "c3") else "yes"
    base = run_suite(suite)
    run_suite(suite, variant="new", against=base)
    server.requests = []
    offline = run_suite(suite, variant="new", against=base, offline=True)
    assert (offline.exit_code, offline.comparison.rechecked.confirmed, server.requests) == (1, ["c3"], [])
    server.script = failing()
    replayed = run_suite(suite, variant="new", against=base, replay=True)
    assert (replayed.exit_code, replayed.summary.passed, [each.user for each in server.requests]) == (0, 9, ["c3"])


def test_what_judges_cost_on_fresh_samples_is_counted(server):
    def script(request):
        if request.body["model"] == "judge":
            verdict = "fail" if "BROKEN" in request.user else "pass"
            return Answer(json.dumps({"reason": "so", "verdict": verdict}), input_tokens=1_000_000)
        return f"BROKEN {len(server.requests)}" if (request.system, request.user) == ("New.", "c3") else "yes"

    server.script = script
    model = {"name": "openai/judge", "url": server.url, "price": {"input": 1, "output": 0}}
    judge = {"judge": {"rubric": "It is right.", "model": model}}
    suite = prompt_suite(server, 10, checks=[judge], variants={"new": {"system": "New."}})
    base = run_suite(suite)
    server.requests = []
    results = run_suite(suite, variant="new", against=base)
    paid = sum(request.body["model"] == "judge" for request in server.requests)
    assert results.comparison.rechecked.samples > 0
    assert (results.summary.judge_calls.live, results.summary.judge_cost) == (paid, pytest.approx(paid))


def test_evaluate_takes_a_baseline_too():
    data = [{"id": f"c{n}", "q": n, "expected": "yes"} for n in range(20)]
    base = evaluate(lambda q: "yes", data, [checks.equals])
    results = evaluate(lambda q: "no" if q == 3 else "yes", data, [checks.equals], against=base)
    assert (results.exit_code, results.comparison.rechecked.confirmed) == (1, ["c3"])


def test_a_break_in_recorded_outputs_is_confirmed_as_it_stands():
    base = recorded_run(answers(30, {0}))
    assert recorded_run(answers(30, {0}), settings={"against": base}).exit_code == 0
    worse = recorded_run(answers(30, {1}), settings={"against": base})
    assert (worse.exit_code, score_run(worse, against=base).exit_code) == (1, 1)


def test_a_drop_in_one_tag_fails_although_the_whole_is_level():
    def run(bad, **settings):
        rows = {f"c{n}": {"said": "no" if n // 12 == bad else "yes", "tags": [f"t{n // 12}"]} for n in range(24)}
        return recorded_run(rows, gate={"allow_broken": 99}, settings=settings)

    results = run(0, against=run(1))
    assert (results.comparison.difference, results.gate.reasons) == (0, ["The tag `t0` fell significantly."])


def test_a_missing_case_or_nothing_shared_cannot_pass():
    against = {"against": recorded_run(answers(10))}
    missing = recorded_run(answers(9), settings=against)
    assert (missing.exit_code, "c9" in missing.gate.reasons[0]) == (3, True)
    assert recorded_run(answers(10), [{"contains": "y"}], settings=against).exit_code == 3
    assert recorded_run(answers(11), settings=against).exit_code == 0


def test_a_baseline_with_a_broken_check_is_refused_before_any_call(server):
    write({"code.py": "def broken(answer):\n    raise ValueError\n"})
    base = recorded_run(answers(3), [{"python": "code.py:broken"}])
    with pytest.raises(InputError, match="A check broke"):
        run_suite(prompt_suite(server, 3), against=base)
    assert server.requests == []


def test_a_baseline_file_needs_no_store_and_holds_no_output_or_path():
    recorded_run({**answers(30), "odd": "a private reply"})
    assert evaltap("baseline", "--out", "ci/baseline.json").code == 0
    text = Path("ci/baseline.json").read_text()
    assert "private" not in text and str(Path.cwd()) not in text and len(text) < 4000
    recorded_run({**answers(30, {4}), "odd": "yes"})
    done = evaltap("run", "suite.yaml", "--against", "ci/baseline.json", "--json", env={"EVALTAP_HOME": "other"})
    assert (done.code, done.json["comparison"]["broke"], done.json["comparison"]["fixed"]) == (1, ["c4"], ["odd"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: "".join(line for line in text.splitlines(True) if '"c1"' not in line), "lost some"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer"),
        (lambda text: "[]", "not a baseline"),
    ],
)
def test_a_damaged_baseline_file_is_refused(damage, message):
    save_baseline(recorded_run(answers(3)), out="base.json")
    Path("base.json").write_text(damage(Path("base.json").read_text()))
    with pytest.raises(InputError, match=message):
        run_suite("suite.yaml", against="base.json")


@pytest.mark.parametrize("reference", ["main", "base.json", "latest"])
def test_a_gain_in_one_suite_does_not_hide_a_loss_in_another(reference):
    bases = recorded_run(answers(20, range(15)), name="a"), recorded_run(answers(20), name="b")
    save_baseline(*bases, name="main", out="base.json")
    for name, rows in (("a", answers(20)), ("b", answers(20, {3}))):
        write({f"{name}.jsonl": [{"id": id, "q": id, "expected": "yes", "said": said} for id, said in rows.items()]})
    done = evaltap("run", "a.yaml", "b.yaml", "--against", reference, "--json")
    assert (done.code, done.json["gate"]["verdict"]) == (1, "failed")
    assert [(each["comparison"]["base"], each["gate"]["verdict"]) for each in done.json["suites"]] == [
        (bases[0].id, "passed"),
        (bases[1].id, "failed"),
    ]


def test_a_baseline_is_found_by_name_and_must_cover_every_suite():
    first = recorded_run(answers(3), name="a")
    save_baseline(name="main")
    recorded_run(answers(3), name="b")
    assert get_run("main").id == first.id
    with pytest.raises(InputError, match="no run of `b`"):
        run_suites(["a.yaml", "b.yaml"], against="main")


class TestStoppingEarly:
    def test_fails_fast_on_a_large_drop_and_can_be_resumed(self, gated, server):
        results = gated(lambda request: "no" if int(request.user[1:]) % 2 else "yes", 200, {"stop_early": True})
        assert (results.exit_code, results.run.status) == (1, "partial")
        assert len(server.requests) < 60
        assert (run_suite("suite.yaml", resume=True).summary.passed, len(server.requests)) == (100, 200)

    def test_a_partial_run_never_passes(self, gated, server):
        results = gated(failing(), 200, {"stop_early": True}, gate={"min_pass_rate": 0})
        assert (results.exit_code, results.run.status, len(server.requests) < 200) == (3, "partial", True)
        assert "not significantly worse" in results.gate.reasons[0]
        with pytest.raises(InputError, match="partial"):
            save_baseline(results, name="main")

    def test_needs_a_baseline(self, server):
        with pytest.raises(InputError, match="--against"):
            run_suite(prompt_suite(server, 3), stop_early=True)
