import json
import random

import pytest
from commandline import evaltap, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from suites import answers, prompt_suite, recorded_run

from evaltap import compare_runs, evaluate, run_suite, score_run


def test_names_what_broke_and_what_was_fixed():
    base, new = recorded_run(answers(30, {0})), recorded_run(answers(30, range(1, 10)))
    done = evaltap("compare", base.id, new.id, "--json")
    assert (done.code, done.json["verdict"], done.json["fixed"]) == (1, "worse", ["c0"])
    assert done.json["broke"] == [f"c{number}" for number in range(1, 10)]
    assert done.json["difference"] == pytest.approx(-8 / 30)
    assert done.json["p_value"] == pytest.approx(binomtest(1, 10).pvalue)
    assert done.json["interval"][0] < -8 / 30 < done.json["interval"][1] <= 0
    assert evaltap("compare", new.id, base.id).code == 0


def test_equal_runs_are_the_same_only_on_enough_cases():
    few = compare_runs(recorded_run(answers(10)), recorded_run(answers(10)))
    many = compare_runs(recorded_run(answers(10 + few.more_cases)), recorded_run(answers(10 + few.more_cases)))
    assert (few.verdict, many.verdict) == ("inconclusive", "same")


def test_a_group_counts_as_one_sample():
    def grouped(said):
        return recorded_run({f"c{n}": {"said": said, "group": f"g{n % 3}"} for n in range(30)})

    comparison = compare_runs(grouped("yes"), grouped("no"))
    assert (comparison.verdict, comparison.p_value, len(comparison.broke)) == ("inconclusive", pytest.approx(0.25), 30)


def test_repeats_are_not_independent_and_a_partial_drop_is_no_break():
    calls = []

    def app(q, wobbly=False):
        calls.append(q)
        return "no" if wobbly and (q == 0 or calls.count(q) % 2) else "yes"

    def is_yes(answer):
        return answer == "yes"

    data = [{"id": f"c{q}", "q": q} for q in range(3)]
    base = evaluate(app, data, [is_yes], num_repetitions=10)
    comparison = compare_runs(base, evaluate(lambda q: app(q, True), data, [is_yes], num_repetitions=10))
    assert (comparison.broke, comparison.less_reliable, comparison.p_value) == (
        ["c0"],
        ["c1", "c2"],
        pytest.approx(0.25),
    )


def test_cases_are_paired_by_content_and_the_rest_is_named():
    base = recorded_run({"kept": "yes", "edited": "yes", "gone": "yes", "old-id": {"q": "moved", "said": "yes"}})
    rows = {"new-id": {"q": "moved", "said": "no"}, "edited": {"expected": "no", "said": "yes"}, "added": "no"}
    comparison = compare_runs(base, recorded_run({**rows, "kept": "yes"}))
    unshared = comparison.unshared
    assert (comparison.cases, comparison.broke) == (2, ["new-id"])
    assert (unshared.missing_cases, unshared.added_cases, unshared.changed_cases) == (["gone"], ["added"], ["edited"])


def test_an_edited_check_is_named_and_not_blamed_on_the_app():
    base = recorded_run(answers(10), ["equals", {"contains": "y"}, {"regex": "e"}])
    comparison = compare_runs(base, recorded_run(answers(10), ["equals", {"contains": "z"}, {"ends_with": "x"}]))
    unshared = comparison.unshared
    assert (comparison.broke, comparison.after, list(comparison.checks)) == ([], 1, ["equals"])
    assert (unshared.changed_checks, unshared.removed_checks, unshared.added_checks) == (
        ["contains"],
        ["regex"],
        ["ends_with"],
    )


def test_a_check_is_followed_when_its_number_changes():
    base = recorded_run(answers(8), [{"contains": "e"}, {"contains": "y"}])
    comparison = compare_runs(base, recorded_run(answers(8, range(8)), [{"contains": "y"}]))
    assert (comparison.checks["contains"].before, comparison.checks["contains"].after) == (1, 0)


def test_nothing_shared_gives_no_verdict_until_the_base_is_scored_again():
    base = recorded_run(answers(10), ["equals"])
    new = recorded_run(answers(10, {1}), [{"contains": "y"}])
    done = evaltap("compare", base.id, new.id)
    assert (done.code, f"evaltap score {base.id}" in done.text) == (3, True)
    assert compare_runs(score_run(base), new).broke == ["c1"]


def test_checks_that_only_measure_do_not_make_runs_the_same():
    def length(answer):
        return len(answer) + 2

    data = [{"q": number} for number in range(100)]
    comparison = compare_runs(evaluate(lambda q: "a", data, [length]), evaluate(lambda q: "abc", data, [length]))
    assert (comparison.verdict, comparison.exit_code) == ("inconclusive", 3)


def test_an_edited_evidence_function_changes_the_checks_that_may_read_it():
    def run(fact):
        write({"code.py": f"def collect(answer):\n    return {fact}\ndef holds(evidence):\n    return evidence\n"})
        return recorded_run(answers(8), ["equals", {"python": "code.py:holds"}], evidence="code.py:collect")

    comparison = compare_runs(run(True), run(False))
    assert (comparison.broke, comparison.unshared.changed_checks) == ([], ["holds"])


