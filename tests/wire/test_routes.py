import pytest

from evaltap.wire import detect, looks_like_model_call, may_be_model_call

TURNS = [{"role": "user", "content": "hi"}]
CHAT = {"model": "m", "messages": TURNS}


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/case/7/v1/chat/completions/", CHAT, "openai-chat"),
        ("/openai/deployments/d/chat/completions?api-version=1", {"messages": TURNS}, "openai-chat"),
        ("/openai/deployments/d/embeddings", {"input": [[1, 2]]}, "openai-embeddings"),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}, "openai-responses"),
        ("/messages", {**CHAT, "max_tokens": 5}, "anthropic"),
        ("/v1/messages?beta=true", CHAT, "anthropic"),
        ("/api/embeddings", {"model": "m", "prompt": "hi"}, "ollama-embeddings"),
        ("/api/embeddings", {"model": "m", "input": "hi"}, "openai-embeddings"),
        ("/v1/projects/p/locations/l/publishers/google/models/m:generateContent", {"contents": []}, "gemini"),
        ("/v1/publishers/google/models/text-embedding-005:predict", {"instances": []}, "gemini-embeddings"),
    ],
)
def test_known_formats(path, body, name):
    assert detect(path, body).name == name
    assert may_be_model_call(path)
    assert looks_like_model_call(path, body)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"model": "m", "prompt": "hi"}),
        ("/v1/complete", {"model": "m", "prompt": "hi"}),
        ("/openai/deployments/d/completions", {"prompt": "hi"}),
        ("/model/anthropic.claude-v2%3A1/converse-stream", {"messages": TURNS}),
        ("/model/amazon.titan/invoke", {"inputText": "hi"}),
        ("/v2/chat", CHAT),
        ("/v1/chat", {"model": "command-r", "message": "hi"}),
        ("/v1/publishers/anthropic/models/claude:streamRawPredict", {"messages": TURNS}),
        ("/completion", {"prompt": "hi"}),
        ("/v1beta/interactions", {"model": "m", "input": "hi"}),
        ("/v1/messages/batches", {"requests": []}),
    ],
)
def test_unknown_formats(path, body):
    assert detect(path, body) is None
    assert may_be_model_call(path)
    assert looks_like_model_call(path, body)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/chat", {"messages": TURNS}),
        ("/api/chat", {"message": "hi"}),
        ("/api/generate", {"prompt": "hi"}),
        ("/channels/1/messages", {"content": "hi"}),
        ("/messages", {"model": "sedan", "messages": ["hi"]}),
        ("/surveys/1/responses", {"input": "yes"}),
        ("/chain/invoke", {"input": "hi"}),
        ("/v1/messages/count_tokens", CHAT),
        ("/v1/responses/input_tokens", {"model": "m", "input": "hi"}),
        ("/v1beta/models/m:countTokens", {"contents": []}),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", CHAT),
        ("/v1/models", {}),
        ("/api/show", {"model": "m"}),
    ],
)
def test_other_traffic(path, body):
    assert detect(path, body) is None
    assert not looks_like_model_call(path, body)
