"""The only servers that the proxy forwards to, and the variables that send an app to the proxy instead."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.core.urls import ollama_url, require_http_url, split_url
from evaltap.datasets import read_text

# For each vendor: its address, and the variables that clients read, with the vendor's own first.
_VENDORS = {
    "openai": ("https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE")),
    "anthropic": ("https://api.anthropic.com", ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")),
    "ollama": ("http://127.0.0.1:11434", ("OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL", "OLLAMA_CHAT_API_BASE")),
    "gemini": ("https://generativelanguage.googleapis.com", ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE")),
}
# Some clients add the version only to their built-in address, and so leave it out once we set their variable.
_VERSIONS = {"anthropic": "/v1", "gemini": "/v1beta"}
_UNVERSIONED = ("/messages", "/models")


class Upstream(Struct, frozen=True):
    variable: str
    # The base URL that the app would have used.
    url: str
    origin: str
    # What follows the origin. The app keeps it, since clients look for a `/v1` at the end of their base URL.
    rest: str
    # From a user name and password in the URL.
    authorization: str | None
    version: str

    def url_of(self, path: str) -> str:
        route = path.removeprefix(self.rest)
        if self.version and route.startswith(_UNVERSIONED) and not self.rest.endswith(self.version):
            return self.origin + self.rest + self.version + route
        return self.origin + path


def app_environment(folder: Path) -> dict[str, str]:
    """The variables as an app in this folder would have them.

    Loaders of `.env` leave a set variable alone. Ours would hide the file's, and send prompts meant for a private
    server to the vendor.
    """
    if not (file := folder / ".env").is_file():
        return dict(os.environ)
    from dotenv import dotenv_values

    written = dotenv_values(stream=StringIO(read_text(file)))
    return {name: value for name, value in written.items() if value} | dict(os.environ)


def find_upstreams(environment: Mapping[str, str], named: Mapping[str, str]) -> dict[str, Upstream]:
    """By their name in the proxy's paths. `named` has the suite's variables and URLs."""
    for variable in named:
        if not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII):
            fix = "Give the variable that the app reads its model's base URL from."
            raise InputError("This is not the name of a variable.", fix, path=("upstreams", variable))
    upstreams, others = {}, dict(named)
    for vendor, (default, variables) in _VENDORS.items():
        given = {each: url for each in variables if (url := others.pop(each, ""))}
        given = given or {each: url for each in variables if (url := environment.get(each, "").strip())}
        for variable in variables:
            # Clients read several of these in turn, so an unset one must lead where the set one did.
            url = given.get(variable) or next(iter(given.values()), default)
            upstream = upstream_at(
                variable,
                ollama_url(url) if vendor == "ollama" else url,
                "" if variable in given else _VERSIONS.get(vendor, ""),
            )
            upstreams[vendor if variable == variables[0] else variable] = upstream
    return upstreams | {variable: upstream_at(variable, url) for variable, url in others.items()}


def upstream_at(variable: str, url: str, version: str = "") -> Upstream:
    try:
        require_http_url(url)
    except InputError:
        fix = "Write it like http://localhost:8000/v1."
        raise InputError(f"{variable} is not a valid URL.", fix, path=("upstreams", variable)) from None
    parts = urlsplit(url)
    credentials = unquote(f"{parts.username}:{parts.password or ''}").encode()
    authorization = f"Basic {b64encode(credentials).decode()}" if parts.username else None
    rest = parts.path + f"?{parts.query}" * bool(parts.query)
    return Upstream(variable, url, split_url(url)[0], rest, authorization, version)
