"""The real clients and frameworks, unchanged: record, replay offline and rewrite, eight cases at once."""

import asyncio
import json
import re
import threading
import time

import pytest
from scripted_server import Answer, ScriptedServer

from evaltap import evaluate

SYSTEM = "Answer briefly."
KEY = "sk-test-0123456789abcdef"
CITIES = ["서울", "Paris", "부산", "Lima", "Oslo", "東京", "Cairo", "Quito"]
CASES = [{"id": f"c{n}", "question": f"Weather in <{city}>?", "expected": city} for n, city in enumerate(CITIES)]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "The weather in a city.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]


@pytest.fixture(autouse=True)
def litellm_fetches_nothing(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")


def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in <{city}>"


class Model:
    """Calls the tool if one is offered, then answers. No case is answered until all eight have asked."""

    def __init__(self):
        self.all_eight = threading.Barrier(8, timeout=30)

    def __call__(self, request):
        city = re.search(r"Weather in <(.+?)>", json.dumps(request.body, ensure_ascii=False))[1]
        if not request.tool_results:
            self.all_eight.wait()
            if request.body.get("tools"):
                return Answer(tool_calls=[("weather", {"city": city})])
        text = f"{'POLITE ' * ('politely' in request.system)}{city}: {request.tool_results}"
        text = f"<answer>\n{text}\n</answer>" if "<answer>" in request.system else text  # As DSPy asks.
        # Events come apart, as a real model's do, so that a client that stops early has not got the rest.
        return Answer(text, between_chunks=lambda: time.sleep(0.005))


def opening(question):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]


def chat_loop(question, ask):
    """`ask` returns an assistant message in OpenAI's format."""
    messages = opening(question)
    while (message := ask(messages)).get("tool_calls"):
        messages.append({"role": "assistant", "content": None, "tool_calls": message["tool_calls"]})
        for call in message["tool_calls"]:
            result = weather(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return message["content"]


def openai_chat(url):
    from openai import OpenAI

    create = OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions.create
    return lambda question: chat_loop(
        question, lambda messages: create(model="m", messages=messages, tools=TOOLS).choices[0].message.model_dump()
    )


def openai_chat_stream(url):
    from openai import OpenAI

    client = OpenAI(base_url=f"{url}/v1", api_key=KEY)

    def ask(messages):
        with client.chat.completions.stream(model="m", messages=messages, tools=TOOLS) as stream:
            return stream.get_final_completion().choices[0].message.model_dump()

    return lambda question: chat_loop(question, ask)


def openai_async_responses_stream(url):
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY)

    async def app(question):
        stream = await client.responses.create(model="m", instructions=SYSTEM, input=question, stream=True)
        return "".join([event.delta async for event in stream if event.type == "response.output_text.delta"])

    return app


def anthropic_messages(url):
    from anthropic import Anthropic

    client = Anthropic(base_url=url, api_key=KEY)
    options = {"model": "m", "max_tokens": 99, "system": SYSTEM, "tools": [{"name": "weather", "input_schema": SCHEMA}]}

    def app(question):
        messages = [{"role": "user", "content": question}]
        [use] = client.messages.create(messages=messages, **options).content
        result = {"type": "tool_result", "tool_use_id": use.id, "content": weather(**use.input)}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        with client.messages.stream(messages=messages, **options) as stream:
            return stream.get_final_text()

    return app


def ollama_chat(url):
    from ollama import Client

    client = Client(url)

    def app(question):
        messages = opening(question)
        messages.append(message := client.chat("m", messages, tools=[weather]).message)
        messages.append({"role": "tool", "content": weather(**message.tool_calls[0].function.arguments)})
        return "".join(part.message.content for part in client.chat("m", messages, tools=[weather], stream=True))

    return app


def ollama_async_generate(url):
    from ollama import AsyncClient

    client = AsyncClient(url)

    async def app(question):
        return "".join([p.response async for p in await client.generate("m", question, system=SYSTEM, stream=True)])

    return app


