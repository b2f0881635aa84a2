"""The providers' wire formats, to and from trace steps. Pure functions, no I/O."""

from evaltap.wire.format import ChatFormat, Format
from evaltap.wire.message import Message
from evaltap.wire.routes import CHAT_FORMATS, FORMATS, detect, looks_like_model_call, may_be_model_call
from evaltap.wire.trajectory import read_transcript, tool_calls_of, tools_of
from evaltap.wire.truncation import prompt_was_cut

__all__ = [
    "CHAT_FORMATS",
    "FORMATS",
    "ChatFormat",
    "Format",
    "Message",
    "detect",
    "looks_like_model_call",
    "may_be_model_call",
    "prompt_was_cut",
    "read_transcript",
    "tool_calls_of",
    "tools_of",
]
