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
