"""Who may read the dashboard, and who may write to it."""

from hmac import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from evaltap.core.urls import is_loopback

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer, a browser sends our own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def guard(token: str | None) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            host, port = request.url.host or "", request.url.port
        except ValueError:
            raise web.HTTPBadRequest(text="The Host header is not an address.") from None
        if token:
            _require_token(request, token, f"evaltap-{port}")
        elif not is_loopback(host):
            # Another site can point its own name at 127.0.0.1, and would then count as our origin.
            raise web.HTTPForbidden(text="Open the dashboard at the address that `evaltap view` printed.")
        origin = request.headers.get("Origin")
        is_own = origin in (f"http://{request.host}", f"https://{request.host}")
        if not is_own and (origin or request.method not in ("GET", "HEAD")):
            raise web.HTTPForbidden(text="Only the dashboard's own pages may send this.")
        return await handler(request)

    return check


def _require_token(request: web.Request, token: str, cookie: str) -> None:
    def is_right(given: str) -> bool:
        return compare_digest(given.encode(errors="replace"), token.encode())

    if is_right(request.query.get("token", "")):
        # Out of the address bar, so that a copied link does not carry it.
        moved = web.HTTPSeeOther("/" + str(request.rel_url.without_query_params("token")).lstrip("/"))
        moved.set_cookie(cookie, token, httponly=True, samesite="Lax")
        raise moved
    if not is_right(request.cookies.get(cookie, "")):
        raise web.HTTPForbidden(text="This dashboard needs its token. Open the link that `evaltap view` printed.")
