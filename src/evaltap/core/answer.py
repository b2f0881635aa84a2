"""Which part of an output is the answer."""

import re
from typing import Any

from evaltap.core.errors import Unanswered

_TAGS = "think|thinking|thought|reasoning"
# Mistral's and gpt-oss's blocks, by their opening and their closing, as a server without a parser passes them on.
_OTHER_BLOCKS = {"[think]": r"\[/think\]", "<|channel|>analysis": r"<\|channel\|>final<\|message\|>"}
_OPENING = re.compile(rf"\s*+(<({_TAGS})>|{'|'.join(map(re.escape, _OTHER_BLOCKS))})", re.IGNORECASE)
# Only these two are taken for reasoning in mid-text: an answer may be XML with a <reasoning> element.
_INNER_BLOCK = re.compile(r"<(think|thinking)>.*?(</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_JSON_STARTS = ("{", "[", "```json")
_UNCLOSED = "the answer is incomplete: its reasoning block is never closed"


def answer_of(output: Any) -> Any:
    """The returned text or value; of a dict, its `output`, its last assistant message or its only value."""
    if isinstance(output, dict):
        if "output" in output:
            output = output["output"]
        elif _is_transcript(output.get("messages")):
            output = output["messages"]
        elif len(output) == 1:
            [output] = output.values()
    if _is_transcript(output):
        output = next((message for message in reversed(output) if _role(message) == "assistant"), None)
    if _role(output) == "assistant":
        output = _text_of(output)
    if output is None:
        raise Unanswered("the app gave no answer")
    return without_reasoning(output) if isinstance(output, str) else output


def transcript_in(output: Any) -> list[dict[str, Any]] | None:
    """The list of chat messages that an output is, or holds under one of its keys."""
    candidates = output.values() if isinstance(output, dict) else (output,)
    return next(filter(_is_transcript, candidates), None)


def without_reasoning(text: str) -> str:
    if "<" not in text and "[" not in text:
        return text
    start = 0
    while opening := _OPENING.match(text, start):
        pattern = f"</{opening[2]}>" if opening[2] else _OTHER_BLOCKS.get(opening[1].lower(), "(?!)")
        closing = re.compile(pattern, re.IGNORECASE).search(text, opening.end())
        if closing is None:
            raise Unanswered(_UNCLOSED)
        start = closing.end()
    answer = text[start:]
    if not answer.lstrip().startswith(_JSON_STARTS):  # Tags inside JSON strings are data.
        # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
        lone = "(?i)</think>" if "<thought>" in answer.lower() else "(?i)</think>|</thought>"
        answer = re.split(lone, _INNER_BLOCK.sub(_drop_block, answer))[-1]
    if len(answer) == len(text):
        return text
    if not answer.strip():
        raise Unanswered("the reply holds reasoning but no answer")
    return answer.strip()


def _drop_block(block: re.Match[str]) -> str:
    if not block[2]:
        raise Unanswered(_UNCLOSED)
    return ""


def _role(message: Any) -> str | None:
    """The role of an OpenAI or LangChain message; None for any other value."""
    if not isinstance(message, dict) or not ("content" in message or "tool_calls" in message):
        return None
    role = message.get("role", message.get("type"))
    if role in ("assistant", "ai", "AIMessageChunk"):
        return "assistant"
    return role if role in ("user", "human", "system", "developer", "tool", "function") else None


def _is_transcript(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _role(value[-1]) is not None


def _text_of(message: dict[str, Any]) -> Any:
    content = message.get("content")
    if not isinstance(content, list):
        return content or None
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    texts = [b.get("text", "") for b in blocks if isinstance(b, dict) and b.get("type") in ("text", "output_text")]
    return "".join(texts) or None
