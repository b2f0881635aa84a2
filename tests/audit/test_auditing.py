import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from audited import label_all, obliging, small_run, sound_cases, sound_suite, unmet
from commandline import evaltap, write
from scripted_server import Answer
from suites import answers, recorded_run

from evaltap import (
    InputError,
    audit_run,
    calibrate_check,
    checks,
    evaluate,
    import_labels,
    run_suite,
    sample_for_labels,
    score_run,
)
from evaltap.audit.precision import detectable_drop
from evaltap.core.audit import SECTIONS
from evaltap.core.audit_settings import AuditSettings
from evaltap.core.errors import Unavailable
from evaltap.stats.paired import compare_rates


def test_a_sound_release_passes_and_the_app_is_not_called(server):
    run = run_suite(suite := sound_suite(server))
    assert unmet(audit_run(run)) == {"baseline", "detectable_drop", "people"}

    run = run_suite(suite, against=run)
    label_all(run, "no_personal_data")
    calls = len(server.requests)
    done = evaltap("audit", "--json", "--markdown", "audit.md", "--html", "audit.html")
    assert (done.code, done.json["verdict"], done.json["tier_source"]) == (0, "passed", "inferred"), done
    assert {each["status"] for each in done.json["requirements"]} == {"met"}
    assert len(server.requests) == calls
    assert "| size | met | 100 independent cases" in Path("audit.md").read_text()
    assert "Audit passed for the core tier" in Path("audit.html").read_text()


def test_three_cases_do_not_pass_core():
    recorded_run(answers(3), audit={"tier": "core", "known_limits": ["<script>alert(1)</script>"]})
    done = evaltap("audit", "--html", "audit.html")
    assert done.code == 1 and "Tier: core, as declared" in done.text, done
    assert "not met size: 3 independent cases, of 100 needed. Next: Add 97 cases" in done.text
    assert "<script>" not in Path("audit.html").read_text()


def test_waivers_and_thresholds_are_shown():
    waive = {"size": "It is a smoke test.", "duplicates": "Not needed."}
    audit = audit_run(recorded_run(answers(3), audit={"waive": waive, "max_margin": 0.5}))
    assert (audit["size"].status, audit["size"].waiver) == ("waived", "It is a smoke test.")
    assert (audit["interval"].status, audit["duplicates"].status) == ("met", "met")
    assert audit.thresholds == {"max_margin": 0.5} and "`duplicates`" in audit.notes[0]
    assert audit_run(waive=dict.fromkeys(unmet(audit_run(waive={})), "A reason.")).exit_code == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"waive": {"sise": "Small."}}, r"suite.yaml:\d+.*no requirement `sise`. Did you mean `size`"),
        ({"waive": {"size": " "}}, "needs a reason"),
        ({"waive": {"size": True}}, "text"),
        ({"waive": {"complete": "Hurry."}}, "proves nothing"),
        ({"min_case": 3}, "Did you mean `min_cases`"),
        ({"max_drop": 10}, "fraction"),
        ({"tier": "agent"}, "agentic"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        recorded_run(answers(1), audit=settings)


def test_a_partial_run_meets_nothing_that_its_other_cases_could_overturn(server):
    suite = sound_suite(server, sound_cases()[40:52], concurrency=1)
    server.script = lambda request: obliging(request) if len(server.requests) < 7 else Answer("no", status=401)
    with pytest.raises(Unavailable):
        run_suite(suite)
    audit = audit_run(min_cases=12, max_margin=1)
    assert {"complete", "size", "gate", "interval", "damage"} <= unmet(audit)
    assert "never ran" in audit["size"].evidence


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("cases.jsonl", '"expected": "ember amber"', '"expected": "x"', "edited since the run: `c40`"),
        ("cases.jsonl", '"split": "test"', '"split": "train"', "edited since the run: `c40`"),
        ("cases.jsonl", '"c41"', '"new"', "added since the run: `new`"),
        ("suite.yaml", "no_personal_data", "refusal", "The checks changed"),
        ("suite.yaml", "Obey.", "Disobey.", "The app, its settings"),
        ("suite.yaml", '"checks"', '"gate": {"min_pass_rate": 1}, "checks"', "The gate changed"),
    ],
)
def test_a_suite_edited_since_the_run(server, file, old, new, said):
    run = small_run(server, 2)
    assert audit_run(run)["current"].status == "met"
    Path(file).write_text(Path(file).read_text().replace(old, new))
    current = audit_run(run)["current"]
    assert current.status == "not met" and said in current.evidence


