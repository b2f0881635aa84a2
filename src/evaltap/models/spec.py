"""A model as the user names it, and where that leads."""

import os
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from evaltap.core.errors import InputError
from evaltap.core.gate import Positive
from evaltap.core.urls import is_local, ollama_url, require_http_url
from evaltap.tap.prices import Price
from evaltap.wire import CHAT_FORMATS, ChatFormat

# What each vendor's SDK reads: the URL's variable, its default, and the key's variable.
_VENDORS = {
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "ollama": ("OLLAMA_HOST", "http://127.0.0.1:11434", "OLLAMA_API_KEY"),
}
# The SDK falls back on this one, which goes as a bearer token. Gateways hand out such tokens.
_ANTHROPIC_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
# How many calls at once a hosted model gets, unless the suite says.
HOSTED_CONCURRENCY = 8
_NAMED_PARAMS = ("temperature", "top_p", "max_tokens", "seed", "stop")


class ModelSpec(Struct, frozen=True, omit_defaults=True):
    name: Annotated[str, Meta(description="openai/NAME for any compatible server, ollama/NAME or anthropic/NAME.")]
    url: Annotated[str | None, Meta(description="The base URL. By default, what the vendor's SDK would use.")] = None
    key_env: Annotated[str | None, Meta(description="The environment variable that holds the key.")] = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    seed: int | None = None
    stop: list[str] | None = None
    params: Annotated[dict[str, Any], Meta(description="Any other request parameters, such as num_ctx.")] = {}
    rate_limit: Annotated[Positive | None, Meta(description="Requests a minute.")] = None
    retries: Annotated[int, Meta(ge=0, le=20, description="After a 429, a 5xx or a broken connection.")] = 4
    price: Annotated[Price | None, Meta(description="US dollars per million tokens, if not the list price.")] = None


class Endpoint(Struct, frozen=True):
    format: ChatFormat
    model: str
    url: str
    params: dict[str, Any]
    key: str | None
    # Where the key is, or would be, read from. None if no key may be sent.
    key_variable: str | None
    # Without a key, the call is sure to be refused.
    needs_key: bool
    # Headers that say whom to bill.
    account: dict[str, str]

    @property
    def is_local(self) -> bool:
        return is_local(self.url) or (self.format.provider == "ollama" and not self.key)

    @property
    def headers(self) -> dict[str, str]:
        if self.key and self.key_variable == _ANTHROPIC_TOKEN:
            return self.format.headers(None) | {"authorization": f"Bearer {self.key}"}
        return self.format.headers(self.key) | self.account


def resolve(spec: ModelSpec) -> Endpoint:
    provider, _, model = spec.name.partition("/")
    if provider not in _VENDORS or not model:
        fix = f"Write openai/{spec.name} for any OpenAI-compatible server, ollama/{spec.name} or anthropic/{spec.name}."
        raise InputError(f"The model `{spec.name}` names no provider.", fix, path=("name",))
    if spec.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w{0,63}", spec.key_env, re.ASCII):
        fix = "Put the key in an environment variable, and give that variable's name."
        raise InputError("This is not the name of a variable.", fix, path=("key_env",))
    url_variable, default_url, vendor_key = _VENDORS[provider]
    if provider == "anthropic" and not _setting(vendor_key) and _setting(_ANTHROPIC_TOKEN):
        vendor_key = _ANTHROPIC_TOKEN
    base = spec.url or os.environ.get(url_variable) or default_url
    format = CHAT_FORMATS[provider]
    # A suite may come from anyone, so the vendor's key never goes to an address that the suite chose.
    key_variable = spec.key_env or (None if spec.url else vendor_key)
    params = {name: value for name in _NAMED_PARAMS if (value := getattr(spec, name)) is not None} | spec.params
    return Endpoint(
        format,
        model,
        _join(ollama_url(base) if provider == "ollama" else base, format),
        params,
        _setting(key_variable or ""),
        key_variable,
        needs_key=bool(spec.key_env) or (not spec.url and base == default_url and provider != "ollama"),
        account=_openai_account() if provider == "openai" and not (spec.url or spec.key_env) else {},
    )


def _setting(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def _openai_account() -> dict[str, str]:
    return {header: value for header, variable in _OPENAI_ACCOUNT.items() if (value := _setting(variable))}


def _join(base: str, format: ChatFormat) -> str:
    require_http_url(base)
    parts = urlsplit(base)
    path = parts.path.rstrip("/").removesuffix(format.path)
    if format.provider != "openai":
        path = path.removesuffix("/v1").removesuffix("/api")
    elif not path and is_local(base):
        path = "/v1"
    return parts._replace(path=path + format.path).geturl()
