"""Templates to HTML. Every value is escaped, and nothing here or in a template marks a user's text as safe."""

from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evaltap.core.words import counted
from evaltap.report import blocks
from evaltap.report.case_view import why_not
from evaltap.report.html import texts
from evaltap.report.html.cases import input_preview


def stylesheet() -> str:
    return files(__package__).joinpath("templates/style.css").read_text("utf-8")


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: blocks.visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (blocks.percent, blocks.span, blocks.points, blocks.p_text, blocks.duration, blocks.preview)
    made.filters |= {
        each.__name__: each for each in (*filters, texts.fields, texts.marked, counted, input_preview, why_not)
    }
    made.filters |= {
        "number": "{:,}".format,
        "kind": lambda block: type(block).__name__,
        "when": when,
        "along": lambda share: f"{100 * share:.2f}%",
    }
    return made


def when(time: str | float) -> str:
    """In this machine's zone, from ISO 8601 or Unix time."""
    moment = datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time, UTC)
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def served_page(template: str, **values: Any) -> str:
    return environment().get_template(f"{template}.html").render(values, served=True)


def standalone_page(template: str, **values: Any) -> str:
    """One file with no script, no link to the dashboard, and a policy that lets it load nothing."""
    style = stylesheet()
    digest = b64encode(sha256(style.encode()).digest()).decode()
    page = environment().get_template(f"{template}.html")
    return page.render(values, served=False, root="", style=Markup(style), style_digest=digest)
