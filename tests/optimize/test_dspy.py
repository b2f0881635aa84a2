import json
from pathlib import Path

import pytest
from commandline import write
from learning_models import has_turns, is_proposal, right, rows
from suites import prompt_suite

from evaltap import InputError, dspy_examples, dspy_metric, optimize_suite, verify_adoption


def test_a_suite_serves_dspy(server):
    dspy = pytest.importorskip("dspy")
    suite = prompt_suite(server, rows(), checks=["equals", {"not_contains": "sorry"}])
    examples, metric = dspy_examples(suite, output="label"), dspy_metric(suite)
    assert [list(each.inputs().keys()) for each in examples if "train" in each.q] == [["q"]] * 8
    wrong = dspy.Prediction(label="?")
    assert metric(examples[0], dspy.Prediction(label=examples[0].label)) == 1
    assert (metric(examples[0], wrong), metric(examples[0], wrong, [])) == (0.5, 0)

    server.script = lambda request: "<label>\n사과\n</label>"
    with dspy.context(lm=dspy.LM("openai/small", api_base=server.url, api_key="none", model_type="chat", cache=False)):
        teacher = dspy.BootstrapFewShot(metric=metric, max_labeled_demos=0)
        demos = teacher.compile(dspy.Predict("q -> label"), trainset=examples).demos
    assert {demo.q for demo in demos} == {each.q for each in examples if each.label == "사과"}
    with pytest.raises(InputError, match="needs the tap"):
        dspy_metric(prompt_suite(server, rows(), checks=["no_loops"]))


def test_a_dspy_programs_examples_are_in_its_own_format(server):
    pytest.importorskip("dspy")

    def script(request):
        label = right(request) if has_turns(request) else "?"
        return "" if is_proposal(request) else f"<label>\n{label}\n</label>"

    server.script = script
    program = f"""
        import dspy

        sort = dspy.Predict("q -> label")
        sort.set_lm(dspy.LM("openai/small", api_base="{server.url}/v1", api_key="none", model_type="chat"))
    """
    cases = [row | {"q": row["q"].strip()} for row in rows()]
    write(
        {
            "program.py": program,
            "suite.yaml": {"target": {"python": "program.py:sort"}, "cases": cases, "checks": ["equals"]},
        }
    )
    outcome = optimize_suite("suite.yaml", budget=60)
    assert (outcome.verdict, outcome.calls) == ("improved", len(server.requests))
    assert len(json.loads(Path(outcome.files[0]).read_text())["demos"]) > 1
    [agent] = [agent for agent in outcome.variant.agents if "<" in agent.examples[0].assistant]
    for example in agent.examples:
        assert example.user.startswith("<q>\ntrain-case")
        assert example.assistant.split("\n")[::2] == ["<label>", "</label>"]


PIPELINE = """
    import pathlib
    import dspy

    class Sorter(dspy.Module):
        def __init__(self):
            self.note = dspy.Predict(dspy.Signature("q -> note", "Note what is asked.\\n\\nBe short."))
            self.sort = dspy.ChainOfThought(dspy.Signature("q, note -> label", "분류하세요."))

        def forward(self, q):
            return dspy.Prediction(label=self.sort(q=q, note=self.note(q=q).note).label)

    program = Sorter()
    if (state := pathlib.Path(__file__).with_name("won") / "dspy.json").exists():
        program.load(state)
    program.set_lm(dspy.LM("openai/small", api_base="URL/v1", api_key="none", model_type="chat"))
"""


@pytest.mark.parametrize("helps", ["turns", "rewrite", "contract"])
def test_a_dspy_program_that_loads_the_winner_sends_what_was_scored(server, helps):
    def script(request):
        if is_proposal(request):
            return "<prompt>Think.\n\n  Then name the thing.</prompt>"
        if "`label`" not in request.system:
            return "<note>\nseen\n</note>"
        is_helped = {
            "turns": has_turns(request),
            "rewrite": "name the thing" in request.system,
            "contract": "exactly one of" in request.system,
        }[helps]
        label = right(request) if is_helped or "train-case 1" in request.user else "?"
        if "JSON object" in request.system:
            return json.dumps({"plan": "so", "label": label})
        # A reply that does not parse makes DSPy ask again, in other words.
        return "What?" if "-case 20" in request.user else f"<plan>\nso\n</plan>\n<label>\n{label}\n</label>"

    server.script = script
    cases = [row | {"q": row["q"].strip()} for row in rows()]
    suite = {"target": {"python": "sorter.py:program"}, "cases": cases, "checks": ["equals"]}
    write({"sorter.py": PIPELINE.replace("URL", server.url), "suite.yaml": suite})
    outcome = optimize_suite("suite.yaml", budget=250, out="found", prompts=["분류"])
    assert (outcome.verdict, outcome.after, outcome.calls) == ("improved", 1, len(server.requests))
    assert any("JSON object" in request.system for request in server.requests)
    assert verify_adoption("suite.yaml").same == 0
    Path("found").rename("won")
    Path("sorter.py").write_text(Path("sorter.py").read_text() + "\n")
    verification = verify_adoption("suite.yaml")
    assert verification.same == 8, verification.different


def test_new_demos_keep_their_place_before_demos_that_lack_a_field(server):
    def script(request):
        if is_proposal(request):
            return ""
        label = right(request) if request.raw.count(b"train-case") > 1 else "?"
        return f"<plan>\nso\n</plan>\n<label>\n{label}\n</label>"

    server.script = script
    own = 'program = dspy.ChainOfThought("q -> label"); program.predict.demos = [dspy.Example(q="old", label="none")]'
    cases = [row | {"q": row["q"].strip()} for row in rows()]
    suite = {"target": {"python": "sorter.py:program"}, "cases": cases, "checks": [{"equals": {"path": "label"}}]}
    write({"sorter.py": PIPELINE.replace("URL", server.url).replace("program = Sorter()", own), "suite.yaml": suite})
    assert optimize_suite("suite.yaml", budget=70, out="won").verdict == "improved"
    Path("sorter.py").write_text(Path("sorter.py").read_text() + "\n")
    assert verify_adoption("suite.yaml").same == 8
