"""What in the app's last request can support an answer: not the question, the model's words or few-shot examples."""

import re
from collections.abc import Iterator

from evaltap.core.check import Context
from evaltap.core.jsondata import leaves
from evaltap.wire import FORMATS, Message

_QUESTION_KEYS = ("question", "query", "input", "message", "prompt", "질문")
_ASKS, _ANSWERS = (
    "question|q|query|input|user|human|질문|입력|사용자",
    "answer|a|output|assistant|ai|response|답변|답|출력",
)
_MARKUP = r"[ \t#*>-]*+"
_ONLY_A_LABEL = re.compile(rf"(?i)\W*+(?:(?:{_ASKS})\W*+)?(?:(?:{_ANSWERS})\W*+)?")
_RECEIPT = re.compile(
    r"(?i)\b(?:ok|okay|underst(?:oo|an)d|got it|noted|received|acknowledged|ready|thanks?|sure|i(?: have|'ve) read"
    r"|i(?: will|'ll) (?:only )?(?:use|answer))\b|^[네예]\b|알겠|확인했|읽었|이해했|숙지"
)
_LONGEST_RECEIPT = 200

_TAGGED_EXAMPLES = re.compile(r"(?is)<(examples?|예시)(?:[ _\d][^<>]{0,80})?>.*?(?:</\1[_\d]{0,4}>|\Z)")
# The optimiser's own form. It always ends the system prompt, and its answers may run to several paragraphs.
_APPENDED_EXAMPLES = re.compile(r"(?m)^Examples:\n\nInput: ")
_EXAMPLES_HEADING = re.compile(
    rf"(?im)^{_MARKUP}[\[(]?(?:[^\n:]{{0,60}}?(?:\bexamples?\b|예시|예제)[^\n:]{{0,60}}:[ *\r]*+$"
    r"|(?:few-shot )?(?:examples?|예시|예제)[ \d*\])\r]*+(?::|$))"
)
_ASKING = re.compile(rf"(?i)\b(?:{_ASKS})\**+:")
# With the lines that go on from it, up to a blank one, a label or a passage.
_ANSWERING = re.compile(
    rf"(?im)^{_MARKUP}(?:{_ANSWERS})\**+:\**+[ \t]*+\n?[ \t]*+\S.*+(?:\n(?![ \t\r]*+$|\[|[^\n:]{{1,30}}:).++)*+"
)

_Exchange = list[Message]


def prompt_context(context: Context) -> list[str]:
    calls = (call for call in context.trace.app_calls if call.format in FORMATS)
    requests = [messages for call in calls if (messages := FORMATS[call.format].messages(call.request))]
    if not requests:
        return []
    inputs = context.case.inputs
    asked = _texts([value for key, value in inputs.items() if key.lower() in _QUESTION_KEYS or len(inputs) == 1])
    said = _texts([turn.user for turn in context.trace.turns])
    exchanges = list(_exchanges(requests[-1]))
    first = _first_of_the_case(exchanges, said[-1:] or asked)
    # The case's own conversation was either held in this execution, or given in its inputs.
    held = {_user_text(last) for *_, last in map(_exchanges, requests[:-1])}
    given = [text for text in (*_texts(inputs), *said) if text not in _user_text(exchanges[-1])]
    texts = [
        message.text if message.role == "tool" else _without_examples(message.text)
        for at, exchange in enumerate(exchanges)
        for is_own in [at >= first or _is_own(_user_text(exchange), held, given)]
        for message in exchange
        if message.role == "system" or (is_own and message.role != "assistant")
    ]
    for question in (*asked, *said):
        texts = _without_last(question, texts)
    return texts


def _texts(data: object) -> list[str]:
    return [leaf.strip() for leaf in leaves(data) if isinstance(leaf, str) and leaf.strip()]


def _exchanges(messages: list[Message]) -> Iterator[_Exchange]:
    """Each but the last ends with the model's answer."""
    start = 0
    for at, message in enumerate(messages[:-1], 1):
        if message.role == "assistant" and not message.tool_calls and messages[at].role in ("user", "system"):
            yield messages[start:at]
            start = at
    yield messages[start:]


def _user_text(exchange: _Exchange) -> str:
    return "\n".join(message.text for message in exchange if message.role == "user")


def _is_own(text: str, held: set[str], given: list[str]) -> bool:
    """An input must be most of the text, since a short one, such as a language, is in the examples too."""
    return text in held or any(2 * len(each) >= len(text) and each in text for each in given)


def _first_of_the_case(exchanges: list[_Exchange], questions: list[str]) -> int:
    """The exchange with the question or, if the question came alone, those that handed documents over just before."""
    texts = list(map(_user_text, exchanges))
    asking = (at for at in reversed(range(len(texts))) if any(question in texts[at] for question in questions))
    first = next(asking, len(texts) - 1)
    rest = texts[first]
    for question in questions:
        [rest] = _without_last(question, [rest])
    while first and _ONLY_A_LABEL.fullmatch(rest) and _is_handover(exchanges[first - 1]):
        first -= 1
    return first


def _is_handover(exchange: _Exchange) -> bool:
    reply = exchange[-1].text.strip()
    is_receipt = len(reply) <= _LONGEST_RECEIPT and "[" not in reply and _RECEIPT.search(reply) is not None
    return is_receipt and not any(message.role == "tool" for message in exchange)


def _without_examples(text: str) -> str:
    """Questions and answers under no heading may be a list of frequent questions, which is a source."""
    text = _APPENDED_EXAMPLES.split(_TAGGED_EXAMPLES.sub("\n", text), maxsplit=1)[0]
    if heading := _EXAMPLES_HEADING.search(text):
        end = max((answer.end() for answer in _ANSWERING.finditer(text, heading.end())), default=0)
        if _ASKING.search(text, heading.end(), end):
            return text[: heading.start()] + text[end:]
    return text


def _without_last(part: str, texts: list[str]) -> list[str]:
    """A short query may also occur in the passages, which come before it."""
    for index in reversed(range(len(texts))):
        before, found, after = texts[index].rpartition(part)
        if found:
            return [*texts[:index], before + after, *texts[index + 1 :]]
    return texts