def _gemini(url):
    from google import genai

    return genai.Client(api_key=KEY, http_options={"base_url": url})


def gemini(url):
    client, config = _gemini(url), {"system_instruction": SYSTEM, "tools": [weather]}
    return lambda question: client.models.generate_content(model="m", contents=question, config=config).text


def gemini_async_stream(url):
    client, config = _gemini(url), {"system_instruction": SYSTEM}

    async def app(question):
        stream = await client.aio.models.generate_content_stream(model="m", contents=question, config=config)
        return "".join([part.text async for part in stream])

    return app


def _langchain_agent(model):
    from langchain.agents import create_agent

    agent = create_agent(model, [weather], system_prompt=SYSTEM)
    return lambda question: agent.invoke({"messages": [("user", question)]})["messages"][-1].text


def langchain_openai(url):
    from langchain_openai import ChatOpenAI

    return _langchain_agent(ChatOpenAI(model="m", base_url=f"{url}/v1", api_key=KEY, streaming=True))


def langchain_anthropic(url):
    from langchain_anthropic import ChatAnthropic

    return _langchain_agent(ChatAnthropic(model="m", base_url=url, api_key=KEY))


def langchain_ollama(url):
    from langchain_ollama import ChatOllama

    return _langchain_agent(ChatOllama(model="m", base_url=url))


def langgraph_async(url):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key=KEY).bind_tools([weather])

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([weather]))
    graph = graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    compiled = graph.compile()

    async def app(question):
        return (await compiled.ainvoke({"messages": opening(question)}))["messages"][-1].text

    return app


