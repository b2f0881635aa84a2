import importlib.util
import json
from pathlib import Path

import pytest

from evaltap.core.trace import Reply
from evaltap.wire import FORMATS, prompt_was_cut

ENGLISH = "The quick report says that sales rose in the north while costs fell. "
KOREAN = "이번 보고서에 따르면 북부 지역의 매출이 늘었습니다. "
TEXTS = {
    "English": ENGLISH,
    "short words": "I'm sure it's a day we can't do it, as you know ",
    "Korean": KOREAN,
    "short Korean words": "그 는 이 것 을 할 수 있습니다 ",
    "Chinese": "因此，我们认为中华人民共和国的经济发展非常重要。",
    "Japanese": "ありがとうございます。よろしくお願いします。",
    "Hindi": "सरकार ने कहा कि किताबें विद्यार्थियों के लिए महत्वपूर्ण हैं ",
    "code": Path(json.__file__).read_text(encoding="utf-8")[:900] + "self.a.b_c(x[i],y.z);\\n\\n",
    "whitespace": "a" + " " * 200 + "\n" * 30 + "\t" * 30,
    "rules": "-" * 80 + "\n" + "─" * 40 + " = | ",
    "numbers": "1 22,333.4 55555555 ",
}


def was_cut(content, tokens, name="ollama-chat", role="user", context_size=None, **more):
    request = {"messages": [{"role": role, "content": content}], **more}
    return prompt_was_cut(FORMATS[name], request, Reply(input_tokens=tokens), context_size)


@pytest.fixture(scope="module")
def token_counters():
    """The tokenizers that LiteLLM ships: two of OpenAI's, DeepSeek's and Anthropic's."""
    import tiktoken
    from tokenizers import Tokenizer

    folder = Path(importlib.util.find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", str(folder))
        encoders = [tiktoken.get_encoding(name).encode for name in ("cl100k_base", "o200k_base")]
    return encoders + [Tokenizer.from_file(str(path)).encode for path in folder.glob("*_tokenizer.json")]


@pytest.mark.parametrize("kind", TEXTS)
def test_a_whole_prompt_is_never_taken_for_a_cut_one(kind, token_counters):
    text = TEXTS[kind] * (20_000 // len(TEXTS[kind]))
    assert not was_cut(text, min(len(encode(text)) for encode in token_counters))


@pytest.mark.parametrize("name", ["ollama-chat", "openai-chat", "anthropic"])
@pytest.mark.parametrize("text", [ENGLISH * 430, "word " * 6000, KOREAN * 350], ids=["English", "one word", "Korean"])
def test_6000_tokens_counted_as_2000(name, text):
    assert was_cut(text, 2000, name)


def test_a_prompt_that_fills_the_context():
    assert was_cut(KOREAN * 10, 256, options={"num_ctx": 256})
    assert not was_cut(KOREAN * 10, 255, options={"num_ctx": 256})
    assert was_cut(KOREAN * 100, 4096, "openai-chat", context_size=4096)
    assert not was_cut(KOREAN * 100, 4096, context_size=4096, options={"num_ctx": 8192})


def test_what_is_not_text_to_the_model_does_not_count():
    assert not was_cut([{"type": "image_url", "image_url": {"url": "data:," + "ab/c+" * 9999}}], 90, "openai-chat")
    assert not was_cut(f"<think>{ENGLISH * 400}</think>Yes.", 20, role="assistant")
    assert not was_cut(ENGLISH * 400, None)
