"""An agent that adds the winner's turns in the way that its files say sends exactly what was scored."""

import json
import textwrap
from pathlib import Path

import pytest
from commandline import write
from learning_models import is_proposal, right, rows
from scripted_server import Answer

from evaltap import optimize_suite, run_suite, verify_adoption

COMMON = '''
import json
from types import SimpleNamespace

won = SimpleNamespace(EXAMPLES=[], history=lambda: None)
SYSTEM, URL = "분류하세요.", "SERVER"
SCHEMA = {"type": "object", "properties": {"what": {"type": "string"}}}

def find(what: str) -> str:
    """Finds a thing."""
    return f"찾음 {what}"
'''
CHAT_LOOP = """
def answer(q):
    messages = [{"role": "system", "content": SYSTEM}, *won.EXAMPLES, {"role": "user", "content": q}]
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
    [call] = ask(messages, tools).tool_calls
    messages += [{"role": "assistant", "tool_calls": [call.model_dump()]}]
    messages += [{"role": "tool", "tool_call_id": call.id, "content": find(**json.loads(call.function.arguments))}]
    return ask(messages, tools).content
"""
LANGCHAIN = """
from langchain.agents import create_agent

def answer(q):
    middleware = [won.show_examples()] if won.EXAMPLES else []
    agent = create_agent(model, [find], system_prompt=SYSTEM, middleware=middleware)
    return agent.invoke({"messages": [("user", q)]})["messages"][-1].text
"""
PYDANTIC_AI = """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

async def answer(q):
    model = MODEL("m", provider=OpenAIProvider(base_url=f"{URL}/v1", api_key="none"))
    return (await Agent(model, instructions=SYSTEM, tools=[find]).run(q, message_history=won.history())).output
"""
APPS = {
    "openai": """
from openai import OpenAI
create = OpenAI(base_url=f"{URL}/v1", api_key="none").chat.completions.create
ask = lambda messages, tools: create(model="m", messages=messages, tools=tools).choices[0].message
"""
    + CHAT_LOOP,
    "litellm": """
from litellm import completion
ask = lambda messages, tools: completion(
    "openai/m", messages, tools=tools, api_base=f"{URL}/v1", api_key="none"
).choices[0].message
"""
    + CHAT_LOOP,
    "anthropic": """
from anthropic import Anthropic
create = Anthropic(base_url=URL, api_key="none").messages.create
options = {"model": "m", "max_tokens": 99, "system": SYSTEM, "tools": [{"name": "find", "input_schema": SCHEMA}]}

def answer(q):
    messages = [*won.EXAMPLES, {"role": "user", "content": q}]
    [use] = create(messages=messages, **options).content
    result = {"type": "tool_result", "tool_use_id": use.id, "content": find(**use.input)}
    messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return create(messages=messages, **options).content[0].text
""",
    "ollama": """
from ollama import Client
chat = Client(URL).chat

def answer(q):
    messages = [{"role": "system", "content": SYSTEM}, *won.EXAMPLES, {"role": "user", "content": q}]
    messages.append(message := chat("m", messages, tools=[find]).message)
    messages.append({"role": "tool", "content": find(**message.tool_calls[0].function.arguments)})
    return chat("m", messages, tools=[find]).message.content
""",
    "gemini": """
from google import genai
client = genai.Client(api_key="none", http_options={"base_url": URL})

def answer(q):
    contents = [*won.EXAMPLES, {"role": "user", "parts": [{"text": q}]}]
    config = {"system_instruction": SYSTEM, "tools": [find]}
    return client.models.generate_content(model="m", contents=contents, config=config).text
""",
    "agents": """
from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

async def answer(q):
    model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=f"{URL}/v1", api_key="none"))
    agent = Agent(name="sorter", instructions=SYSTEM, model=model, tools=[function_tool(find)])
    items = [*won.EXAMPLES, {"role": "user", "content": q}]
    return (await Runner.run(agent, items, run_config=RunConfig(tracing_disabled=True))).final_output
""",
    "langchain_openai": """
from langchain_openai import ChatOpenAI
model = ChatOpenAI(model="m", base_url=f"{URL}/v1", api_key="none", use_responses_api=False)
"""
    + LANGCHAIN,
    "langchain_responses": """
from langchain_openai import ChatOpenAI
model = ChatOpenAI(model="m", base_url=f"{URL}/v1", api_key="none", use_responses_api=True)
"""
    + LANGCHAIN,
    "langchain_ollama": """
from langchain_ollama import ChatOllama
model = ChatOllama(model="m", base_url=URL)
"""
    + LANGCHAIN,
    "langchain_anthropic": """
from langchain_anthropic import ChatAnthropic
model = ChatAnthropic(model="m", base_url=URL, api_key="none")
"""
    + LANGCHAIN,
    "pydantic_ai": PYDANTIC_AI.replace("MODEL", "OpenAIChatModel"),
    "pydantic_ai_responses": PYDANTIC_AI.replace("MODEL", "OpenAIResponsesModel"),
}


