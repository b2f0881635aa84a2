"""The routes, and the server's life."""

import asyncio
import errno
import secrets
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from evaltap.core.errors import InputError, StoreError
from evaltap.core.urls import is_loopback
from evaltap.report.html.rendering import environment, stylesheet
from evaltap.store import Store
from evaltap.store.store import DASHBOARD_FILE
from evaltap.web import auditing, comparing, labelling, monitoring, optimizing, runs
from evaltap.web.derived import Derived, NotReady
from evaltap.web.guard import HEADERS, guard
from evaltap.web.visit import Missing, Page, Visit

_USUAL_PORT = 7414
_STATIC = {"dashboard.js": "text/javascript", "icon.svg": "image/svg+xml"}


def _static(visit: Visit) -> web.Response:
    name = visit.text("file")
    if name == "style.css":
        return web.Response(text=stylesheet(), content_type="text/css")
    if name not in _STATIC:
        return _unknown(visit)
    return web.Response(text=files(__package__).joinpath("static", name).read_text("utf-8"), content_type=_STATIC[name])


def _unknown(visit: Visit) -> web.Response:
    raise Missing("There is no page at this address.")


# An optimisation's own runs have these too.
_OF_ANY_STORE: dict[str, Page] = {
    "/runs/{run}": runs.one_run,
    "/runs/{run}/report": runs.run_download,
    "/runs/{run}/cases/{position}": runs.one_case,
    "/runs/{run}/cases/{position}/whole": runs.whole_case,
    "/compare": comparing.compare,
    "/compare/report": comparing.comparison_download,
}

_ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "/", runs.run_list),
    *(("GET", path, page) for path, page in _OF_ANY_STORE.items()),
    ("GET", "/runs/{run}/audit", auditing.audit),
    ("POST", "/runs/{run}/audit", auditing.start_audit),
    ("GET", "/runs/{run}/audit/report", auditing.audit_download),
    ("GET", "/runs/{run}/labelling", labelling.start),
    ("GET", "/runs/{run}/label", labelling.label),
    ("POST", "/runs/{run}/label", labelling.save_label),
    ("GET", "/runs/{run}/calibration", labelling.calibration),
    ("POST", "/runs/{run}/calibration", labelling.keep_calibration),
    ("GET", "/calibration", labelling.calibration_list),
    ("GET", "/ablations", comparing.ablation_list),
    ("GET", "/ablations/{ablation}", comparing.one_ablation),
    ("GET", "/ablations/{ablation}/report", comparing.ablation_download),
    ("GET", "/optimizations", optimizing.optimization_list),
    ("GET", "/optimizations/{optimization}", optimizing.one_optimization),
    ("GET", "/optimizations/{optimization}/files/{name}", optimizing.winner_file),
    *(("GET", "/optimizations/{optimization}" + path, optimizing.inside(page)) for path, page in _OF_ANY_STORE.items()),
    ("GET", "/monitoring", monitoring.monitoring),
    ("GET", "/static/{file}", _static),
    ("GET", "/{rest:.*}", _unknown),
]


def _answer(page: Page, home: Path, derived: Derived, url: URL, given: dict[str, str]) -> web.Response:
    # A connection each, so that a label waiting for a run's write lock holds up no other page.
    with Store(home) as store:
        visit = Visit(store, derived, url, given)
        try:
            return page(visit)
        except NotReady as work:
            return visit.page("waiting", 202, work=str(work))
        except Missing as error:
            return visit.page("problem", 404, title="Not found", problem=str(error), runs=store.runs(5))
        except (InputError, StoreError) as error:
            status = 400 if isinstance(error, InputError) else 500
            return visit.page("problem", status, title="That did not work", problem=str(error), runs=[])


def _application(home: Path, derived: Derived, token: str | None) -> web.Application:
    def handler(page: Page) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
            given = {**request.query, **form, **request.match_info}
            return await asyncio.to_thread(_answer, page, home, derived, request.rel_url, given)

        return handle

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    application = web.Application(middlewares=[guard(token)])
    application.on_response_prepare.append(add_headers)
    application.add_routes(web.route(method, path, handler(page)) for method, path, page in _ROUTES)
    return application


def serve_dashboard(
    run: str | None = None,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: bool = False,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the store until Ctrl-C. `on_ready` gets the link to `run`, or to the list of runs.

    On any address but loopback, or with `token`, only those who have that link are let in.
    """
    secret = secrets.token_urlsafe(24) if token or not is_loopback(host) else None
    with Store() as store, closing(Derived()) as derived:
        path = f"/runs/{store.find(run).id}" if run else "/"
        for name in environment().list_templates(["html"]):
            environment().get_template(name)
        with _listen(host, port) as listener:
            shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
            address = URL.build(scheme="http", host=shown, port=listener.getsockname()[1])
            link = str(address.with_path(path).with_query({"token": secret} if secret else {}))
            (store.home / DASHBOARD_FILE).write_text(str(address))
            try:
                with suppress(KeyboardInterrupt):
                    asyncio.run(_serve(_application(store.home, derived, secret), listener, lambda: on_ready(link)))
            finally:
                (store.home / DASHBOARD_FILE).unlink(missing_ok=True)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, _USUAL_PORT if port is None else port), family=family)
    except (OSError, OverflowError) as error:
        if port is None and isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        raise InputError(f"Cannot listen on {host}: {error}.", "Give another --host or --port.") from None


async def _serve(application: web.Application, listener: socket.socket, on_ready: Callable[[], object]) -> None:
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(4))
    with suppress(NotImplementedError, RuntimeError):  # Windows, or not the main thread.
        loop.add_signal_handler(signal.SIGTERM, stopped.set)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            loop.add_signal_handler(signal.SIGHUP, stopped.set)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        on_ready()
        await stopped.wait()
    finally:
        await runner.cleanup()
