"""What an Ollama server says of its models."""

from typing import Any

import msgspec

_LOOK_UP_SECONDS = 3


def ask_ollama(origin: str, model: str, listing: str = "tags") -> dict[str, Any]:
    """The model's entry in one of Ollama's lists. Empty if the server has none, or is not Ollama."""
    return entry_of(model, list_of(origin, listing) or [])


def list_of(origin: str, listing: str = "tags") -> list[dict[str, Any]] | None:
    """None if the server is not Ollama, or does not answer."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    scheme, _, host = origin.partition("://")
    connection = (HTTPSConnection if scheme == "https" else HTTPConnection)(host, timeout=_LOOK_UP_SECONDS)
    try:
        connection.request("GET", f"/api/{listing}")
        return msgspec.json.decode(connection.getresponse().read(), type=_Listing).models
    except (OSError, HTTPException, msgspec.DecodeError):
        return None
    finally:
        connection.close()


def entry_of(model: str, entries: list[dict[str, Any]]) -> dict[str, Any]:
    names = (model.lower(), f"{model.lower()}:latest")
    return next((entry for entry in entries if str(entry.get("name")).lower() in names), {})


class _Listing(msgspec.Struct):
    models: list[dict[str, Any]]
