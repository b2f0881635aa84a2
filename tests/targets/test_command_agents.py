"""Real agents in Node and with the openai SDK, as commands behind the proxy."""

import sys
import threading
from pathlib import Path

import pytest
from running_apps import free_port, needs_node, run_traces, stored_bytes, traces_of, write_suite
from scripted_server import Answer

import evaltap

KEY = "sk-test-4f9a1c77b2e0"
NODE_AGENT = """
import { readFileSync, writeFileSync } from "node:fs";

async function complete(messages, stream) {
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "m", messages, stream }),
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.text();
}

const { question } = JSON.parse(readFileSync(0, "utf8"));
const messages = [{ role: "system", content: "Be brief." }, { role: "user", content: question }];
const { message } = JSON.parse(await complete(messages, false)).choices[0];
messages.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: `found ${question}` });
const events = (await complete(messages, true)).split("\\n\\n").filter((event) => event.startsWith("data: {"));
const deltas = events.map((event) => JSON.parse(event.slice(6)).choices[0]?.delta ?? {});
if (deltas.some((delta) => delta.tool_calls)) writeFileSync("ran-the-tool", "");
console.log(deltas.map((delta) => delta.content ?? "").join(""));
"""
SDK_AGENT = """
import json, sys
from openai import OpenAI

def answer(question):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    message = client.chat.completions.create(model="m", messages=messages).choices[0].message
    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": f"found {question}"}]
    stream = client.chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)

client = OpenAI()
for request in map(json.loads, sys.stdin):
    print(json.dumps({"id": request["id"], "output": answer(request["inputs"]["question"])}))
"""


def look_up_then_answer(request):
    if request.tool_results:
        return f"{request.system} {request.tool_results[0]}"
    return Answer(tool_calls=[("search", {"for": request.user})])


@pytest.fixture(autouse=True)
def model(server, monkeypatch, own_folder):
    server.script = look_up_then_answer
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def node_agent():
    Path("agent.mjs").write_text(NODE_AGENT)
    return {"command": ["node", "agent.mjs"]}


def sdk_agent():
    Path("agent.py").write_text(SDK_AGENT)
    return {"command": [sys.executable, "agent.py"], "keep_alive": True}


@pytest.mark.parametrize("agent", [pytest.param(node_agent, marks=needs_node), sdk_agent])
def test_record_replay_and_rewrite(agent, server):
    questions = [f"질문 {number}" for number in range(8)]
    all_eight = threading.Barrier(8, timeout=60)

    def together(request):
        all_eight.wait()
        return look_up_then_answer(request)

    def check(traces, system, replayed):
        for question, trace in zip(questions, traces, strict=True):
            assert (trace.error, trace.output) == (None, f"{system} found {question}")
            seen = [(call.request["messages"][1]["content"], call.replayed) for call in trace.calls]
            assert seen == [(question, replayed)] * 2
            assert [(call.arguments, call.result) for call in trace.tool_calls] == [
                ({"for": question}, f"found {question}")
            ]

    server.script = together
    write_suite(agent(), questions, timeout=90, variants={"kind": {"system": "Be kind."}})
    check(run_traces(concurrency=8), "Be brief.", False)
    server.script = look_up_then_answer
    check(run_traces(offline=True, concurrency=2), "Be brief.", True)
    assert len(server.requests) == 16
    check(run_traces(variant="kind", concurrency=2), "Be kind.", False)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY.encode() not in stored_bytes()


@needs_node
@pytest.mark.parametrize("high_stakes", [["refund"], ["delete"]])
def test_a_high_stakes_tool_in_a_stream_never_reaches_the_agent(server, high_stakes):
    server.script = lambda request: Answer(tool_calls=[("refund" if request.tool_results else "search", {})])
    [trace] = traces_of(node_agent(), high_stakes=high_stakes)
    stopped = high_stakes == ["refund"]
    assert Path("ran-the-tool").exists() != stopped
    assert ("needs review" in trace.flags, trace.tool_calls[-1].blocked) == (stopped, stopped)


@needs_node
def test_a_cut_stream_is_an_error_though_the_agent_answers(server):
    server.script = lambda r: Answer("hello", cut_stream=True) if r.tool_results else look_up_then_answer(r)
    assert "reply was broken" in traces_of(node_agent())[0].error


@needs_node
def test_nodes_error_is_found_above_its_stack(server):
    server.script = lambda _: Answer("overloaded", status=500)
    error = traces_of(node_agent())[0].error
    assert error.startswith("The command exited with 1: Error: ") and "overloaded" in error


@needs_node
def test_an_unreachable_model_stops_the_run():
    origin = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(evaltap.Unavailable, match=f"Cannot reach {origin}: connection refused"):
        traces_of(node_agent() | {"upstreams": {"OPENAI_BASE_URL": f"{origin}/v1"}}, "abcdefgh")
