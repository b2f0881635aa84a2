import pytest
from commandline import evaltap
from echo_suites import app_suite


@pytest.mark.parametrize(
    "source",
    [
        "import os\ndef app(q):\n    os._exit(0)",
        "from os import _exit\ndef app(q):\n    _exit(0)",
        "import os\nos._exit(0)",
    ],
)
def test_an_app_that_ends_the_process_gives_no_verdict(source):
    done = evaltap("run", app_suite(source))
    assert (done.code, "called os._exit" in done.stderr) == (3, True)


def test_a_forked_worker_keeps_its_exit_code():
    source = "import os\ndef app(q):\n    if not (child := os.fork()):\n        os._exit(0)\n"
    assert evaltap("run", app_suite(source + "    return q if os.waitpid(child, 0)[1] == 0 else ''")).code == 0


@pytest.mark.parametrize(
    "set_up",
    [
        "import atexit, os; atexit.register(lambda: os._exit(0))",
        "import atexit, os; atexit.register(os._exit, 0)",
        "import threading; threading.Thread(target=threading.Event().wait).start()",
        "import sys; sys.stdout.close()",
    ],
)
def test_what_the_app_leaves_behind_does_not_change_how_the_command_ends(set_up):
    done = evaltap("run", app_suite(f"{set_up}\ndef app(q):\n    return 'wrong'"), "--json")
    assert (done.code, done.json["failed"]) == (1, 3)