def test_a_crash_is_a_break_but_a_broken_check_is_not():
    def fragile(answer):
        return 1 / len(answer) > 0

    def app(q):
        return {"crash": lambda: 1 / 0, "empty": lambda: "", "fine": lambda: "yes"}[q]()

    data = [{"id": q, "q": q} for q in ("crash", "empty", "fine")]
    comparison = compare_runs(evaluate(lambda q: "yes", data, [fragile]), evaluate(app, data, [fragile]))
    assert (comparison.broke, comparison.unshared.unjudged_cases, comparison.exit_code) == (["crash"], ["empty"], 3)
    assert comparison.checks["fragile"].after == 0.5


def test_checks_and_tags_are_corrected_for_their_number():
    def run(failing):
        return recorded_run(
            {id: {"said": said, "tags": [f"t{n // 6}"]} for n, (id, said) in enumerate(answers(60, failing).items())}
        )

    comparison = compare_runs(run(()), run(range(6)))
    assert (comparison.verdict, comparison.p_value) == ("worse", pytest.approx(2 / 64))
    assert (comparison.tags["t0"].verdict, comparison.tags["t0"].after) == ("inconclusive", 0)
    assert comparison.tags["t0"].p_value == pytest.approx(11 * 2 / 64)


def test_numeric_scores_are_compared():
    def length(answer):
        return [{"key": "length", "score": len(answer)}, {"key": "filled", "score": bool(answer)}]

    data = [{"q": number} for number in range(2, 22)]
    comparison = compare_runs(evaluate(lambda q: "a" * q, data, [length]), evaluate(lambda q: "aa" * q, data, [length]))
    measure = comparison.measures["length"]
    assert (measure.before, measure.after, set(comparison.measures)) == (11.5, 23, {"length", "seconds"})
    assert measure.interval[0] < 11.5 < measure.interval[1] and measure.p_value < 0.001


def test_says_what_was_tested_differently(server):
    variant = {"system": "Be kind.", "model": "large", "params": {"temperature": 0.5}}
    suite = prompt_suite(server, 3, variants={"kind": variant})
    comparison = compare_runs(run_suite(suite), run_suite(suite, variant="kind"))
    assert comparison.changes == ["variant: none → kind", "model: small → large", "temperature: none → 0.5"]
    assert "-Be brief.\n+Be kind." in comparison.prompt_diff
    assert "tokens" in comparison.measures


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=25), st.integers())
def test_order_does_not_matter_and_swapping_the_runs_mirrors_the_result(outcomes, seed):
    def run(side):
        rows = [(f"c{n}", "yes" if pair[side] else "no") for n, pair in enumerate(outcomes)]
        random.Random(seed + side).shuffle(rows)
        return recorded_run(dict(rows))

    base, new = run(0), run(1)
    forward, backward = compare_runs(base, new), compare_runs(new, base)
    broke = {f"c{n}" for n, pair in enumerate(outcomes) if pair == (True, False)}
    assert set(forward.broke) == set(backward.fixed) == broke
    assert forward.difference == pytest.approx(new.pass_rate - base.pass_rate) == pytest.approx(-backward.difference)
    assert forward.p_value == pytest.approx(backward.p_value)


class TestPublishedOutputs:
    """The recorded outputs of Commey, arXiv 2601.22025."""

    @pytest.fixture
    def run(self, reference_data):
        def rows(file):
            return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]

        cases = {case["id"]: case for file in (reference_data / "mves" / "suites").iterdir() for case in rows(file)}
        outputs = [row for row in rows(reference_data / "mves" / "outputs.jsonl") if row["run"] == 1]

        def run(model, suite, condition, checks, column="output"):
            chosen = [
                r
                for r in outputs
                if r["model"].startswith(model) and (r["suite"], r["condition"]) == (suite, condition)
            ]
            return recorded_run(
                {r["case_id"]: {"case": cases[r["case_id"]], "said": r[column]} for r in chosen}, checks
            )

        return run

    def test_strict_json_gains(self, run):
        checks = [{"json": {"required": "{{ case.checks.required_keys }}"}}]
        base, new = (run("llama", "extraction", condition, checks) for condition in "AD")
        comparison = compare_runs(base, new)
        assert (base.summary.passed, new.summary.passed, comparison.cases, comparison.verdict) == (0, 18, 20, "better")
        assert comparison.p_value == pytest.approx(7.6e-6, rel=0.01)

    def test_cited_answers_lose(self, run):
        checks = [{"regex": r"\[\d+\]"}, {"contains": "{{ case.gold_contains }}", "ignore_case": True}]
        base, new = (run("qwen", "rag", condition, checks) for condition in "AC")
        comparison = compare_runs(base, new)
        assert (base.summary.passed, new.summary.passed, len(comparison.broke), comparison.verdict) == (
            12,
            4,
            8,
            "worse",
        )
        assert comparison.p_value == pytest.approx(0.0078, rel=0.01)

    def test_the_published_verdicts_show_no_significant_difference(self, run):
        comparisons = []
        for model in ("llama", "qwen"):
            for suite in ("extraction", "rag", "instruction"):
                base, *others = (run(model, suite, each, [{"equals": {"value": True}}], "all_pass") for each in "ABCD")
                comparisons += [compare_runs(base, other) for other in others]
        assert (len(comparisons), min(each.p_value for each in comparisons)) == (18, pytest.approx(0.5))
        assert {each.verdict for each in comparisons} == {"inconclusive"}
        assert sum(len(each.broke) for each in comparisons) > 0
