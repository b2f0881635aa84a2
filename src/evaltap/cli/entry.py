"""The list of commands, and how the process ends."""

import errno
import os
import sys
from importlib import import_module
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from evaltap.cli.output import Finished, complain, exit_now, print_json, take_standard_output
from evaltap.core.version import __version__

# The reader, such as `head`, has had enough. As for SIGPIPE: 0 would be a pass.
_READER_LEFT = 141
# Each command's module in this folder, and its function.
_COMMANDS = {
    "Start": {"demo": "starting.demo", "init": "starting.init", "schema": "starting.schema"},
    "Run": {"run": "running.run", "score": "running.score"},
    "Compare": {
        "compare": "comparing.compare",
        "prefer": "comparing.prefer",
        "baseline": "comparing.baseline",
        "ablate": "comparing.ablate",
        "expand": "comparing.expand",
    },
    "Tune": {"optimize": "optimizing.optimize"},
    "Trust": {
        "label": "calibrating.label",
        "calibrate": "calibrating.calibrate",
        "audit": "auditing.audit",
        "bundle": "auditing.bundle",
    },
    "Production": {"proxy": "monitoring.proxy", "monitor": "monitoring.monitor"},
    "Look": {
        "view": "viewing.view",
        "list": "inspecting.list_runs",
        "show": "inspecting.show",
        "prompts": "inspecting.prompts",
        "report": "inspecting.report",
        "export": "inspecting.export",
    },
    "Tidy": {"delete": "housekeeping.delete", "prune": "housekeeping.prune"},
}


def build_app(wanted: str | None = None) -> App:
    """Registering a command takes time, so if the wanted one exists, it is the only one."""
    is_known = any(wanted in commands for commands in _COMMANDS.values())
    app = App(
        name="evaltap",
        help="Test, compare and tune the LLM app you actually ship, without changing it.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for position, (name, place) in enumerate(commands.items()):
            if name == wanted or not is_known:
                module, _, attribute = place.partition(".")
                function = getattr(import_module(f"evaltap.cli.{module}"), attribute)
                app.command(function, name=name, group=group, sort_key=position)
    return app


def run_command() -> NoReturn:
    try:
        command, arguments, _ = build_app(next(iter(sys.argv[1:]), None)).parse_args(
            exit_on_error=False, print_error=False
        )
    except CycloptsError as error:
        _fail(f"{error} See `{' '.join(['evaltap', *(error.command_chain or ()), '--help'])}`.", 2)
    if command.__module__.startswith("evaltap"):
        take_standard_output()
        del sys.argv[1:]  # An app that parses its arguments on import must not be given ours.
    try:
        outcome = command(*arguments.args, **arguments.kwargs)
        if not sys.stdout.closed:  # An app may close it.
            sys.stdout.flush()
    except BrokenPipeError:
        os._exit(_READER_LEFT)
    except BaseException as error:  # noqa: BLE001 - an uncaught one would exit with 1, which means "the gate failed"
        _fail_with(error)
    if isinstance(outcome, Finished) and outcome.left_work_running:
        exit_now(outcome.exit_code)
    _leave(outcome.exit_code if isinstance(outcome, Finished) else 0)


def _fail_with(error: BaseException) -> NoReturn:
    import traceback

    from evaltap.core.errors import EvaltapError, InputError, Unavailable

    if isinstance(error, KeyboardInterrupt):
        _fail("Interrupted.", 3)
    if isinstance(error, EvaltapError):
        _fail(str(error), 2 if isinstance(error, InputError | Unavailable) else 3)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        complain(f"Cannot write: {error.strerror}. Check the disk's free space.")
        os._exit(3)  # Flushing standard output on the way out would fail again.
    if isinstance(error.__context__, BrokenPipeError):  # rich turns it into an exit with 1.
        os._exit(_READER_LEFT)
    _fail(f"{''.join(traceback.format_exception(error))}This is a fault in evaltap. Please report it.", 3)


def _fail(message: str, exit_code: int) -> NoReturn:
    message = complain(message)
    if "--json" in sys.orig_argv:
        print_json({"error": message})
    _leave(exit_code)


def _leave(exit_code: int) -> NoReturn:
    if "evaltap.usercode" not in sys.modules:  # No code of the user's was loaded.
        sys.exit(exit_code)
    from evaltap.usercode.exits import leave_with

    leave_with(exit_code)
