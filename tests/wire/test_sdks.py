"""The real SDKs talk to the scripted server. What they send and get is what the formats must read."""

import json

import anthropic
import ollama
import openai
import pytest
from google import genai
from scripted_formats import OUTPUT_TOKENS, Request, render
from scripted_server import Answer

from evaltap import wire
from evaltap.core.trace import ModelCall, Tool
from evaltap.core.variant import Example, Replacement, Variant

SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "A city"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Gets the weather", "parameters": SCHEMA}
SYSTEM, QUESTION = "Be brief.", "서울 날씨는?"
CALLS = [("weather", {"city": "서울"}), ("weather", {"city": "부산"})]
TEXT = "맑음 ☀\n\ndata: [DONE]\u2028끝"


def weather(city):
    return f"{city}: sunny"


# Each agent makes two steps, and returns the text of the last as its SDK read it.


def openai_chat_agent(url, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    options = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}

    def ask():
        if not stream:
            return client.chat.completions.create(**options, temperature=0.5).choices[0].message
        with client.chat.completions.stream(**options, temperature=0.5, stream_options={"include_usage": True}) as live:
            return live.get_final_completion().choices[0].message

    messages.append(message := ask())
    for call in reversed(message.tool_calls):
        result = weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return ask().content


def responses_agent(url, stream, chained=False):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0)
    options = {"model": "m", "instructions": SYSTEM, "tools": [{"type": "function", **FUNCTION}], "temperature": 0.5}

    def ask(**more):
        if not stream:
            return client.responses.create(**options, **more)
        with client.responses.stream(**options, **more) as live:
            return live.get_final_response()

    first = ask(input=QUESTION)
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": weather(**json.loads(item.arguments))}
        for item in reversed(first.output)
        if item.type == "function_call"
    ]
    if chained:
        return ask(input=results, previous_response_id=first.id).output_text
    return ask(input=[{"role": "user", "content": QUESTION}, *first.output, *results]).output_text


def anthropic_agent(url, stream):
    client = anthropic.Anthropic(base_url=url, api_key="key", max_retries=0)
    messages = [{"role": "user", "content": QUESTION}]
    tool = {"name": "weather", "description": "Gets the weather", "input_schema": SCHEMA}
    options = {"model": "m", "max_tokens": 99, "messages": messages, "tools": [tool]}
    options |= {"system": [{"type": "text", "text": SYSTEM}], "extra_body": {"temperature": 0.5}}

    def ask():
        if not stream:
            return client.messages.create(**options).content
        with client.messages.stream(**options) as live:
            return live.get_final_message().content

    blocks = ask()
    calls = [block for block in reversed(blocks) if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": weather(**call.input)} for call in calls]
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return ask()[-1].text


def ollama_agent(url, stream):
    client = ollama.Client(url)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    options = {"tools": [{"type": "function", "function": FUNCTION}], "options": {"temperature": 0.5}}

    def ask():
        reply = client.chat("m", messages, stream=stream, **options)
        return [chunk.message for chunk in (reply if stream else [reply])]

    calls = [call for message in ask() for call in message.tool_calls or []]
    messages.append({"role": "assistant", "tool_calls": calls})
    messages += [{"role": "tool", "content": weather(**call.function.arguments)} for call in calls]
    return "".join(message.content for message in ask())


def gemini_client(url):
    return genai.Client(api_key="key", vertexai=False, http_options={"base_url": url})


def gemini_agent(url, stream):
    client = gemini_client(url)
    contents = [{"role": "user", "parts": [{"text": QUESTION}]}]
    config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [FUNCTION]}], "temperature": 0.5}

    def ask():
        method = client.models.generate_content_stream if stream else client.models.generate_content
        reply = method(model="m", contents=contents, config=config)
        return [part for chunk in (reply if stream else [reply]) for part in chunk.candidates[0].content.parts]

    parts = ask()
    calls = [part.function_call for part in parts if part.function_call]
    results = [{"function_response": {"name": c.name, "response": {"result": weather(**c.args)}}} for c in calls]
    contents += [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]
    return "".join(part.text for part in ask() if not part.thought)