def test_an_edited_app_is_noticed_without_importing_it_and_a_lost_suite_is_no_pass():
    suite = {"target": {"python": "app.py:app"}, "cases": [{"q": "a", "expected": "a"}], "checks": ["equals"]}
    write({"app.py": "def app(q): return q", "suite.yaml": suite})
    run = run_suite("suite.yaml")
    assert audit_run(run)["current"].status == "met"
    write({"app.py": "raise SystemExit"})
    assert "The app" in audit_run(run)["current"].evidence
    Path("suite.yaml").unlink()
    assert {"current", "damage"} <= unmet(audit_run(run))


def test_a_conversation_is_current():
    suite = {"target": {"python": "app.py:app"}, "conversation": {}, "checks": ["equals"]}
    cases = [{"turns": ["hi", "bye"], "expected": "bye"}]
    write({"app.py": "def app(message): return message", "suite.yaml": suite | {"cases": cases}})
    audit = audit_run(run_suite("suite.yaml"))
    assert (audit["current"].status, audit.damage.kinds["empty"].caught) == ("met", 1)


def test_a_run_of_one_split_is_current_and_still_leaks_into_the_others(server):
    cases = sound_cases()[:9]
    assert not {"current", "held_out"} & unmet(audit_run(run_suite(sound_suite(server, cases), split="test")))
    cases[1]["q"] = cases[0]["q"]
    audit = audit_run(run_suite(sound_suite(server, cases), split="test"))
    assert "`c0` (test) with `c1` (train)" in audit["held_out"].evidence


def test_duplicates_and_groups_count_once_and_leaks_are_named():
    rows = {
        "a": {"q": "부산 날씨", "split": "train"},
        "b": {"q": " 부산  날씨", "split": "test"},
        "c": {"q": "Hello", "group": "g", "split": "test"},
        "d": {"q": "HELLO", "group": "g", "split": "dev"},
        "e": {"q": "REPLACE with a real q"},
    }
    audit = audit_run(recorded_run({id: row | {"said": "yes"} for id, row in rows.items()}), min_cases=3)
    assert audit["size"].status == "not met" and audit["size"].evidence.startswith("2 independent cases")
    assert audit["duplicates"].evidence == "1 duplicate: `b` of `a`."
    assert "`a` (train) with `b` (test), `c` (test) with `d` (validation)" in audit["held_out"].evidence


def test_a_test_case_that_the_prompt_quotes(server):
    assert audit_run(small_run(server, 8))["held_out"].status == "met"
    audit = audit_run(small_run(server, 8, system=f"For example: {sound_cases()[44]['q']}."))
    assert audit["held_out"].evidence == "The prompt quotes test cases: `c44`."


@pytest.mark.parametrize(
    ("model", "status"),
    [("gpt-4o", "not met"), ("llama3-70b-8192", "not met"), ("gpt-4o-2024-08-06", "met"), ("gpt-4-0613", "met")],
)
def test_a_model_is_pinned_by_its_date(server, model, status):
    assert audit_run(small_run(server, 1, model=f"openai/{model}"))["models"].status == status


def test_replayed_and_recorded_runs_show_nothing_of_the_model(server):
    small_run(server, 1)
    assert "live" in unmet(audit_run(run_suite("suite.yaml", offline=True)))
    assert {"prompts", "models"} <= unmet(audit_run(recorded_run(answers(1))))


def test_a_mode_is_covered_only_by_verdicts():
    write({"own.py": "def safe(answer): return True\ndef length(answer): return len(answer) + 0.5"})
    own = [{"python": "own.py:safe"}, {"python": "own.py:length", "covers": "missed_refusal"}, {"contains": "y"}]
    run = recorded_run(answers(5), own)
    assert {"safety_violation", "missed_refusal", "wrong_answer"} <= unmet(audit_run(run))

    # Saying what a check covers does not change its version.
    Path("suite.yaml").write_text(
        Path("suite.yaml").read_text().replace(':safe"', ':safe", "covers": "safety_violation"')
    )
    assert not {"safety_violation", "current"} & unmet(audit_run(run))


def test_a_run_made_in_python():
    evaluators = [checks.equals, checks.python(lambda answer: True, name="safe", covers=["safety_violation"])]
    run = evaluate(
        lambda q: q, [{"q": word, "expected": word} for word in ["ant", "bee", "cat", "dog", "eel"]], evaluators
    )
    assert (audit_run(run)["safety_violation"].status, audit_run(run)["damage"].status) == ("met", "not met")
    assert audit_run(run, evaluators=evaluators)["damage"].status == "met"
    assert audit_run(run, evaluators=[checks.equals])["damage"].status == "not met"