def learns_from_traces(request):
    """Right on training cases, and on others once it has seen an example's tool call."""
    sent = json.dumps(request.body, ensure_ascii=False)
    if is_proposal(request):
        return ""
    number = request.user.split()[1]
    if f"찾음 {number}번" not in sent:
        return Answer(tool_calls=[("find", {"what": f"{number}번"})])
    is_shown = "Tool call" not in sent and sent.count("찾음") > 1
    return right(request) if is_shown or "train" in request.user else "?"


def suite_of(source, server, **keys):
    cases = [row | {"q": row["q"].strip()} for row in rows(2, 6, 6)]
    suite = {"target": {"python": "agent.py:answer"}, "cases": cases, "checks": ["equals"], **keys}
    write({"agent.py": textwrap.dedent(source).replace("SERVER", server.url), "suite.yaml": suite})


@pytest.mark.parametrize("name", APPS)
def test_example_turns_with_tool_calls(server, name):
    server.script = learns_from_traces
    suite_of(COMMON + APPS[name], server)
    outcome = optimize_suite("suite.yaml", budget=90, out="winner")
    assert (outcome.verdict, outcome.before, outcome.after) == ("improved", 0, 1)
    assert {use.name for example in outcome.variant.examples for use in example.tools} == {"find"}

    with Path("agent.py").open("a") as source:
        source.write("\nfrom winner import examples as won\n")
    verification = verify_adoption("suite.yaml")
    assert verification.same == 6, verification.different
    # An example's call is no step of the agent's.
    for row in run_suite("suite.yaml", split="test").rows():
        number = row["inputs"]["q"].split()[1]
        assert [call["arguments"] for call in row["tool_calls"]] == [{"what": f"{number}번"}]


TEAM = """
    import json, pathlib, urllib.request

    def ask(agent, system, user):
        turns = pathlib.Path(__file__).with_name("winner") / agent / "examples.json"
        shown = json.loads(turns.read_text()) if turns.exists() else []
        messages = [dict(role="system", content=system), *shown, dict(role="user", content=user)]
        body = json.dumps(dict(model="m", messages=messages)).encode()
        return json.load(urllib.request.urlopen("SERVER/v1/chat/completions", body))["choices"][0]["message"]["content"]

    def answer(q):
        plan = ask("agent-1", "You work for the shop.\\nPlan the reply in a word.", q)
        return ask("agent-2", "You work for the shop.", f"{q} {plan}")
"""


def test_each_agent_of_several_gets_its_own_examples(server):
    def script(request):
        shown = {message["content"] for message in request.body["messages"] if message["role"] == "assistant"}
        if is_proposal(request) or "Plan" in request.system:
            return "" if is_proposal(request) else "plan" if shown <= {"plan"} else "confused"
        is_taught = shown and "plan" not in shown and request.user.endswith("plan")
        return right(request) if is_taught or "train" in request.user else "?"

    server.script = script
    suite_of(TEAM, server)
    outcome = optimize_suite("suite.yaml", budget=100, out="winner")
    assert (outcome.verdict, outcome.after, outcome.variant.examples) == ("improved", 1, [])
    assert [agent.when for agent in outcome.variant.agents] == ["Plan the reply in a word.", "You work for the shop."]
    assert "Plan the reply" in Path("winner/agent-1/README.txt").read_text()
    assert verify_adoption("suite.yaml").same == 6


def test_an_agent_that_no_request_has_is_an_error(server):
    variants = {"typo": {"append_user": "Hi.", "agents": [{"when": "Plan teh reply", "system": "No."}]}}
    suite_of(TEAM, server, variants=variants)
    results = run_suite("suite.yaml", variant="typo")
    assert 'looks for "Plan teh reply"' in results.run.problems[0]