AGENTS = {
    "openai-chat": openai_chat_agent,
    "openai-responses": responses_agent,
    "anthropic": anthropic_agent,
    "ollama-chat": ollama_agent,
    "gemini": gemini_agent,
}


def two_steps(request):
    if request.tool_results:
        return Answer(TEXT, reasoning="생각 중", input_tokens=30)
    return Answer(tool_calls=CALLS, input_tokens=20)


def recorded(server):
    """The server's traffic as the formats read it."""
    calls = []
    for number, request in enumerate(server.requests, 1):
        found = wire.detect(request.path, request.body)
        assert found.name == request.format
        assert wire.may_be_model_call(request.path)
        assert found.streams(request.path, request.body) == request.streams
        body = render(request, server.script(request), number)[1]
        reply = found.read_reply(200, body if isinstance(body, bytes) else b"".join(body))
        calls.append(ModelCall(found.name, request.path, found.model(request.path, request.body), request.body, reply))
    return calls


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", AGENTS)
def test_an_agents_two_steps(server, name, stream):
    server.script = two_steps
    assert AGENTS[name](server.url, stream) == TEXT
    assert [(request.system, request.user) for request in server.requests] == [(SYSTEM, QUESTION)] * 2

    first, second = calls = recorded(server)
    assert (second.reply.text, second.reply.reasoning, second.reply.error) == (TEXT, "생각 중", None)
    assert (first.model, first.reply.model) == ("m", "m")
    assert (first.reply.input_tokens, first.reply.output_tokens) == (20, OUTPUT_TOKENS)
    results = [{"result": weather(**a)} if name == "gemini" else weather(**a) for _, a in CALLS]
    assert [(call.name, call.arguments) for call in wire.tool_calls_of(calls)] == CALLS
    assert [call.result for call in wire.tool_calls_of(calls)] == results
    assert [call.result for call in first.reply.tool_calls] == [None, None]
    assert wire.tools_of(calls) == [Tool("weather", "Gets the weather", SCHEMA)]

    form = wire.FORMATS[name]
    messages = form.messages(second.request)
    assert [message.role for message in messages] == ["system", "user", "assistant", "tool", "tool"]
    assert [message.text for message in messages[:2]] == [SYSTEM, QUESTION]
    assert form.params(second.request) == {"temperature": 0.5} | ({"max_tokens": 99} if name == "anthropic" else {})


@pytest.mark.parametrize("name", AGENTS)
def test_a_variant_is_the_same_on_every_step(server, name):
    server.script = two_steps
    AGENTS[name](server.url, False)
    replace = [Replacement("Gets", "Finds"), Replacement("A city", "A town"), Replacement("sunny", "wet")]
    variant = Variant(
        "New.", "More.", "Please.", replace, [Example("Q", "A")], model="other", params={"temperature": 0}
    )
    form = wire.FORMATS[name]
    for request in server.requests:
        path, body, changed = form.rewrite(request.path, request.body, variant)
        assert request.body == json.loads(request.raw)
        assert changed == {
            *("system", "append_system", "append_user", "examples", "model", "params", "replace[0]", "replace[1]")
        }
        seen = Request.read(path, {}, json.dumps(body).encode())
        assert (seen.system, seen.user, seen.model) == ("New.\n\nMore.", f"{QUESTION}\n\nPlease.", "other")
        assert seen.tool_results == request.tool_results
        assert [(m.role, m.text) for m in form.messages(body)[1:3]] == [("user", "Q"), ("assistant", "A")]
        [tool] = form.tools(body)
        assert (tool.description, tool.schema["properties"]["city"]["description"]) == ("Finds the weather", "A town")
        assert form.params(body)["temperature"] == 0


