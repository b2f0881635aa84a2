"""The manual's examples: Python runs, YAML loads, and command lines parse."""

import re
import shlex
import shutil
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest.mock import create_autospec

import pytest
from commandline import evaltap, write
from cyclopts import CoercionError, CycloptsError, MissingArgumentError

from evaltap import Case, checks, evaluate, run_suite, save_baseline
from evaltap.cli.entry import build_app
from evaltap.datasets import parse_yaml
from evaltap.expand.recipe import read_seeds
from evaltap.suite.file import load_suite

PROJECT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(PROJECT).as_posix(): page.read_text(encoding="utf-8")
    for page in sorted([PROJECT / "README.md", *PROJECT.glob("docs/*.md")])
}
SUITE = {"target": {"python": "app.py:app"}, "cases": [{"question": "?"}], "checks": ["refusal"]}


def blocks(page, languages):
    return re.findall(rf"(?ms)^```(?:{languages})\n(.*?)^```", PAGES[page])


def pages_with(languages):
    return [page for page in PAGES if blocks(page, languages)]


def command_lines(script):
    lines = re.findall(r"(?m)(?:^|^\$ |&& .* run .*)evaltap (.*)", script.replace("\\\n", " "))
    return [shlex.split(re.split(" [>|&]", line)[0], comments=True) for line in lines]


@pytest.fixture
def assumed(page, server, monkeypatch, request):
    """Sets up what a page's Python takes for granted, and returns the names that it does not define."""
    write({"films.schema.json": {}})
    if page == "docs/expand.md":
        write({"seeds.yaml": blocks(page, "yaml")[0]})
    if page == "docs/audit.md":
        base, results = (evaluate(lambda question: "No", SUITE["cases"], [checks.equals("No")]) for _ in range(2))
        save_baseline(base, name="main")
        return {"results": results}
    if page == "docs/from-dspy.md":
        import dspy

        monkeypatch.setenv("OPENAI_API_BASE", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        server.script = lambda _: '{"answer": "Paris"}'
        request.addfinalizer(lambda: dspy.configure(lm=None))
    if page == "docs/optimizing.md":
        import dspy

        # A real search takes minutes. Its arguments are still held to its signatures.
        monkeypatch.setattr(dspy, "MIPROv2", create_autospec(dspy.MIPROv2))
        write({"suite.yaml": SUITE | {"cases": [{"question": n, "expected": n} for n in "abcdefghij"]}})
        return {"dspy": dspy, "program": dspy.Predict("question -> answer")}
    return {}


@pytest.mark.parametrize("page", [page for page in pages_with("python") if page != "docs/start.md"])
def test_python_runs(page, assumed):
    # One case is too few for a release, and the example must say so.
    with pytest.raises(AssertionError, match=r"Add \d+ cases") if page == "docs/audit.md" else nullcontext():
        exec(compile("\n".join(blocks(page, "python")), page, "exec"), assumed)


@pytest.mark.parametrize("page", [page for page in pages_with("yaml") if page != "docs/ci.md"])
def test_yaml_loads(page):
    for number, block in enumerate(blocks(page, "yaml")):
        written, folder = parse_yaml(block) or {}, Path(str(number))
        if page == "docs/expand.md":
            write({f"{folder}/seeds.yaml": {"cases": SUITE["cases"]} | written})
            assert read_seeds(folder / "seeds.yaml", {})[0]
            continue
        files = {"suite.yaml": SUITE | written, "films.schema.json": {}}
        for file, function in re.findall(r"(\w+\.py):(\w+)", block):
            files[file] = files.get(file, "") + f"def {function}(answer): ...\n"
        write({f"{folder}/{name}": content for name, content in files.items()})
        assert load_suite(folder, [Case(id="one", inputs={})]).checks


def test_command_lines_parse():
    app, wrong = build_app(), []
    [workflow] = map(parse_yaml, blocks("docs/ci.md", "yaml"))
    scripts = [step.get("run", "") for step in workflow["jobs"]["evals"]["steps"]]
    scripts += [block for page in PAGES for block in blocks(page, "sh|console")]
    whole = [line for script in scripts for line in command_lines(script)]
    quoted = [line for text in PAGES.values() for line in re.findall("`(evaltap [a-z][^`]*)`", text)]
    mentions = command_lines("\n".join(line.replace("\n", " ") for line in quoted))
    assert len(whole) > 40 and len(mentions) > 20
    for line in (*whole, *mentions):
        # A sentence may leave an argument out, or write N for a number.
        allowed = () if line in whole else (MissingArgumentError, CoercionError)
        try:
            with suppress(*allowed):
                app.parse_args(line, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            wrong.append(f"{shlex.join(line)}: {error}")
    assert wrong == []


def test_pytest_options_exist(pytestconfig):
    options = set(re.findall(r"--evaltap-[\w-]+", PAGES["docs/ci.md"]))
    assert options and [each for each in options if pytestconfig.getoption(each, "unknown") == "unknown"] == []


@pytest.mark.skipif(not shutil.which("node"), reason="the examples are in JavaScript")
def test_the_commands_in_javascript_answer():
    for script, keep_alive in zip(blocks("docs/targets.md", "js"), (False, True), strict=True):
        target = {"command": ["node", "agent.mjs"], "keep_alive": keep_alive}
        write({"agent.mjs": script, "suite.yaml": SUITE | {"target": target, "checks": [{"equals": "You asked: ?"}]}})
        assert run_suite("suite.yaml").pass_rate == 1


def test_getting_started(server):
    def model(request):
        return "A city of light." if "poet" in request.system else "Paris, Seoul or Canberra."

    server.script, said = model, []
    env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "none"}
    files = {"python": "agent.py", "csv": "cases.csv", "yaml": "suite.yaml"}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", PAGES["docs/start.md"]):
        if language in files:
            with Path(files[language]).open("a" if language == "yaml" else "w", encoding="utf-8") as file:
                file.write(block)
        else:
            said += [evaltap(*line, env=env) for line in command_lines(block)]
    assert [done.code for done in said] == [0, 0, 0, 0, 1, 0], said
    assert "Broke 3" in said[-1].text and "+You are a poet." in said[-1].text