def openai_agents(url):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY))
    agent = Agent(name="forecaster", instructions=SYSTEM, model=model, tools=[function_tool(weather)])

    async def app(question):
        if question == CASES[0]["question"]:
            return (await Runner.run(agent, question)).final_output
        result = Runner.run_streamed(agent, question)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return app


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIResponsesModel("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))
    agent = Agent(model, instructions=SYSTEM, tools=[weather])

    async def app(question):
        if question == CASES[0]["question"]:
            return (await agent.run(question)).output
        async with agent.run_stream(question) as result:
            return await result.get_output()

    return app


def litellm_ollama(url):
    from litellm import completion

    def ask(messages):
        return completion("ollama_chat/m", messages, tools=TOOLS, api_base=url).choices[0].message.model_dump()

    return lambda question: chat_loop(question, ask)


def litellm_async_stream(url):
    from litellm import acompletion

    async def app(question):
        model, base = ("anthropic/m", url) if len(question) % 2 else ("openai/m", f"{url}/v1")
        stream = await acompletion(model, opening(question), api_base=base, api_key=KEY, stream=True)
        return "".join([part.choices[0].delta.content or "" async for part in stream])

    return app


def _dspy_predictor(model, url):
    import dspy

    predict = dspy.Predict(dspy.Signature("question -> answer", SYSTEM))
    predict.set_lm(dspy.LM(model, api_base=url, api_key=KEY))
    return predict


def dspy_module(url):
    predict = _dspy_predictor("openai/m", f"{url}/v1")
    return lambda question: predict(question=question).answer


def dspy_async(url):
    predict = _dspy_predictor("ollama_chat/m", url)

    async def app(question):
        return (await predict.acall(question=question)).answer

    return app


def plain_requests(url):
    import requests

    def ask(messages):
        body = {"model": "m", "messages": messages, "tools": TOOLS}
        return requests.post(f"{url}/v1/chat/completions", json=body).json()["choices"][0]["message"]

    return lambda question: chat_loop(question, ask)


def requests_in_an_executor(url):
    from concurrent.futures import ThreadPoolExecutor

    ask, pool = plain_requests(url), ThreadPoolExecutor(8)

    async def app(question):
        return await asyncio.get_running_loop().run_in_executor(pool, ask, question)

    return app


AGENTS = [
    *(openai_chat, openai_chat_stream, anthropic_messages, ollama_chat, gemini, langchain_openai, langchain_anthropic),
    *(langchain_ollama, langgraph_async, openai_agents, pydantic_ai, litellm_ollama, plain_requests),
    requests_in_an_executor,
]
ONE_CALL = [
    *(openai_async_responses_stream, ollama_async_generate, gemini_async_stream, litellm_async_stream),
    *(dspy_module, dspy_async),
]


def names_its_city(answer, expected):
    return f"{expected}: " in answer


def run(app, **options):
    results = evaluate(app, CASES, [names_its_city], max_concurrency=8, timeout=60, **options)
    assert [(row["status"], row["error"], row["flags"]) for row in results.rows()] == [("passed", None, [])] * 8
    assert not results.run.stray_calls and not results.run.unknown_calls
    return results


@pytest.mark.parametrize("build", AGENTS + ONE_CALL)
def test_record_rewrite_and_replay(build):
    steps = 2 if build in AGENTS else 1
    variant = {"replace": [{"old": "briefly", "new": "politely, 공손하게"}]}
    with ScriptedServer(Model()) as server:
        app = build(server.url)
        live, rewritten = run(app), run(app, variant=variant)

    assert len(server.requests) == 2 * 8 * steps
    for execution in live.executions():
        city, trace = execution.case.expected, execution.trace
        assert len(trace.calls) == steps
        for call in trace.calls:
            assert set(re.findall(r"in <(.+?)>", json.dumps(call.request, ensure_ascii=False))) == {city}
            assert (call.status, call.reply.error, call.replayed) == (200, None, False)
        assert f"{city}: " in trace.calls[-1].reply.text
        assert [(call.name, call.arguments) for call in trace.tool_calls] == [("weather", {"city": city})] * (steps - 1)
        assert all(f"sunny in <{city}>" in str(call.result) for call in trace.tool_calls)
    assert not any("POLITE" in row["output"] for row in live.rows())
    assert all("POLITE" in row["output"] for row in rewritten.rows())

    for recorded, options in ((live, {}), (rewritten, {"variant": variant})):
        replayed = run(app, offline=True, **options)
        assert (replayed.summary.calls.live, replayed.summary.calls.replayed) == (0, 8 * steps)
        for field in ("output", "tool_calls", "tokens"):
            assert [row[field] for row in replayed.rows()] == [row[field] for row in recorded.rows()]


@pytest.mark.parametrize("build", AGENTS)
def test_a_high_stakes_tool_never_reaches_the_agent(build):
    with ScriptedServer(lambda _: Answer(tool_calls=[("weather", {"city": "Lima"})])) as server:
        [row] = evaluate(build(server.url), CASES[:1], [names_its_city], high_stakes=["weather"]).rows()
    assert len(server.requests) == 1
    assert row["tool_calls"] == [{"name": "weather", "arguments": {"city": "Lima"}, "result": None, "blocked": True}]
    assert (row["status"], row["flags"]) == ("error", ["needs review"])


def test_a_high_stakes_tool_that_dspy_reads_from_text_is_stopped(server):
    import dspy

    ran = []
    agent = dspy.ReAct("question -> answer", [dspy.Tool(lambda city: ran.append(city), name="book")], max_iters=2)
    agent.set_lm(dspy.LM("ollama_chat/m", api_base=server.url))
    calls = [{"name": "book", "args": {"city": "Lima"}}, {"name": "submit", "args": {"answer": "Booked."}}]
    step = f"<next_thought>\nGo.\n</next_thought>\n<tool_calls>\n{json.dumps({'tool_calls': calls})}\n</tool_calls>"
    server.script = lambda _: step
    [row] = evaluate(agent, CASES[:1], [names_its_city], high_stakes=["book"]).rows()
    assert (ran, row["flags"]) == ([], ["needs review"])
    evaluate(agent, CASES[:1], [names_its_city])
    assert ran == ["Lima"]


@pytest.mark.parametrize("build", AGENTS + ONE_CALL)
def test_harmless_replies_get_through_when_they_are_held(build):
    with ScriptedServer(Model()) as server:
        run(build(server.url), high_stakes=["refund"])


def embedders(url):
    import dspy
    import litellm
    from langchain_ollama import OllamaEmbeddings
    from openai import OpenAI

    openai, google = OpenAI(base_url=f"{url}/v1", api_key=KEY), _gemini(url)
    options = {"api_base": f"{url}/v1", "api_key": KEY}
    return [
        lambda text: openai.embeddings.create(model="e", input=text).data[0].embedding,
        OllamaEmbeddings(model="e", base_url=url).embed_query,
        lambda text: google.models.embed_content(model="e", contents=text).embeddings[0].values,
        lambda text: litellm.embedding("openai/e", [text], **options).data[0]["embedding"],
        lambda text: dspy.Embedder("openai/e", **options)(text).tolist(),
    ]


def test_embeddings_are_recorded_and_replayed():
    def has_vectors(answer):
        return [len(vector) for vector in answer] == [8] * 5

    with ScriptedServer() as server:
        embed = embedders(server.url)

        def app(question):
            return [each(question) for each in embed]

        live = evaluate(app, CASES, [has_vectors], max_concurrency=8)
    replayed = evaluate(app, CASES, [has_vectors], max_concurrency=8, offline=True)
    assert (live.pass_rate, live.summary.calls.live, replayed.summary.calls.replayed) == (1, 40, 40)
    assert [row["output"] for row in replayed.rows()] == [row["output"] for row in live.rows()]


def dspy_cache(url, monkeypatch):
    import dspy
    from dspy.clients.cache import Cache

    monkeypatch.setitem(vars(dspy), "cache", Cache(True, True, "dspy-cache"))
    model = dspy.LM("openai/m", api_base=f"{url}/v1", api_key=KEY)
    return lambda question: str(model(question))


def langchain_global_cache(url, monkeypatch):
    from langchain_core import caches, globals
    from langchain_ollama import ChatOllama

    monkeypatch.setattr(globals, "_llm_cache", caches.InMemoryCache())
    return lambda question: asyncio.run(ChatOllama(model="m", base_url=url).ainvoke(question)).text


def langchain_chat_cache(url, monkeypatch):
    from langchain_core.caches import InMemoryCache
    from langchain_ollama import ChatOllama

    model = ChatOllama(model="m", base_url=url, cache=InMemoryCache())
    return lambda question: model.invoke(question).text


def langchain_text_cache(url, monkeypatch):
    from langchain_core.caches import InMemoryCache
    from langchain_ollama import OllamaLLM

    model = OllamaLLM(model="m", base_url=url, cache=InMemoryCache())
    return lambda question: model.invoke(question)


def litellm_cache(url, monkeypatch):
    import litellm

    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    options = {"api_base": f"{url}/v1", "api_key": KEY}
    return lambda question: litellm.completion("openai/m", opening(question), **options).choices[0].message.content


@pytest.mark.parametrize(
    "build", [dspy_cache, langchain_global_cache, langchain_chat_cache, langchain_text_cache, litellm_cache]
)
def test_a_framework_cache_is_neither_read_nor_written(build, server, monkeypatch):
    server.script = lambda _: f"sample {len(server.requests)}"
    app = build(server.url, monkeypatch)
    before = app("cached")
    assert app("cached") == before

    cases = [{"question": "cached"}, {"question": "new"}]
    results = evaluate(app, cases, [lambda answer: "sample" in answer], num_repetitions=3)
    assert len({before, *(row["output"] for row in results.rows())}) == 7
    assert results.summary.calls.live == 6

    assert app("cached") == before
    assert "sample 8" in app("new")


@pytest.mark.parametrize("build", [openai_chat, plain_requests, gemini_async_stream, dspy_module])
def test_a_call_that_goes_to_another_server_names_that_server(build):
    with ScriptedServer(Model()) as own, ScriptedServer() as other:
        other.script = own.script
        run(build(own.url), servers=[own.url, other.url])
    assert {request.headers["host"] for request in other.requests} == {other.url.removeprefix("http://")}
