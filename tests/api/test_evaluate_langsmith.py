"""The same targets, data and evaluators, through LangSmith's own `evaluate` and through ours."""

import asyncio
import dataclasses
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

import langsmith
import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langsmith.evaluation import EvaluationResult, RunEvaluator, run_evaluator
from langsmith.schemas import Example

import evaltap

pytestmark = pytest.mark.filterwarnings("ignore:.*is in beta")


def examples(*rows):
    common = {"dataset_id": UUID(int=0), "created_at": datetime(2026, 1, 1, tzinfo=UTC), "metadata": {"level": 2}}
    return [Example(id=UUID(int=n), inputs=row[0], outputs=row[1], **common) for n, row in enumerate(rows, 1)]


DATA = examples(({"q": "부산"}, {"a": "부산"}), ({"q": "Seoul"}, {"a": "Daegu"}))


@pytest.fixture
def options(server, monkeypatch):
    """With these, LangSmith knows no address but the test's own server."""
    monkeypatch.setenv("LANGSMITH_ENDPOINT", server.url)
    client = langsmith.Client(api_url=server.url, api_key="none", auto_batch_tracing=False, info={"version": "0"})
    return {"client": client, "upload_results": False}


def table(rows):
    return sorted(
        (
            str(row["example"].id),
            [row["example"].inputs, row["example"].outputs, row["run"].outputs],
            [(each.key, each.score, each.value) for each in row["evaluation_results"]["results"]],
        )
        for row in rows
    )


def echo(inputs):
    return {"a": inputs["q"]}


def same(outputs, reference_outputs):
    return outputs["a"] == reference_outputs["a"]


def classic(run, example):
    return {"key": "exact", "score": int(run.outputs == example.outputs), "comment": "compared"}


def renamed(root_run, ex):
    return root_run.outputs["a"] == ex.inputs["q"] and ex.metadata["level"] / 4


def by_keyword(*, reference_outputs, inputs, scale=10):
    return len(inputs["q"] + reference_outputs["a"]) * scale


def label(outputs):
    return "short" if len(outputs["a"]) < 3 else "long"


def several(run):
    return [{"key": "one", "score": True}, {"key": "two", "value": run.outputs["a"]}, {"key": "note", "comment": "hm"}]


def wrapped(example, outputs):
    return {
        "results": [EvaluationResult(key="three", score=0.25), {"key": "four", "score": outputs == example.outputs}]
    }


def as_object(inputs):
    return EvaluationResult(key="object", score=len(inputs["q"]))


@run_evaluator
def decorated(run, example):
    return {"score": run.outputs == example.outputs}


@run_evaluator
def decorated_by_name(outputs, reference_outputs):
    return outputs == reference_outputs


@langsmith.traceable
def traced(outputs, reference_outputs):
    return outputs == reference_outputs


class Length(RunEvaluator):
    def evaluate_run(self, run, example=None, evaluator_run_id=None):
        return EvaluationResult(key="length", score=len(run.outputs["a"]) + len(example.outputs["a"]))


class LaterLength(RunEvaluator):
    async def aevaluate_run(self, run, example=None, evaluator_run_id=None):
        return EvaluationResult(key="later_length", score=len(run.outputs["a"]))


async def later(outputs, reference_outputs):
    await asyncio.sleep(0)
    return outputs == reference_outputs


@run_evaluator
async def decorated_later(run, example):
    return run.outputs == example.outputs


EVALUATORS = [same, classic, renamed, by_keyword, label, several, wrapped, as_object]
EVALUATORS += [decorated, decorated_by_name, traced, Length()]


def accuracy(outputs, reference_outputs):
    return sum(a == b for a, b in zip(outputs, reference_outputs, strict=True)) / len(outputs)


def counted(runs, examples):
    return {"key": "count", "score": len(runs) + len(examples)}


def test_every_evaluator_gives_the_same_rows_and_columns(options):
    options |= {"evaluators": EVALUATORS, "summary_evaluators": [accuracy, counted], "num_repetitions": 2}
    theirs, ours = (module.evaluate(echo, data=DATA, **options) for module in (langsmith, evaltap))

    assert len(ours) == len(theirs) == 4
    assert table(ours) == table(theirs)
    assert sorted(ours.to_pandas().columns) == sorted(theirs.to_pandas().columns)
    summaries = [
        [(s.key, s.score) for s in each["results"]] for each in (ours.summary_results, theirs._summary_results)
    ]
    assert summaries[0] == summaries[1] == [("accuracy", 0.5), ("count", 8)]


def test_async(options):
    async def app(inputs):
        return echo(inputs)

    async def rows(module):
        evaluators = [same, later, decorated_later, Length(), LaterLength()]
        results = await module.aevaluate(app, data=DATA, evaluators=evaluators, max_concurrency=2, **options)
        return table([row async for row in results])

    assert asyncio.run(rows(evaltap)) == asyncio.run(rows(langsmith))


class Answer(pydantic.BaseModel):
    a: str


@dataclasses.dataclass
class Record:
    a: str


class Bot:
    def reply(self, inputs):
        return inputs["q"]

    __call__ = reply


def typed(q: dict):
    return q["q"]


TARGETS = {
    "text": lambda inputs: inputs["q"],
    "list": lambda row: [row["q"]],
    "nothing": lambda inputs: None,
    "pydantic": lambda inputs: Answer(a=inputs["q"]),
    "dataclass": lambda inputs: Record(inputs["q"]),
    "traceable": langsmith.traceable(echo),
    "partial": partial(lambda end, inputs: inputs["q"] + end, "!"),
    "method": Bot().reply,
    "object": Bot(),
    "dict named like an input": typed,
    "runnable": RunnableLambda(echo) | RunnableLambda(lambda found: found["a"]),
}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_evaluators_see_the_same_outputs(target, options):
    def seen_by(module):
        seen = []
        module.evaluate(target, data=DATA, evaluators=[lambda outputs: seen.append(outputs) or True], **options)
        return seen

    assert seen_by(evaltap) == seen_by(langsmith)


def test_a_graph_gives_message_objects_also_when_scored_again(options):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [AIMessage(state["messages"][-1].content + "!")]})
    app = graph.add_edge(START, "model").compile()
    data = examples(({"messages": [{"role": "user", "content": "부산"}]}, None))

    def replied(outputs):
        asked, answer = outputs["messages"]
        return isinstance(asked, HumanMessage) and isinstance(answer, AIMessage) and answer.content == "부산!"

    theirs, ours = (module.evaluate(app, data=data, evaluators=[replied], **options) for module in (langsmith, evaltap))
    again = evaltap.evaluate(ours, evaluators=[replied])
    assert [table(each)[0][2] for each in (theirs, ours, again)] == [[("replied", 1, None)]] * 3
    assert evaltap.evaluate(app, data, [replied]).run.target == ours.run.target


@pytest.mark.parametrize(("kind", "field"), [(Answer, "a"), (AIMessage, "content")])
def test_a_model_is_read_as_fields_or_as_an_object_also_when_scored_again(kind, field):
    def either_way(outputs, inputs):
        return outputs[field] == getattr(outputs.get("output"), field) == inputs["q"]

    first = evaltap.evaluate(lambda q: kind(**{field: q}), DATA, [either_way])
    assert first.pass_rate == evaltap.evaluate(first, evaluators=[either_way]).pass_rate == 1
