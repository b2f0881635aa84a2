"""The request that puts a case to a service."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Meta, Struct

from evaltap.core.errors import InputError
from evaltap.core.jsondata import to_json
from evaltap.core.options import Problems
from evaltap.core.urls import require_http_url
from evaltap.text.templates import Template, as_text, is_template

_VARIABLE = r"\$\{(\w+)\}"
_Filler = Callable[[Mapping[str, Any]], Any]


class HttpSpec(Struct, frozen=True, omit_defaults=True):
    url: Annotated[str, Meta(description="May use ${VARIABLE} and, after the host, the case's inputs.")]
    method: Literal["POST", "PUT", "PATCH", "GET"] = "POST"
    headers: Annotated[dict[str, str], Meta(description="Write keys as ${VARIABLE}.")] = {}
    body: Annotated[Any, Meta(description="JSON whose texts are templates. By default, the inputs.")] = None
    answer: Annotated[str | None, Meta(description="The path to the answer in a JSON reply.")] = None
    tap_port: Annotated[int, Meta(ge=1, le=65535, description="Where the service sends its model calls.")] | None = None


class RequestTemplate:
    def __init__(self, spec: HttpSpec) -> None:
        problems = Problems()
        # What came from the environment, and so may be a key.
        self.secrets: list[str] = []
        self.url = problems.attempt(partial(self._expand, spec.url), "url") or ""
        self.headers = {
            name.lower(): problems.attempt(partial(self._header, name, value), "headers", name) or ""
            for name, value in spec.headers.items()
        }
        body = problems.attempt(partial(_compile, _written_body(spec.body)), "body")
        problems.raise_any()
        require_http_url(self.url)
        host = urlsplit(self.url).netloc
        if is_template(host):
            raise InputError("A case cannot choose the host.", "Use inputs in the path or query only.", path=("url",))
        self.secrets = [value for value in self.secrets if value not in host.rpartition("@")[2] and "://" not in value]
        self._url = problems.attempt(partial(Template, self.url, _url_piece), "url")
        self._in_query = spec.method == "GET"
        uses_url = self._in_query and self._url is not None and self._url.variables
        self._body: _Filler = body if body and spec.body is not None else (lambda _: {}) if uses_url else dict
        if not self._in_query:
            self.headers.setdefault("content-type", "application/json")
        self._content_type = self.headers.get("content-type", "").lower()
        if "json" in self._content_type and _is_broken_json(spec.body):
            problems.add("This body is text, not JSON.", 'Write a mapping: `body: {query: "{{ question }}"}`.', "body")
        problems.raise_any()

    def fill(self, inputs: Mapping[str, Any]) -> tuple[str, bytes | None]:
        """The URL and the body. The body is encoded after it is filled, so no value can change its shape."""
        assert self._url is not None
        url, body = self._url.render(inputs), self._body(inputs)
        if self._in_query:
            return url + ("&" if "?" in url else "?") + _form(body) if body else url, None
        if "x-www-form-urlencoded" in self._content_type:
            return url, _form(body).encode()
        return url, as_text(body).encode() if self._content_type.startswith("text/") else to_json(body)

    def _expand(self, text: str) -> str:
        def value_of(reference: re.Match[str]) -> str:
            if not (value := os.environ.get(reference[1], "").strip()):
                raise InputError(f"The variable {reference[1]} is not set.", "Set it.")
            self.secrets.append(value)
            return value

        return re.sub(_VARIABLE, value_of, text)

    def _header(self, name: str, written: str) -> str:
        if is_template(written):
            raise InputError("A header cannot use the case's inputs.", "Put them in `body` or `url`.")
        value = self._expand(written)
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
            raise InputError("This is not a valid header.", "Look for spaces in its name or line breaks in its value.")
        return value


def _written_body(body: Any) -> Any:
    """A body may be JSON in a text, as copied from a curl command."""
    try:
        return msgspec.json.decode(str(body)) if isinstance(body, str) else body
    except msgspec.DecodeError:
        return body


def _is_broken_json(body: Any) -> bool:
    return isinstance(_written_body(body), str) and not re.fullmatch(r"\{\{((?!\{\{).)*\}\}", body, re.DOTALL)


def _compile(written: Any) -> _Filler:
    if isinstance(written, dict):
        fields = {key: _compile(value) for key, value in written.items()}
        return lambda inputs: {key: fill(inputs) for key, fill in fields.items()}
    if isinstance(written, list):
        items = list(map(_compile, written))
        return lambda inputs: [fill(inputs) for fill in items]
    return Template(written).evaluate if isinstance(written, str) and is_template(written) else lambda _: written


def _url_piece(value: Any) -> str:
    if (text := as_text(value)) in (".", ".."):
        raise InputError(f"`{text}` in a URL would lead to another path.", "Send this input in `body`.")
    return quote(text, safe="")


def _form(body: Any) -> str:
    if not isinstance(body, dict):
        raise InputError("For a query or a form, `body` must be a mapping.", "Give each field a name.")
    return urlencode({name: as_text(value) for name, value in body.items()})