@pytest.mark.parametrize("name", AGENTS)
def test_two_runs_have_one_replay_form(server, name):
    server.script = two_steps
    for _ in range(2):
        AGENTS[name](server.url, False)
    forms = [wire.FORMATS[name].replay_form(request.body) for request in server.requests]
    assert forms[0] is server.requests[0].body
    assert forms[1] != forms[0]
    assert forms[1] == forms[3]
    assert all(request.body == json.loads(request.raw) for request in server.requests)


def test_results_sent_with_a_previous_response_id(server):
    server.script = two_steps
    assert responses_agent(server.url, False, chained=True) == TEXT
    assert [call.result for call in wire.tool_calls_of(recorded(server))] == ["서울: sunny", "부산: sunny"]


@pytest.mark.parametrize("stream", [False, True])
def test_ollama_generate(server, stream):
    server.script = lambda request: Answer(TEXT, cut_short=True)
    reply = ollama.Client(server.url).generate("m", QUESTION, system=SYSTEM, stream=stream)
    assert "".join(chunk.response for chunk in (reply if stream else [reply])) == TEXT
    [call] = recorded(server)
    assert (call.reply.text, call.reply.cut_short) == (TEXT, True)
    assert wire.FORMATS[call.format].messages(call.request) == [
        wire.Message("system", SYSTEM),
        wire.Message("user", QUESTION),
    ]


def test_embeddings(server):
    server.script = lambda request: Answer(input_tokens=3)
    local, google = ollama.Client(server.url), gemini_client(server.url)
    vectors = [
        openai.OpenAI(base_url=server.url, api_key="key").embeddings.create(model="m", input="글").data[0].embedding,
        local.embed("m", "글").embeddings[0],
        local.embeddings("m", "글").embedding,
        google.models.embed_content(model="m", contents="글").embeddings[0].values,
    ]
    assert len(vectors[0]) == 8
    assert all(vector == vectors[0] for vector in vectors)
    calls = recorded(server)
    assert [(c.model, c.reply.error, c.reply.input_tokens) for c in calls] == [
        ("m", None, n) for n in (3, 3, None, None)
    ]
    for call in calls:
        form = wire.FORMATS[call.format]
        assert form.is_embedding
        assert form.rewrite(call.url, call.request, Variant("S", model="x")) == (call.url, call.request, frozenset())


def test_an_azure_deployment_is_the_model(server):
    server.script = lambda request: Answer("hello")
    client = openai.AzureOpenAI(azure_endpoint=server.url, azure_deployment="live", api_key="k", api_version="1")
    client.chat.completions.create(model="ignored", messages=[{"role": "user", "content": "hi"}])
    [call] = recorded(server)
    assert call.model == "live"
    path = wire.FORMATS[call.format].rewrite(call.url, call.request, Variant(model="openai/next"))[0]
    assert path == "/openai/deployments/next/chat/completions?api-version=1"


SDK_ERRORS = (openai.APIError, anthropic.APIError, ollama.ResponseError, genai.errors.APIError)


@pytest.mark.parametrize("name", AGENTS)
def test_each_sdk_shows_our_refusal(server, name):
    server.script = lambda request: Answer(status=400, raw=wire.FORMATS[name].error_body("오프라인입니다"))
    with pytest.raises(SDK_ERRORS, match="오프라인입니다"):
        AGENTS[name](server.url, False)


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "openai-responses"])
def test_each_sdk_raises_an_error_in_mid_stream(server, name):
    server.script = lambda request: Answer("so far", error_in_body="out of memory")
    with pytest.raises(SDK_ERRORS, match="out of memory"):
        AGENTS[name](server.url, True)


def test_ollama_lists_the_models_that_were_called(server):
    client = ollama.Client(server.url)
    client.generate("tiny:1b", "hi")
    assert {model.model: model.digest for model in client.list().models}["tiny:1b"] == server.digest
    assert len(server.requests) == 1
