"""Notice that a server dropped part of a prompt to fit its context, as Ollama does without a word."""

import re

from evaltap.core.trace import Reply
from evaltap.wire.fields import Json
from evaltap.wire.format import Format

# Common tokenizers never join two words in one token. A tenth is left for those that now and then do.
_TOKENS_PER_WORD = 0.9
# Chat templates drop a little, and no context is so small that a shorter prompt would be cut.
_SLACK = 100
# Chinese and Japanese have no spaces. The most thrifty tokenizers average under two characters a token.
_WORD = r"[\u3040-\u30ff\u4e00-\u9fff]{1,4}|[^\W\u3040-\u30ff\u4e00-\u9fff]+(?:['’][a-z]+)?"


def prompt_was_cut(format: Format, request: Json, reply: Reply) -> bool:
    """Whether the server counted fewer tokens than any tokenizer could make of the prompt."""
    if not reply.input_tokens or reply.error is not None or format.is_embedding:
        return False
    # Templates leave out the reasoning of earlier replies.
    messages = format.messages(request)
    texts = [m.text.rpartition("</think>")[2] if m.role == "assistant" else m.text for m in messages]
    enough = (reply.input_tokens + _SLACK) / _TOKENS_PER_WORD
    return sum(map(len, texts)) > 2 * enough and sum(re.subn(_WORD, "", text)[1] for text in texts) > enough
