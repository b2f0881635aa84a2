"""Which HTTP requests are model calls, and in which format. A path may have any prefix, and a query."""

from evaltap.wire.anthropic import Anthropic
from evaltap.wire.embeddings import GeminiEmbeddings, OllamaEmbeddings, OpenAIEmbeddings
from evaltap.wire.fields import Json
from evaltap.wire.format import ChatFormat, Format
from evaltap.wire.gemini import Gemini
from evaltap.wire.ollama import OllamaChat, OllamaGenerate
from evaltap.wire.openai_chat import OpenAIChat
from evaltap.wire.openai_responses import OpenAIResponses

CHAT_FORMATS: dict[str, ChatFormat] = {chat.provider: chat for chat in (OpenAIChat(), OllamaChat(), Anthropic())}
FORMATS: dict[str, Format] = {
    known.name: known
    for known in (
        *CHAT_FORMATS.values(),
        *(OpenAIResponses(), OllamaGenerate(), Gemini()),
        *(OpenAIEmbeddings(), OllamaEmbeddings(), GeminiEmbeddings()),
    )
}

# Routes that name their model in the path, each with a piece that such a path has.
_MODEL_IN_PATH = {
    "/model/": ("/invoke", "/invoke-with-response-stream", "/converse", "/converse-stream"),  # Bedrock
    "/models/": (":predict", ":rawPredict", ":streamRawPredict", ":generateText", ":predictLongRunning"),  # Vertex AI
    "/deployments/": ("/completions", "/images/generations", "/audio/speech"),  # Azure
    "endpoints/": ("/invocations", "/invocations-response-stream", ":predict", ":rawPredict"),  # SageMaker, Databricks
}
# Routes that an app may have too, so that the body must name a model and hold a prompt.
_MODEL_IN_BODY = (
    *("/completions", "/complete", "/chat", "/generate", "/embed", "/rerank", "/interactions", "/moderations"),
    *("/responses/compact", "/images/generations", "/audio/speech", "/generation", "/conversations"),
)
_PROMPT_KEYS = ("prompt", "messages", "message", "input", "inputs", "texts", "documents", "contents")
# Routes that need no model, each with the keys that mark its body: llama.cpp, Hugging Face's TGI, batches.
_MARKED = {
    "/v1/completions": ("prompt",),
    "/completion": ("prompt",),
    "/infill": ("input_prefix",),
    "/generate": ("inputs", "parameters"),
    "/generate_stream": ("inputs",),
    "/messages/batches": ("requests",),
    "/batches": ("input_file_id", "endpoint"),
    ":batchGenerateContent": ("batch",),
}
_SUFFIXES = (
    *(suffix for known in FORMATS.values() for suffix in known.suffixes),
    *(suffix for suffixes in _MODEL_IN_PATH.values() for suffix in suffixes),
    *_MODEL_IN_BODY,
    *_MARKED,
)


def _route(path: str) -> str:
    return path.partition("?")[0].rstrip("/")


def may_be_model_call(path: str) -> bool:
    """False if the body need not be read: neither `detect` nor `looks_like_model_call` would accept it."""
    return _route(path).endswith(_SUFFIXES)


def detect(path: str, request: Json) -> Format | None:
    route = _route(path)
    for known in FORMATS.values():
        if route.endswith(known.suffixes) and known.fits(route, request):
            return known
    return None


def looks_like_model_call(path: str, request: Json) -> bool:
    """Whether a model would run, in a format that we know or not. Counting tokens and listing models run none."""
    route = _route(path)
    if "count-tokens" in route:
        return False
    names_model = isinstance(request.get("model"), str) and any(request.get(key) for key in _PROMPT_KEYS)
    return (
        detect(path, request) is not None
        or (names_model and route.endswith(_MODEL_IN_BODY))
        or any(piece in route and route.endswith(suffixes) for piece, suffixes in _MODEL_IN_PATH.items())
        or any(route.endswith(suffix) and all(key in request for key in keys) for suffix, keys in _MARKED.items())
    )
