"""On a real file system of 20 MB, which only the test's own processes see."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commandline import PATIENCE_SECONDS
from echo_suites import app_suite

from evaltap import run_suite

HERE = Path(__file__).parent
MOUNTED = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=20m none disk && exec "$@"', "sh"]


@pytest.fixture
def on_a_small_disk():
    Path("disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*MOUNTED, "true"], capture_output=True, check=False).returncode:
        pytest.skip("`unshare` cannot mount a file system here")
    source = "def app(q):\n    print(q, file=open('log', 'a'), flush=True)\n    return q + ' ' * 100_000"
    app_suite(source, 60, checks=["contains"])

    def play(*scenes):
        command = [*MOUNTED, sys.executable, HERE / "small_disk.py", *scenes]
        variables = os.environ | {"PYTHONPATH": str(HERE.parent)}
        done = subprocess.run(
            command, capture_output=True, text=True, env=variables, timeout=2 * PATIENCE_SECONDS, check=False
        )
        assert done.returncode == 0, done.stderr

    return play


def test_running_and_pruning(on_a_small_disk):
    on_a_small_disk("a_run_stops_and_is_resumed", "pruning_makes_room")


def test_exports_reports_and_baselines(on_a_small_disk, monkeypatch):
    monkeypatch.setenv("EVALTAP_HOME", "roomy")
    run_suite("suite.yaml")
    on_a_small_disk("files_are_whole_or_as_they_were")
