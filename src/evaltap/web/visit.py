"""One request, as the pages see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from yarl import URL

from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_CASES
from evaltap.core.run import Run
from evaltap.engine.reading import Execution
from evaltap.report.html.cases import execution_at
from evaltap.report.html.rendering import served_page
from evaltap.store import Store
from evaltap.web.derived import Derived


class Missing(InputError):
    """The address names something that the store does not have."""


@dataclass
class Visit:
    store: Store
    derived: Derived
    url: URL
    # From the path, the query and the form.
    given: Mapping[str, str]
    # What the addresses of this store's runs begin with. An optimisation has a store of its own.
    root: str = ""

    def text(self, name: str) -> str:
        return self.given.get(name, "")

    def number(self, name: str, default: int = 0, least: int = 0, most: int = MAX_CASES) -> int:
        text = self.text(name) or str(default)
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise InputError(f"`{name}` must be a whole number from {least:,} to {most:,}.")
        return int(text)

    def offset(self, page_size: int) -> int:
        return (self.number("page", 1, least=1) - 1) * page_size

    def run(self, name: str = "run", suite: str | None = None) -> Run:
        try:
            return self.store.find(self.text(name), suite)
        except InputError as error:
            raise Missing(str(error)) from None

    def execution(self, run: Run, position: int, repeat: int, *, whole: bool = True) -> Execution:
        if repeat < run.repeats and (found := execution_at(self.store.executions(run), position, repeat, whole=whole)):
            return found
        raise Missing(f"Run {run.id} has no such case, or has not reached it yet.")

    def changed(self, **changes: object) -> str:
        """This address with other parameters, on its first page unless they say otherwise."""
        merged = {**self.url.query, "page": "", **changes}
        return str(self.url.with_query({name: str(value) for name, value in merged.items() if value != ""}))

    def page(self, template: str, status: int = 200, /, **values: Any) -> web.Response:
        html = served_page(template, visit=self, root=self.root, **values)
        return web.Response(text=html, content_type="text/html", status=status)


Page = Callable[[Visit], web.Response]


def moved(address: str | URL) -> web.Response:
    return web.Response(status=303, headers={"Location": str(address)})


def download(html: str, name: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.html"'}
    return web.Response(text=html, content_type="text/html", headers=headers)
