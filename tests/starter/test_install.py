import shutil
import subprocess
import sys
import zipfile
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
    [wheel] = Path("dist").glob("*.whl")
    source = PROJECT / "src"
    files = {each.relative_to(source) for each in source.rglob("*") if each.is_file() and each.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        assert files - set(map(Path, archive.namelist())) == set()

    run("uv", "venv", "--python", sys.executable, "fresh")
    run("uv", "pip", "install", "--python", "fresh", wheel)
    evaltap = shutil.which("evaltap", path="fresh/Scripts" if sys.platform == "win32" else "fresh/bin")

    run(evaltap, "init")
    assert "4 of 4 passed" in run(evaltap, "run")
