"""Embeddings, which are recorded and replayed but never rewritten."""

from abc import abstractmethod

from evaltap.core.trace import Reply
from evaltap.wire.body import document, unreadable
from evaltap.wire.fields import Json, count, mapping, mappings, string, total
from evaltap.wire.format import Format
from evaltap.wire.gemini import Google
from evaltap.wire.ollama import Ollama
from evaltap.wire.openai_chat import OpenAI


class _Embeddings(Format):
    is_embedding = True

    def streams(self, path: str, request: Json) -> bool:
        return False

    def _read(self, body: bytes, reply: Reply) -> None:
        answer = document(body)
        if not any(isinstance(answer.get(k), list | dict) for k in ("data", "embedding", "embeddings", "predictions")):
            raise unreadable(body)
        reply.model = string(answer.get("model")) or None
        reply.input_tokens = self._tokens(answer)
        reply.output_tokens = None if reply.input_tokens is None else 0

    @abstractmethod
    def _tokens(self, answer: Json) -> int | None: ...


class OpenAIEmbeddings(_Embeddings, OpenAI):
    name = "openai-embeddings"
    suffixes = ("/embeddings",)
    content_keys = frozenset({"model", "input"})

    def fits(self, path: str, request: Json) -> bool:
        return bool(self.model(path, request)) and isinstance(request.get("input"), str | list)

    def _tokens(self, answer: Json) -> int | None:
        usage = mapping(answer.get("usage"))
        return count(usage.get("prompt_tokens", usage.get("total_tokens")))


class OllamaEmbeddings(_Embeddings, Ollama):
    name = "ollama-embeddings"
    suffixes = ("/api/embed", "/api/embeddings")
    content_keys = frozenset({"model", "input", "prompt", "options"})

    def fits(self, path: str, request: Json) -> bool:
        text = request.get("input" if path.endswith("/api/embed") else "prompt")
        return isinstance(request.get("model"), str) and isinstance(text, str | list)

    def _tokens(self, answer: Json) -> int | None:
        return count(answer.get("prompt_eval_count"))


class GeminiEmbeddings(_Embeddings, Google):
    name = "gemini-embeddings"
    suffixes = (":embedContent", ":batchEmbedContents", ":predict")
    content_keys = frozenset({"model", "content", "requests", "instances"})

    def fits(self, path: str, request: Json) -> bool:
        if path.endswith(":predict"):  # Vertex AI serves all kinds of model there.
            return "embedding" in self.model(path, request) and "instances" in request
        return "content" in request or "requests" in request

    def _tokens(self, answer: Json) -> int | None:
        vectors = [mapping(prediction.get("embeddings")) for prediction in mappings(answer.get("predictions"))]
        counts = [mapping(vector.get("statistics")).get("token_count") for vector in vectors]
        return total(mapping(answer.get("usageMetadata")).get("promptTokenCount"), *counts)
