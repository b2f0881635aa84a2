"""Whether a tool call went wrong."""

import re
from typing import Any

from evaltap.core.trace import ToolCall
from evaltap.text.jsontext import data_or_text
from evaltap.text.normalise import normalise

_ERROR_TEXT = (
    r"(?i)\W{0,3}(?:(?:(?-i:[\w.]*(?:Error|Exception))|error|exception"
    r"|(?:tool|execution|api|http|validation) error|failed|failure|fatal"
    r"|오류|에러|실패|エラー|错误|錯誤|失败)(?: \d{3})?\s*(?:[:!(\]>\n]|- |\.?\Z)"
    r"|traceback \(most recent|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|\d+ validation errors? for"
    r"|error (?:in|while|when|executing|invoking|calling|running|code)\b|(?:failed|unable) to\b|unknown tool"
    r"|(?:http )?[45]\d\d:? (?:bad|unauthorized|forbidden|not found|too many|internal|service|gateway|client|server)"
    r"|(?:request |connection )?timed out|permission denied|\S+ is not a valid tool"
    # A dict as Python prints it.
    r"|(?<=\A\{)[^{\[]{0,150}?'(?:error': (?!None|False|''|0|\[\]|\{\})|(?:ok|success)': False|status': 'error')"
    r"|[^\n.]{0,30}(?:(?:오류|에러)가 발생(?:했|하였)|에 실패(?:했|하였)|エラーが発生しました|发生错误))"
)


def tool_failed(call: ToolCall) -> bool:
    """The call was marked as failed, or its result reads as an error. A call that the tap stopped never ran."""
    return not call.blocked and (call.failed or _reads_as_error(call.result))


def _reads_as_error(result: Any) -> bool:
    result = data_or_text(result)
    if isinstance(result, str):
        return re.match(_ERROR_TEXT, normalise(result.lstrip()[:200]).rstrip()) is not None
    if isinstance(result, list):
        return any(_is_text_block(block) and _reads_as_error(block) for block in result)
    if not isinstance(result, dict):
        return False
    if _is_text_block(result):
        return _reads_as_error(result.get("text"))
    return (
        any(result.get(key) for key in ("error", "is_error", "isError", "exception"))
        or (isinstance(result.get("errors"), list) and bool(result["errors"]))
        or any(result.get(key) is False for key in ("ok", "success"))
        # "failed" may be the true status of an order that was looked up.
        or result.get("status") in ("error", "ERROR")
        # Gemini's clients wrap a plain result.
        or (result.keys() in ({"result"}, {"output"}) and _reads_as_error(*result.values()))
    )


def _is_text_block(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "text"
