"""The command that opens the dashboard."""

import sys

import evaltap
from evaltap.cli.output import write_text


def view(
    run: str | None = None,
    /,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: bool = False,
    no_browser: bool = False,
) -> None:
    """Open the dashboard, until Ctrl-C.

    Parameters
    ----------
    run
        Open at this run: an id, its first characters, a baseline's name, or latest.
    host
        The address to listen on. Any but loopback needs the token in the printed link.
    port
        By default 7414, or any free one if that is taken.
    token
        Ask for a token on loopback too, as on a machine that others use.
    no_browser
        Only print the link.
    """
    import threading
    import webbrowser

    def announce(link: str) -> None:
        write_text(f"{link}\n", None)
        if not no_browser and sys.stdin.isatty():
            # A text browser would otherwise hold up the server that it is waiting for.
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

    evaltap.serve_dashboard(run, host=host, port=port, token=token, on_ready=announce)