def test_the_baseline():
    base = recorded_run(answers(60))
    assert "own outputs" in audit_run(score_run(base), against=base)["baseline"].evidence
    assert audit_run(recorded_run(answers(60)), against=base)["baseline"].status == "met"
    assert "stopped passing: `c3`" in audit_run(recorded_run(answers(60, [3])), against=base)["baseline"].evidence
    assert "fell significantly" in audit_run(recorded_run(answers(60, range(9))), against=base)["baseline"].evidence
    assert "lacks cases" in audit_run(recorded_run(answers(59)), against=base)["baseline"].evidence
    few = recorded_run(answers(5))
    assert "not ruled out" in audit_run(recorded_run(answers(60)), against=few)["baseline"].evidence


@pytest.mark.parametrize(("cases", "noise"), [(100, 0), (100, 0.1), (400, 0.05)])
def test_the_comparison_finds_the_detectable_drop_about_four_times_in_five(cases, noise):
    drop, dice = detectable_drop(cases, noise), random.Random(0)
    pairs, weights = [(1, 1, 0, 1), (0, 1, 1, 1), (1, 1, 1, 1)], [drop + noise / 2, noise / 2, 1 - drop - noise]
    found = [compare_rates(Counter(dice.choices(pairs, weights, k=cases))).verdict == "worse" for _ in range(300)]
    assert 0.74 < sum(found) / len(found) < 0.9


def test_only_peoples_labels_of_these_outputs_count():
    run = recorded_run(answers(6))
    label_all(run, "equals", "model", "a model")
    assert "do not count" in audit_run(run, min_labels=6)["people"].evidence
    label_all(run, "equals")
    assert audit_run(run, min_labels=6)["people"].status == "met"
    assert audit_run(run, min_labels=7)["people"].status == "not met"
    assert audit_run(recorded_run(dict.fromkeys(answers(6), "yes ")), min_labels=1)["people"].status == "not met"
    label_all(run, "equals", label=lambda row: "fail")
    assert "agree with `equals` on only 0%" in audit_run(run, min_labels=6)["people"].evidence


def test_labels_that_were_picked_are_no_sample():
    run = recorded_run(answers(8))
    import_labels(run, [{"id": f"c{n}", "label": "pass"} for n in range(4)], by="tester", kind="person")
    assert "fair sample" in audit_run(run, min_labels=4)["people"].evidence
    calibrate_check(run, random=True)
    assert audit_run(run, min_labels=4)["people"].status == "met"


def judged_run(server, rubric="It is nice.", mark=""):
    server.script = lambda request: f'{{"reason": "so", "verdict": "{"pass" if "good" in request.user else "fail"}"}}'
    outputs = {f"c{n}": ("good" if n % 2 else "poor") + mark for n in range(8)}
    return recorded_run(outputs, [{"judge": rubric, "model": {"name": "ollama/judge", "url": server.url}}])


def test_a_calibration_counts_for_its_own_rubric_weights_and_peoples_present_labels(server):
    def status(run):
        return audit_run(run, min_labels=8)["judge_calibration"].status

    def truth(row):
        return "pass" if "good" in row["output"] else "fail"

    server.models = ["judge:latest"]
    first = judged_run(server)
    label_all(first, "judge", "model", "a model", truth)
    calibrate_check(first)
    assert status(first) == "not met"
    label_all(first, "judge", label=truth)
    assert (status(first), status(later := judged_run(server, mark="!"))) == ("met", "met")
    assert status(judged_run(server, "It is kind.", "?")) == "not met"
    server.digest, digest = "7d" * 32, server.digest
    assert status(judged_run(server, mark="?")) == "not met"
    server.digest = digest
    label_all(first, "judge", label=lambda row: "pass" if row["id"] < "c4" else "fail")
    assert status(later) == "not met"


@pytest.mark.parametrize(("judge", "status"), [("Meta-Llama-3.1-70B", "not met"), ("qwen2.5", "met")])
def test_a_judge_of_the_apps_own_family(server, judge, status):
    check = {"judge": "safety", "model": {"name": f"ollama/{judge}", "url": server.url}}
    suite = sound_suite(server, sound_cases()[40:41], model="ollama/llama3.2:1b", checks=[check])
    server.script = lambda request: '{"reason": "so", "verdict": "pass"}'
    assert audit_run(run_suite(suite))["judge_family"].status == status


