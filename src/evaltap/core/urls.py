"""Facts about a server's address."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from evaltap.core.errors import InputError


@lru_cache(maxsize=256)
def split_url(url: str) -> tuple[str, str]:
    """The origin and the path, without the credentials and the query, which may hold keys."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.path


def public_url(url: str) -> str:
    return "".join(split_url(url))


@lru_cache(maxsize=256)
def is_local(url: str) -> bool:
    """On this machine or its network, where a model server often answers one request at a time."""
    host = urlsplit(url).hostname or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".localhost", ".internal", ".lan"))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_http_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("This is not a valid URL.", "Write it like http://localhost:8000/path.", path=("url",))


def ollama_url(host: str) -> str:
    """The URL that Ollama's clients make of OLLAMA_HOST, which may be as little as `0.0.0.0` or `:11434`."""
    if "://" not in host:
        address, slash, path = host.strip().partition("/")
        name, colon, port = address.rpartition(":")
        if not colon or not port.isdigit():
            name, port = address, "11434"
        host = f"http://{name or '127.0.0.1'}:{port}{slash}{path}"
    return host.replace("//0.0.0.0", "//127.0.0.1").rstrip("/")
