"""What the providers really send and accept. Each test names where its expected value was read."""

import pytest

from evaltap.core.jsondata import to_json
from evaltap.core.trace import Reply
from evaltap.core.variant import AgentEdit, Example, ToolUse, Variant
from evaltap.tap.prices import Pricer
from evaltap.wire import CHAT_FORMATS, FORMATS, Message

EXAMPLE = Example("q", "a", [ToolUse("find", {"n": 1}, "found")])
TOOLS = [{"name": "find", "input_schema": {"type": "object"}}]


def read(name, document):
    return FORMATS[name].read_reply(200, to_json(document))


def chat_replies(finish_reason="stop", content="Half", **fields):
    """Whole, and streamed."""
    whole, chunk = (
        {"choices": [{key: {"content": content}, "finish_reason": finish_reason}], **fields}
        for key in ("message", "delta")
    )
    stream = b"data: %s\n\ndata: [DONE]\n\n" % to_json(chunk)
    return [read("openai-chat", whole), FORMATS["openai-chat"].read_reply(200, stream)]


def rewritten(name, variant, model="m", **fields):
    request = {"model": model, "messages": [{"role": "user", "content": "hi"}], **fields}
    return FORMATS[name].rewrite("/", request, variant)[1]


def call_ids(request):
    return [call.id for message in FORMATS["anthropic"].messages(request) for call in message.tool_calls]


@pytest.mark.parametrize("reason", ["error", "abort", "aborted", "insufficient_system_resource", "network_error"])
def test_a_reply_that_the_server_gave_up_on_is_an_error(reason):
    """vLLM's FINISH_REASON_STRINGS, DeepSeek's finish reasons, and LiteLLM's _FINISH_REASON_MAP."""
    assert {(reply.text, reason in reply.error) for reply in chat_replies(reason)} == {("", True)}


def test_gemini_s_limit_for_one_request_cuts_a_reply_short():
    """google.genai.types.FinishReason."""
    assert read("gemini", {"candidates": [{"finishReason": "CONTINUATION"}]}).cut_short


def test_mistral_s_reasoning():
    """litellm.llms.mistral.chat.transformation."""
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Yes"}]
    assert {(reply.reasoning, reply.text) for reply in chat_replies(content=content)} == {("Hm", "Yes")}


@pytest.mark.parametrize(("completion", "whole"), [(4, 109), (9, 109), (9, 0), (9, 101)])
def test_reasoning_that_only_the_total_counts(completion, whole):
    """LiteLLM's XAIChatConfig.fold_reasoning_tokens_into_completion."""
    usage = {"prompt_tokens": 100, "completion_tokens": completion, "total_tokens": whole}
    assert {reply.output_tokens for reply in chat_replies(usage=usage)} == {9}


@pytest.mark.parametrize("candidates", [4, 9])
def test_gemini_s_thoughts_count_once(candidates):
    """LiteLLM's is_candidate_token_count_inclusive."""
    usage = {"promptTokenCount": 100, "thoughtsTokenCount": 5, "totalTokenCount": 109}
    reply = read("gemini", {"candidates": [{}], "usageMetadata": usage | {"candidatesTokenCount": candidates}})
    assert reply.output_tokens == 9


def test_other_names_for_cached_tokens():
    """litellm.types.utils.Usage."""
    usage = {"prompt_tokens": 100, "prompt_cache_hit_tokens": 60, "cache_creation_input_tokens": 30}
    assert {(reply.cached_tokens, reply.cache_write_tokens) for reply in chat_replies(usage=usage)} == {(60, 30)}


def test_gemini_s_long_model_names_have_a_price():
    origin, reply = "https://generativelanguage.googleapis.com", Reply(input_tokens=10, output_tokens=10)
    short, long = (Pricer("openai", origin, f"{start}gemini-2.5-flash").cost(reply) for start in ("", "models/"))
    assert long == short > 0


@pytest.mark.parametrize(
    ("model", "name"),
    [(model, "max_completion_tokens") for model in ("o1", "o4-mini", "gpt-5", "gpt-5.1-mini")]
    + [(model, "max_tokens") for model in ("gpt-4o", "gpt-35-turbo", "gpt-oss:20b", "olmo2", "mistral-large")],
)
def test_the_token_limit_has_the_name_that_the_model_takes(model, name):
    """`max_tokens` in openai.types.chat.completion_create_params."""
    requests = [
        CHAT_FORMATS["openai"].build_request(model, [Message("user", "hi")], {"max_tokens": 9}),
        rewritten("openai-chat", Variant(params={"max_tokens": 9}), model),
        rewritten("openai-chat", Variant(model=model), max_tokens=9),
    ]
    assert [FORMATS["openai-chat"].params(request) for request in requests] == [{name: 9}] * 3


def test_anthropic_gets_no_example_calls_without_tools():
    """LiteLLM's AnthropicConfig.transform_request."""
    turns = rewritten("anthropic", Variant(examples=[EXAMPLE]))["messages"]
    assert [turn["content"] for turn in turns] == ["q", "a", "hi"]


def test_example_calls_never_share_an_id():
    variant = Variant(examples=[EXAMPLE] * 60, agents=[AgentEdit("hi", examples=[EXAMPLE] * 60)])
    ids = call_ids(rewritten("anthropic", variant, tools=TOOLS))
    assert len(set(ids)) == 120
    assert {(len(each), each.isalnum()) for each in ids} == {(9, True)}


@pytest.mark.parametrize(
    ("model", "reasoning"),
    [("deepseek-v4-pro", " "), ("kimi-k2.5", " "), ("moonshotai/kimi-k2", None), ("gpt-4o", None)],
)
def test_examples_carry_reasoning_only_where_it_is_demanded(model, reasoning):
    """LiteLLM's DeepSeekChatConfig._fill_reasoning_content and MoonshotChatConfig.fill_reasoning_content."""
    turns = rewritten("openai-chat", Variant(examples=[EXAMPLE]), model)["messages"]
    assert [turn.get("reasoning_content") for turn in turns] == [None, reasoning, None, reasoning, None]


def test_anthropic_s_hour_long_cache_costs_twice_the_input_price():
    """anthropic.types.CacheCreation, and the price list."""
    usage = {"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    pricer = Pricer("anthropic", "https://api.anthropic.com", "claude-sonnet-4-5")
    cost = pricer.cost(read("anthropic", {"content": [], "usage": usage}))
    assert cost == pytest.approx(2 * pricer.cost(Reply(input_tokens=1000)))
