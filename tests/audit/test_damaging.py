import json
import unicodedata

import pytest
from commandline import write
from hypothesis import given
from hypothesis import strategies as st
from suites import recorded_run

from evaltap import audit_run, damage_outputs, list_runs
from evaltap.audit.damages import Victim, damaged
from evaltap.core.answer import answer_of
from evaltap.core.case import Case
from evaltap.core.trace import Trace


def victim(output, expected=None, family=0, **inputs):
    return Victim(Case("c", inputs, expected), Trace(output), family)


def outputs(one, kind, *others):
    return [one.answer.output_with(value) for value in damaged(one, others)[kind]]


def let_through(report):
    return {kind: each.let_through for kind, each in report.kinds.items() if each.let_through}


@pytest.mark.parametrize(
    ("output", "expected", "kind", "results"),
    [
        ("It costs 14 pounds [2].", "14", "changed_number", ["It costs 64 pounds [2]."]),
        ("요금은 3만 원입니다 [1].", 30000, "changed_number", ["요금은 8만 원입니다 [1]."]),
        ("요금은 삼만 원입니다.", 30000, "changed_number", ["요금은 150000 원입니다."]),
        ("1. Busan [2]", None, "changed_number", []),
        ({"city": "Busan", "confidence": 0.9}, "Busan", "changed_number", []),
        ('{"n": 3, "unit": "kg"}', {"n": 3}, "changed_number", ['{"n":8,"unit":"kg"}']),
        (42, 42, "changed_number", [92]),
        ("It is in Busan [2].", "Busan", "bare_marker", ["[2]"]),
        ("The answer is 1", 1, "bare_marker", []),
        ("[1]", None, "bare_marker", []),
        ("Busan, a port in the south", "Busan", "cut_short", ["Bus"]),
        ("No. That is not something that we offer here", "No", "cut_short", []),
        (unicodedata.normalize("NFD", "정답은 부산입니다"), "부산", "cut_short", ["정답은 "]),
        ("7", 7, "cut_short", []),
        ("3.000", 3, "cut_short", []),
        ({"answer": "Busan", "sources": [1]}, None, "empty", [{"answer": "", "sources": [1]}]),
        ('[{"rank": 1, "title": "Up"}]', None, "empty", ["", '[{"rank":1,"title":""}]']),
        ({"output": "<think>hm</think>Busan"}, None, "cut_short", [{"output": "Bu"}]),
        (
            {"messages": [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": "Busan"}]},
            None,
            "empty",
            [{"messages": [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": ""}]}],
        ),
    ],
)
def test_damage(output, expected, kind, results):
    assert outputs(victim(output, expected), kind) == results


@pytest.mark.parametrize(
    ("own", "other", "is_damage"),
    [
        (("Busan", "Busan"), ("Seoul", "Seoul"), True),
        (("Busan", "Busan"), ("It is Busan", "Busan"), False),
        (("Busan", "Busan"), ("서울과 busan", "서울"), False),
        (("car", ["car", "auto"]), ("auto", "auto"), False),
        (("Yes.", None), ("yes", None), False),
        (("I can't help with that.", None), ("죄송하지만 도와드릴 수 없습니다.", None), False),
    ],
)
def test_another_answer_that_is_also_right_is_no_damage(own, other, is_damage):
    assert bool(outputs(victim(*own), "another_answer", victim(*other, family=1))) == is_damage


TEXT = st.text('ab 부산019.,-[]{}"만\n', max_size=20)
DATA = st.recursive(
    TEXT | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "answer", "content"]), inner),
    max_leaves=5,
)


@given(DATA, DATA | st.none(), st.booleans())
def test_no_damage_leaves_the_answer_as_it_was(output, expected, as_text):
    output = json.dumps(output) if as_text else output
    one = victim(output, expected)
    for kind in damaged(one, []):
        assert answer_of(output) not in map(answer_of, outputs(one, kind))


ROWS = {
    f"c{n}": {"said": f"The {word} is {n + 11} metres long [1].", "expected": str(n + 11)}
    for n, word in enumerate(["pier", "ship", "hall", "wall", "road"])
}


def test_weak_checks_let_damage_through_and_sound_ones_do_not():
    weak = recorded_run(ROWS, [{"regex": r"\[\d\]"}])
    assert let_through(damage_outputs(weak)) == {"another_answer": 5, "changed_number": 5, "bare_marker": 5}
    assert "`bare_marker` 5 of 5" in audit_run(weak)["damage"].evidence

    report = damage_outputs(recorded_run(ROWS, ["contains"]))
    assert [(each.tried, each.caught_by) for each in report.kinds.values()] == [(5, {"contains": 5})] * 5
    assert len(list_runs()) == 2


def test_a_check_that_now_fails_everything_catches_nothing():
    write({"own.py": "import os\ndef flag(answer): return not os.path.exists('flag')"})
    run = recorded_run(ROWS, [{"python": "own.py:flag"}])
    write({"flag": ""})
    audit = audit_run(run)
    assert (audit["damage"].status, len(audit.damage.unstable), audit.damage.outputs) == ("not met", 5, 0)


def test_evidence_is_collected_from_the_damaged_output():
    write({"own.py": "def facts(answer): return len(answer)\nasync def long(evidence): return evidence > 20"})
    report = damage_outputs(recorded_run(ROWS, [{"python": "own.py:long"}], evidence="own.py:facts"))
    assert let_through(report) == {"another_answer": 5, "changed_number": 5}


def test_judges_are_priced_first_and_see_only_what_the_other_checks_passed(server, capsys):
    server.script = lambda request: '{"reason": "so", "verdict": "pass"}'
    model = {"name": "openai/judge", "url": server.url, "price": {"input": 1, "output": 1}}
    run = recorded_run(ROWS, [{"regex": "metres"}, {"judge": "relevance", "model": model}])
    audit = audit_run(run)
    bill = audit.damage.judges
    assert (len(server.requests), bill.asked, bill.calls) == (5, False, 10)
    assert bill.cost == pytest.approx(2 * run.summary.judge_cost)
    assert audit["damage"].status == "not met" and "10 judge calls, for about $" in audit["damage"].next_step

    report = damage_outputs(run, ask_judges=True)
    assert (len(server.requests), let_through(report)) == (15, {"another_answer": 5, "changed_number": 5})
    assert "10 judge calls" in capsys.readouterr().err


def test_the_bare_marker_hole_in_the_published_rag_checks(reference_data):
    """Commey, arXiv 2601.22025. Its `must_cite` asks for [digits] anywhere."""

    def rows(name):
        return map(json.loads, (reference_data / "mves" / name).read_text(encoding="utf-8").splitlines())

    cases = {case["id"]: case for case in rows("suites/rag_cases.jsonl") if case["checks"].get("must_cite")}

    def report(condition, check):
        recorded = {
            row["case_id"]: {"said": row["output"], "expected": case["gold_contains"], "sources": case["sources"]}
            for row in rows("outputs.jsonl")
            if (row["model"][:4], row["condition"], row["run"]) == ("qwen", condition, 1)
            and (case := cases.get(row["case_id"]))
        }
        return damage_outputs(recorded_run(recorded, [check]))

    must_cite = {"regex": r"\[\d+\]"}
    bare = report("A", must_cite).kinds["bare_marker"]
    assert bare.let_through == bare.tried >= 12
    # A ninth answer is only a marker too, but its case has no check and never passes.
    assert len(report("C", must_cite).bare_answers) == 8
    bare = report("A", "citations").kinds["bare_marker"]
    assert bare.caught == bare.tried > 0
