from itertools import groupby
from pathlib import Path

import pytest
from commandline import evaltap, write
from suites import prompt_suite

from evaltap import InputError, ablate_suites, get_run

VARIANTS = {"terse": {"system": "Terse."}, "polite": {"append_system": "Be polite."}}


def two_suites(server):
    server.script = lambda request: "yes" if (request.system == "Terse.") == request.user.startswith("json") else "no"
    return [
        prompt_suite(server, 12, name=name, user=name + " {{ q }}", variants=VARIANTS) for name in ("json", "prose")
    ]


def test_calls_out_a_trade_off_between_suites(server):
    done = evaltap("ablate", *two_suites(server), "--json", "--markdown", "table.md")
    cells = {(cell["suite"], cell["variant"]): cell for cell in done.json["cells"]}
    assert (done.code, [cell["passed"] for cell in cells.values()]) == (0, [0, 12, 0, 12, 0, 12])
    assert [cells[suite, "terse"]["change"]["verdict"] for suite in ("json", "prose")] == ["better", "worse"]
    assert cells["json", "terse"]["change"]["p_value"] == pytest.approx(4 * 2 / 2**12)
    assert done.json["trade_offs"] == [
        {"model": None, "variant": "terse", "up": ["json"], "down": ["prose"], "significant": True}
    ]
    assert "Trade-off: terse raised json and lowered prose." in Path("table.md").read_text()
    assert get_run(cells["json", "terse"]["run"]).summary.passed == 12


def test_each_model_is_loaded_once_and_each_prefix_is_sent_in_a_row(server):
    ablation = ablate_suites(two_suites(server), models=["ollama/small", "large"])
    assert (ablation.doubts, len(ablation.cells), ablation.calls.live) == ([], 12, len(server.requests))
    assert [model for model, _ in groupby(request.model for request in server.requests)] == ["small", "large"]
    rows = [list(row) for _, row in groupby(server.requests, key=lambda each: (each.model, each.system, each.user[:4]))]
    assert [len(row) for row in rows] == [12] * 12
    assert all([each.user for each in row] == sorted(each.user for each in row) for row in rows)


def test_replay_makes_no_finished_call_again(server):
    suites = two_suites(server)
    ablate_suites(suites, variants=["terse"])
    server.requests = []
    assert (ablate_suites(suites, replay=True).calls.replayed, len(server.requests)) == (48, 24)


def test_dropping_sections_shows_the_line_that_matters(server):
    server.script = lambda request: "yes" if "한국어" in request.system else "no"
    suite = prompt_suite(server, 10, system="Be kind.\n한국어로 답하세요.\nThe topic is {{ q }}.\nNever guess.")
    ablation = ablate_suites(suite, sections=True)
    assert [(cell.variant, cell.passed) for cell in ablation.cells] == [
        (None, 10),
        ('without 1 "Be kind."', 10),
        ('without 2 "한국어로 답하세요."', 0),
        ('without 3 "Never guess."', 10),
    ]
    assert all("The topic is" in request.system for request in server.requests)


def test_an_unchanged_app_on_its_own_model_and_another(server):
    server.script = lambda request: "yes" if request.model == "large" else "no"
    app = f"""
        import httpx
        def ask(q):
            messages = [{{"role": "system", "content": "Terse."}}, {{"role": "user", "content": q}}]
            body = {{"model": "small", "messages": messages, "stream": False}}
            return httpx.post("{server.url}/api/chat", json=body).json()["message"]["content"]
    """
    cases = [{"q": "a", "expected": "yes"}]
    suite = {"target": {"python": "app.py:ask"}, "cases": cases, "checks": ["equals"], "variants": VARIANTS}
    write({"app.py": app, "app.yaml": suite})
    ablation = ablate_suites("app.yaml", variants=["polite"], models=["small", "large"])
    assert ([cell.passed for cell in ablation.cells], ablation.doubts) == ([0, 0, 1, 1], [])
    # The app already sends that system prompt.
    idle = ablate_suites("app.yaml", variants=["terse"], models=["large"])
    assert (idle.exit_code, "changed no request" in idle.doubts[0]) == (3, True)


@pytest.mark.parametrize(
    ("keys", "settings", "message"),
    [
        ({}, {}, "nothing to compare"),
        ({"variants": VARIANTS}, {"variants": ["ters"]}, "Did you mean `terse`"),
        ({"variants": {"big": {"model": "large"}}}, {"variants": ["big"], "models": ["a"]}, "its own model"),
    ],
)
def test_mistakes_cost_no_call(server, keys, settings, message):
    with pytest.raises(InputError, match=message):
        ablate_suites(prompt_suite(server, 2, **keys), **settings)
    assert server.requests == []
