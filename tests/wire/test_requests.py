from copy import deepcopy

import httpx
import pytest

from evaltap.core.variant import Example, Replacement, Variant
from evaltap.wire import CHAT_FORMATS, FORMATS, Message

IMAGE = {"type": "image_url", "image_url": {"url": "data:old"}}
BARE = {
    "openai-chat": {"model": "m", "messages": [{"role": "user", "content": "hi"}]},
    "ollama-chat": {"model": "m", "messages": [{"role": "user", "content": "hi"}], "options": None},
    "anthropic": {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "hi"}]},
    "openai-responses": {"model": "m", "input": "hi"},
    "ollama-generate": {"model": "m", "prompt": "hi"},
    "gemini": {"contents": {"parts": {"text": "hi"}}},
}


def rewrite(name, request, **variant):
    before = deepcopy(request)
    _, new, changed = FORMATS[name].rewrite("/models/m:generateContent", request, Variant(**variant))
    assert request == before
    return new, changed


def chat(*turns):
    return {"model": "m", "messages": [{"role": role, "content": content} for role, content in turns]}


def said(name, request):
    return [(message.role, message.text) for message in FORMATS[name].messages(request)]


@pytest.mark.parametrize("part", ["system", "append_system"])
@pytest.mark.parametrize("name", BARE)
def test_a_system_prompt_is_added_and_removed(name, part):
    new, changed = rewrite(name, BARE[name], append_user="Go.", **{part: "Rules"})
    assert said(name, new) == [("system", "Rules"), ("user", "hi\n\nGo.")]
    assert changed == {part, "append_user"}
    assert rewrite(name, new, system="Rules")[1] == set()
    without, changed = rewrite(name, new, system="")
    assert (said(name, without), changed) == ([("user", "hi\n\nGo.")], {"system"})


@pytest.mark.parametrize("name", BARE)
def test_parts_that_change_nothing_are_not_reported(name):
    replace = [Replacement("absent", "x"), Replacement("hi", "hi")]
    model = f"{FORMATS[name].provider}/m"
    assert rewrite(name, BARE[name], system="", replace=replace, model=model, params={"seed": None})[1] == set()


def test_the_system_prompt_is_every_opening_system_message():
    request = chat(("developer", "a"), ("system", "b"), ("user", "hi"), ("system", "reminder"))
    new = rewrite("openai-chat", request, system="S")[0]
    assert new == chat(("developer", "S"), ("user", "hi"), ("system", "reminder"))
    appended = rewrite("openai-chat", request, append_system="S")[0]
    assert [turn["content"] for turn in appended["messages"]] == ["a", "b\n\nS", "hi", "reminder"]


def test_a_cache_mark_survives():
    marked = {"type": "text", "text": "b", "cache_control": {"type": "ephemeral"}}
    request = BARE["anthropic"] | {"system": [{"type": "text", "text": "a"}, marked]}
    assert rewrite("anthropic", request, system="S")[0]["system"] == [marked | {"text": "S"}]


def test_text_is_appended_to_the_latest_message_even_if_it_is_an_image():
    new = rewrite("openai-chat", chat(("user", "a"), ("assistant", "b"), ("user", [IMAGE])), append_user="Go.")[0]
    assert new == chat(("user", "a"), ("assistant", "b"), ("user", [IMAGE, {"type": "text", "text": "Go."}]))


def test_replacement_leaves_results_replies_and_data_alone():
    def request(text):
        fields = {"description": {"description": text, "default": {"description": "old"}, "enum": ["old"]}}
        tool = {"function": {"name": "old", "description": text, "parameters": {"properties": fields}}}
        user = [{"type": "text", "text": text}, IMAGE]
        return chat(("system", text), ("user", user), ("assistant", "old"), ("tool", "old")) | {"tools": [tool]}

    replace = [Replacement("old", r"새 \1")]
    assert rewrite("openai-chat", request("old old"), replace=replace) == (request(r"새 \1 새 \1"), {"replace[0]"})


@pytest.mark.parametrize(("old", "new"), [("Be kind.\n\n  Be brief.", "Be\nquick."), ("kind.", "kind.\nBe fair.")])
def test_replacement_gives_what_dspy_would_have_sent(server, old, new):
    import dspy

    def request(instructions):
        model = dspy.LM("ollama_chat/m", api_base=server.url, cache=False)
        dspy.Predict(dspy.Signature("question -> answer", instructions))(question="Why?", lm=model)
        return server.requests[-1].body

    server.script = lambda request: '{"answer": "Because."}'
    before = "Answer.\nBe kind.\n\n  Be brief."
    after = rewrite("openai-chat", request(before), replace=[Replacement(old, new)])[0]
    assert after == request(before.replace(old, new))


def test_what_a_previous_response_carries_is_not_sent_again():
    request = {"model": "m", "previous_response_id": "r", "input": [{"type": "function_call_output", "output": "x"}]}
    variant = {"system": "S", "append_system": "A", "append_user": "U", "examples": [Example("q", "a")]}
    assert rewrite("openai-responses", request, **variant) == (request, set())
    new = rewrite("openai-responses", request | {"instructions": "I"}, **variant)[0]
    assert new == request | {"instructions": "S\n\nA"}


