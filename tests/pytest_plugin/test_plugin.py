import os
import subprocess
import sys

from commandline import write
from suites import prompt_suite

from evaltap import run_suite, save_baseline


def pytest(*arguments):
    # Only our plugin, since the others in this environment take seconds to import.
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "evaltap", "-q", *arguments]
    # Either would change what pytest prints.
    env = {name: value for name, value in os.environ.items() if name not in ("CI", "PYTEST_ADDOPTS")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
    return done.returncode, done.stdout.strip().rpartition("\n")[2].partition(" in ")[0], done.stdout


def third_fails(request):
    return "no" if request.user == "c2" else "yes"


def test_each_case_is_a_test_and_the_suite_runs_once(server):
    server.script = third_fails
    code, counts, output = pytest(prompt_suite(server, 4))
    assert (code, counts, len(server.requests)) == (1, "2 failed, 3 passed", 4)
    assert "case[c2]" in output and "output: no" in output


def test_a_failure_within_the_gate_is_expected(server):
    server.script = third_fails
    prompt_suite(server, 4, name="films.evaltap", gate={"min_pass_rate": 0.75})
    assert pytest()[:2] == (0, "4 passed, 1 xfailed")


def test_only_the_selected_cases_run_and_each_must_pass(server):
    server.script = third_fails
    suite = prompt_suite(server, 4, gate={"min_pass_rate": 0})
    assert (pytest(suite, "-k", "c2")[:2], len(server.requests)) == ((1, "1 failed, 4 deselected"), 1)


def test_xdist_runs_a_gated_suite_once_and_still_selects_cases(server):
    server.script = third_fails
    arguments = prompt_suite(server, 4), "-p", "xdist", "-n", "2"
    assert (pytest(*arguments)[:2], len(server.requests)) == ((1, "1 failed"), 4)
    assert (pytest(*arguments, "-k", "c1 or c2")[:2], len(server.requests)) == ((1, "1 failed, 1 passed"), 6)


def test_against_a_baseline_offline(server):
    server.script = third_fails
    save_baseline(run_suite(prompt_suite(server, 4)), name="main")
    outcome = pytest("suite.yaml", "--evaltap-against", "main", "--evaltap-offline")
    assert (outcome[:2], len(server.requests)) == ((0, "4 passed, 1 xfailed"), 4)


def test_a_wrong_suite_is_a_collection_error_with_its_line():
    write({"suite.yaml": "target: {recorded: said}\ncases: [{said: a}]\nchecks: [equal]\n"})
    code, _, output = pytest("suite.yaml")
    assert (code, "suite.yaml:3" in output) == (2, True)


def test_other_test_runs_load_nothing_of_ours():
    test = """
        import sys
        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("evaltap", "msgspec"))}
            assert ours == {"evaltap", "evaltap.core", "evaltap.core.version", "evaltap.pytest_plugin"}
    """
    write({"test_other.py": test, "compose.yaml": "target: x"})
    assert pytest()[:2] == (0, "1 passed")
