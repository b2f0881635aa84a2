import pytest
from commandline import evaltap, write

from evaltap.checks import supported
from evaltap.checks.locations import Location
from evaltap.checks.sources import find_sources
from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.errors import InputError
from evaltap.core.trace import ToolCall, Trace


def sources(where=None, inputs=None, **trace):
    return find_sources(Context(Case("case", inputs or {}), Trace(**trace)), where and Location(where))


@pytest.mark.parametrize(
    ("context", "ids"),
    [
        (["One fact.", "Two facts."], "12"),
        ('["One fact.", "Two facts."]', "12"),
        (["One fact.", " ", "Two facts."], "13"),
        ("Use these.\n[a] One fact.\n[b]: Two facts.", "ab"),
        ({"a": "One fact.", "b": "Two facts."}, "ab"),
        ({"hits": [{"id": 4, "text": "One fact."}, {"page_content": "Two facts.", "metadata": {"source": "b"}}]}, "4b"),
    ],
)
def test_forms_of_context(context, ids):
    assert sources(inputs={"context": context}) == list(zip(ids, ["One fact.", "Two facts."], strict=True))


def test_the_default_is_the_case_then_the_output_then_the_tools():
    calls = [ToolCall("search", {}, result="Error: timed out"), ToolCall("search", {}, result="From a tool.")]
    output = {"answer": "Yes.", "sources": ["From the app."]}
    assert sources(inputs={"docs": "From the case."}, output=output, tool_calls=calls) == [("1", "From the case.")]
    assert sources(output=output, tool_calls=calls) == [("1", "From the app.")]
    assert sources(output=output | {"sources": []}, tool_calls=calls) == []
    assert sources(output="Yes.", tool_calls=calls) == [("1", "From a tool.")]


def test_sources_that_the_model_wrote_are_no_context():
    assert sources(output='{"answer": "It opened in 1987.", "sources": ["It opened in 1987."]}') == []


def test_a_path_into_one_tools_results():
    calls = [ToolCall("search", {}, result='{"rows": [{"t": "A b."}]}'), ToolCall("other", {}, result={"rows": [1]})]
    assert sources("tools.search.rows[*].t", tool_calls=calls) == [("1", "A b.")]


def test_a_wrong_place_stops_the_run():
    with pytest.raises(InputError, match="Did you mean `inputs`"):
        supported(context="input.docs")
    with pytest.raises(InputError, match=r"nothing at `inputs\.docs`"):
        supported(context="inputs.docs").validate(Case("case", {"doc": "A b."}))


def test_the_prompt_without_the_question_and_again_from_the_store(server):
    server.script = lambda request: "The pool has a sauna." if "sauna" in request.user else "The pool is heated."
    suite = {
        "model": {"name": "openai/scripted", "url": f"{server.url}/v1"},
        "target": {"prompt": {"user": "[1] The pool is heated.\n{{ question }}"}},
        "cases": [{"question": "Is it warm?"}, {"question": "The pool has a sauna, right?"}],
        "checks": [{"supported": {"context": "prompt"}}],
    }
    write({"suite.yaml": suite})
    for command in (("run", "suite.yaml"), ("score", "latest")):
        done = evaltap(*command, "--json")
        assert (done.json["passed"], done.json["failed"]) == (1, 1), done