def test_examples_are_text_for_ollama_generate():
    new = rewrite("ollama-generate", BARE["ollama-generate"], examples=[Example("q", "a")])[0]
    assert new["prompt"] == "User: q\nAssistant: a\n\nhi"


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("openai-chat", {"max_tokens": 9, "stop": "x", "top_p": 1}),
        ("openai-responses", {"max_output_tokens": 9, "stop": "x", "top_p": 1}),
        ("anthropic", {"max_tokens": 9, "stop_sequences": ["x"], "top_p": 1}),
        ("ollama-chat", {"options": {"num_predict": 9, "stop": ["x"], "top_p": 1}}),
        ("gemini", {"generationConfig": {"maxOutputTokens": 9, "stopSequences": ["x"], "topP": 1}}),
    ],
)
def test_params_go_where_the_format_keeps_them(name, added):
    new, changed = rewrite(name, BARE[name], params={"max_tokens": 9, "stop": "x", "top_p": 1})
    assert (new, changed) == (BARE[name] | added, {"params"})
    removed = rewrite(name, new, params={"top_p": None})[0]
    assert len(FORMATS[name].params(removed)) == 2


def test_params_follow_the_apps_own_spelling():
    new = rewrite("openai-chat", chat() | {"max_completion_tokens": 5}, params={"max_tokens": 9})[0]
    assert new == chat() | {"max_completion_tokens": 9}
    new = rewrite("gemini", {"contents": [], "generation_config": {"top_p": 0}}, params={"topP": 1})[0]
    assert new == {"contents": [], "generation_config": {"top_p": 1}}
    new = rewrite("ollama-chat", chat(), params={"think": False, "options": {"num_ctx": 8}})[0]
    assert new == chat() | {"think": False, "options": {"num_ctx": 8}}


def test_only_the_formats_own_prefix_is_dropped():
    assert rewrite("ollama-chat", chat(), model="ollama/q:7b")[0]["model"] == "q:7b"
    assert rewrite("openai-chat", chat(), model="anthropic/claude")[0]["model"] == "anthropic/claude"


def test_geminis_schemas_become_json_schema():
    fields = {
        "type": {"type": "STRING", "nullable": True, "enum": ["A"]},
        "sizes": {"type": "ARRAY", "min_items": "1", "items": {"type": "INTEGER", "enum": ["1"]}},
    }
    declaration = {"name": "f", "parameters": {"type": "OBJECT", "properties": fields}}
    [tool] = FORMATS["gemini"].tools({"tools": [{"function_declarations": [declaration]}]})
    assert tool.schema["properties"] == {
        "type": {"type": ["string", "null"], "enum": ["A", None]},
        "sizes": {"type": "array", "minItems": 1, "items": {"type": "integer", "enum": [1]}},
    }
    assert declaration["parameters"]["type"] == "OBJECT"


def test_the_replay_form_drops_volatile_ids_only():
    def form(a="a", b="b", order=slice(None), argument="7", **more):
        calls = [{"id": id_, "function": {"name": "f", "arguments": {"id": argument}}} for id_ in (a, b)]
        results = [
            {"role": "tool", "tool_call_id": id_, "content": text}
            for id_, text in zip([a, b][order], "xy", strict=True)
        ]
        turns = [{"role": "assistant", "id": f"message-{a}", "tool_calls": calls}, *results]
        return FORMATS["openai-chat"].replay_form({"messages": turns, **more})

    assert form() == form("c", "d", prompt_cache_key="random")
    assert form() != form(order=slice(None, None, -1))
    assert form() != form(argument="8")


def test_the_replay_form_keeps_ids_of_what_the_server_holds():
    items = [{"type": "item_reference", "id": "i"}, {"type": "function_call_output", "call_id": "c", "output": "x"}]
    request = {"previous_response_id": "r", "input": items}
    assert FORMATS["openai-responses"].replay_form(request) == request


@pytest.mark.parametrize(("provider", "prefix"), [("openai", "/v1"), ("ollama", ""), ("anthropic", "")])
def test_our_own_calls(server, provider, prefix):
    form = CHAT_FORMATS[provider]
    body = form.build_request("m", [Message("system", "Rules"), Message("user", "안녕")], {"temperature": 0})
    response = httpx.post(server.url + prefix + form.path, json=body, headers=form.headers("secret"))
    assert form.read_reply(response.status_code, response.content).text == "안녕"
    [request] = server.requests
    assert (request.format, request.system, request.streams) == (form.name, "Rules", False)
    assert (request.headers["x-api-key"] or request.headers["authorization"]).endswith("secret")
    assert form.params(body) == {"temperature": 0} | ({"max_tokens": 4096} if provider == "anthropic" else {})
    assert not {"authorization", "x-api-key"} & form.headers(None).keys()
