"""Run by test_full_disk.py, with a file system of a few megabytes on `disk`. It fails by an assertion."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from commandline import evaltap

import evaltap as api

BALLAST = Path("disk/ballast")


def leave_free(size):
    BALLAST.unlink(missing_ok=True)
    with suppress(OSError), BALLAST.open("wb", buffering=0) as file:
        file.write(bytes(max(0, shutil.disk_usage("disk").free - size)))


def stops_clearly(done):
    assert (done.code, "free space" in done.text, "Traceback" in done.text) == (3, True, False), done


def files_are_whole_or_as_they_were():
    Path("disk/out").mkdir()
    for command, name in (("export", "rows.jsonl"), ("report", "report.html"), ("baseline", "main.json")):
        BALLAST.unlink(missing_ok=True)
        (path := Path("disk/out", name)).write_text("as it was")
        leave_free(0)
        stops_clearly(evaltap(command, "latest", "--out", path, env={"EVALTAP_HOME": "roomy"}))
        assert (path.read_text(), list(path.parent.iterdir())) == ("as it was", [path])
        path.unlink()
    leave_free(0)
    with Path("disk/out/redirected").open("wb") as out:
        command = [sys.executable, "-m", "evaltap", "export"]
        variables = os.environ | {"EVALTAP_HOME": "roomy"}
        done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True, env=variables, check=False)
    assert (done.returncode, "free space" in done.stderr, "Traceback" in done.stderr) == (3, True, False), done


def a_run_stops_and_is_resumed():
    leave_free(1_500_000)
    stops_clearly(evaltap("run"))
    BALLAST.unlink()
    finished = api.get_run().summary.passed
    assert 0 < finished < 60
    assert api.get_run().run.stopped == "it could not write to the store"
    Path("log").unlink()
    resumed = api.run_suite("suite.yaml", resume=True)
    assert (len(api.list_runs()), resumed.summary.passed) == (1, 60)
    assert len(Path("log").read_text().split()) == 60 - finished


def pruning_makes_room():
    kept = api.run_suite("suite.yaml")
    leave_free(0)
    stops_clearly(evaltap("prune", "--keep", 1))
    # Far less than the 6 MB of the run that stays.
    leave_free(1_200_000)
    done = evaltap("prune", "--keep", 1)
    assert shutil.disk_usage("disk").free > 6_000_000, done
    assert [each.id for each in api.list_runs()] == [kept.id], done
    assert done.code == 0, done
    assert sum(len(row["output"]) > 100_000 for row in kept.rows()) == 60


if __name__ == "__main__":
    os.environ["EVALTAP_HOME"] = "disk/store"
    for name in sys.argv[1:]:
        globals()[name]()
