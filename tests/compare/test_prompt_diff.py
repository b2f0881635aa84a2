import json
from pathlib import Path

from commandline import evaltap
from suites import prompt_suite

from evaltap import compare_runs, run_suite, save_baseline

LONG = "\n".join(f"Rule {number}." for number in range(5000))


def rows(numbers, order=range(8)):
    return [{"id": f"c{id}", "q": f"question {q}", "expected": "yes"} for id, q in zip(order, numbers, strict=True)]


def changed(diff):
    return [line for line in diff.split("\n") if line[:1] in ("+", "-")]


def test_shuffled_and_renumbered_cases_show_only_the_prompts_change(server):
    base = run_suite(prompt_suite(server, rows(range(8))))
    save_baseline(base, out="base.json")
    new = run_suite(prompt_suite(server, rows(reversed(range(8))), system="Be kind."))
    for reference in (base, "base.json"):
        assert changed(compare_runs(reference, new).prompt_diff) == ["-Be brief.", "+Be kind."]


def test_a_change_far_into_a_long_prompt_is_found(server):
    base = run_suite(prompt_suite(server, 1, system=f"{LONG}\nBe brief.\n{LONG}"))
    save_baseline(base, out="base.json")
    new = run_suite(prompt_suite(server, 1, system=f"{LONG}\nBe kind.\n{LONG}"))
    assert changed(compare_runs(base, new).prompt_diff) == ["-Be brief.", "+Be kind."]
    assert "more characters" in compare_runs("base.json", new).prompt_diff
    assert Path("base.json").stat().st_size < 30_000


def test_a_long_line_is_shown_where_it_changed(server):
    line = LONG.replace("\n", " ")
    base, new = (run_suite(prompt_suite(server, 1, system=f"{line} {rule} {line}")) for rule in ("Brief.", "Kind."))
    before, after = changed(compare_runs(base, new).prompt_diff)
    assert ("Brief." in before, "Kind." in after, len(before) < 700) == (True, True, True)


def test_no_key_or_terminal_escape_reaches_any_output(server):
    key, escapes = "sk-test-0123456789abcdefghij", "\x1b]0;x\x07\x9b2J\u202e"
    env, server.script = {"SHOP_API_KEY": key}, lambda request: "yes" if "Old" in request.system else key + escapes
    cases = [{"id": f"a{escapes}", "q": key + escapes, "expected": "yes", "tags": [escapes]}]
    variants = {escapes: {"system": f"New {key} {escapes}"}}
    suite = prompt_suite(server, [], system=f"Old {key} {escapes}", variants=variants)
    Path(suite).write_text(json.dumps(json.loads(Path(suite).read_text()) | {"cases": cases}))
    gated = ("run", suite, "--variant", escapes, "--against", "base.json", "--junit", "o.xml", "--markdown", "o.md")
    commands = [("run", suite), ("baseline", "--out", "base.json"), gated, ("show", "--json"), ("export",)]
    commands += [("prompts",), ("compare", "base.json", "--json"), ("ablate", suite, "--sections")]
    done = [evaltap(*command, env=env) for command in commands]
    assert [each.code for each in done[:7]] == [0, 0, 1, 0, 0, 0, 0]
    assert done[6].json["broke"] == [f"a{escapes}"]
    texts = [each.text for each in done] + [Path(name).read_text() for name in ("base.json", "o.xml", "o.md")]
    assert [found for text in texts for found in (key, "\x1b", "\x07", "\x9b", "\u202e") if found in text] == []
