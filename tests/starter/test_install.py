import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds and installs the wheel")
def test_the_wheel_works_with_only_its_own_dependencies():
    run("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", PROJECT)
    run("uv", "venv", "--python", sys.executable, "fresh")
    run("uv", "pip", "install", "--python", "fresh", *Path("dist").glob("*.whl"))
    evaltap = shutil.which("evaltap", path="fresh/Scripts" if sys.platform == "win32" else "fresh/bin")

    run(evaltap, "init")
    assert "4 of 4 passed" in run(evaltap, "run")