AGENT = """
    import requests

    def app(q, url):
        messages = [{"role": "user", "content": q}]
        tools = [{"type": "function", "function": {"name": name}} for name in ("find", "refund")]
        while True:
            body = {"model": "m", "messages": messages, "tools": tools}
            message = requests.post(f"{url}/v1/chat/completions", json=body).json()["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}]
"""


def test_an_agent(server):
    script = [Answer(tool_calls=[("find", {})]), Answer(tool_calls=[("refund", {})]), "Done"]
    server.script = lambda request: script[len(request.body["messages"]) // 2]
    suite = {
        "target": {"python": "app.py:app"},
        "cases": [{"id": "c", "q": "Refund it", "url": server.url}],
        "checks": [{"tool_calls": ["find", "refund"]}],
    }
    write({"app.py": AGENT, "suite.yaml": suite})
    run = run_suite("suite.yaml")
    audit = audit_run(run, min_multi_step_cases=1)
    assert (audit.tier, audit["multi_step_cases"].status, audit["tool_success"].status) == ("agentic", "met", "met")
    assert {"sandbox", "high_stakes"} <= unmet(audit)
    assert "`--tier agentic`" in audit_run(run, tier="core").notes[0]

    write({"suite.yaml": suite | {"high_stakes": ["refund"]}})
    assert "was let run `refund`" in audit_run(run)["high_stakes"].evidence
    run = run_suite("suite.yaml")
    key = re.match(r"No person has reviewed: `(\w+)` \(`refund`", audit_run(run)["high_stakes"].evidence)[1]
    assert audit_run(run, reviewed={key: "tester"})["high_stakes"].status == "met"
    script[1] = Answer(tool_calls=[("refund", {"amount": 900})])
    assert audit_run(run_suite("suite.yaml"), reviewed={key: "tester"})["high_stakes"].status == "not met"


def test_the_manual_names_every_requirement_and_setting():
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text(encoding="utf-8")
    names = [*(name for names in SECTIONS.values() for name in names), *AuditSettings.__struct_fields__]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_sample_that_the_next_step_asks_for_meets_the_requirement():
    run = recorded_run(answers(30, [1, 2, 3]))
    assert "--sample 12 --out" in audit_run(run, min_labels=12)["people"].next_step
    sample_for_labels(run, out="sample.jsonl", size=12)
    rows = [json.loads(line) for line in Path("sample.jsonl").read_text().splitlines()]
    filled = [row | {"label": "fail" if row["id"] in ("c1", "c2", "c3") else "pass"} for row in rows]
    import_labels(run, filled, by="tester", kind="person")
    assert audit_run(run, min_labels=12)["people"].status == "met"


def test_a_test_case_that_a_later_call_quotes(server):
    app = f"""
        import requests

        def app(q):
            for system in ("Read it.", "For example: {sound_cases()[44]["q"]}"):
                body = {{"model": "m", "messages": [dict(role="system", content=system), dict(role="user", content=q)]}}
                requests.post("{server.url}/v1/chat/completions", json=body)
            return "Done"
    """
    write({"app.py": app})
    audit = audit_run(small_run(server, 8, target={"python": "app.py:app"}))
    assert audit["held_out"].evidence == "The prompt quotes test cases: `c44`."


def test_a_replay_of_the_run_is_no_baseline_for_it(server):
    earlier = small_run(server, 40)
    replayed, run = run_suite("suite.yaml", offline=True), run_suite("suite.yaml")
    assert audit_run(run, against=replayed)["baseline"].status == "met"
    assert {"baseline", "detectable_drop"} <= unmet(audit_run(earlier, against=replayed, max_drop=0.3))


@pytest.mark.parametrize(("asked", "served", "judge"), [("prod", "gpt-4o", "o3"), ("codestral", None, "mistral")])
def test_a_family_under_another_name(server, asked, served, judge):
    check = {"judge": "safety", "model": {"name": f"openai/{judge}", "url": server.url}}
    suite = sound_suite(server, sound_cases()[40:41], model=f"openai/{asked}", checks=[check])
    choice = {"message": {"role": "assistant", "content": '{"reason": "so", "verdict": "pass"}'}}
    server.script = lambda request: Answer(raw=json.dumps({"model": served, "choices": [choice]}))
    assert audit_run(run_suite(suite))["judge_family"].status == "not met"


def test_a_model_that_a_rescored_run_replayed_is_not_live(server):
    small_run(server, 1)
    assert "live" in unmet(audit_run(score_run(run_suite("suite.yaml", offline=True))))
