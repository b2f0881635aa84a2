"""Notice that a server dropped part of a prompt to fit its context, as Ollama does without a word.

Ollama first drops old messages whole. If the rest is still too long, it keeps exactly as many tokens as its context
holds. It reports the tokens that it kept, cached ones included.
"""

import re

from evaltap.core.trace import Reply
from evaltap.wire.fields import Json, count
from evaltap.wire.format import Format

# Common tokenizers never join two words in one token. A tenth is left for those that now and then do.
_TOKENS_PER_WORD = 0.9
# Chat templates may drop a little.
_SLACK = 100
# Chinese and Japanese have no spaces. Eight of their characters make a word: a set phrase can be one token.
_UNSPACED = r"\u3040-\u30ff\u4e00-\u9fff"
# Not \W, which would split Hindi and Thai at every vowel.
_PUNCTUATION = r"\x00-/:-@\[-^`{-\xbf\u2000-\u2bff\u3000-\u303f\uff00-\uffef"
_WORD = rf"[{_UNSPACED}]{{1,8}}|[^\s{_UNSPACED}{_PUNCTUATION}]+(?:['’][a-z]+)?"


def prompt_was_cut(format: Format, request: Json, reply: Reply, context_size: int | None = None) -> bool:
    """Whether the prompt filled the context, or the server counted fewer tokens than any tokenizer could make of it.

    `context_size` is the server's default, if known. Without it or a `num_ctx`, only a large cut can be proved.
    """
    if not reply.input_tokens or reply.error is not None or format.is_embedding:
        return False
    if format.provider == "ollama":
        context_size = count(format.params(request).get("num_ctx")) or context_size
    if reply.input_tokens == context_size:
        return True
    # Templates leave out the reasoning of earlier replies.
    texts = [m.text.rpartition("</think>")[2] if m.role == "assistant" else m.text for m in format.messages(request)]
    most_words = (reply.input_tokens + _SLACK) / _TOKENS_PER_WORD
    return sum(map(len, texts)) > most_words and sum(re.subn(_WORD, "", text)[1] for text in texts) > most_words
