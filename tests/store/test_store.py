import asyncio
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
from commandline import evaltap, finish, start, write
from echo_suites import app_suite, counts, echo_cases

from evaltap import checks, evaluate, get_run, list_runs, prune_store, run_suite
from evaltap.core.errors import InputError, StoreError
from evaltap.store import Store, migrations
from evaltap.store.database import Database

DATABASE = Path(".evaltap/store.db")


def echo_run(cases=1):
    return evaluate(lambda q: q, echo_cases(cases), [checks.equals()])


def test_processes_that_start_together_on_a_new_store_lose_no_row():
    app_suite("def app(q):\n    return q", 400)
    assert [finish(each).code for each in [start("run") for _ in range(3)]] == [0, 0, 0]
    assert [[row["status"] for row in each.rows()] for each in list_runs()] == [["passed"] * 400] * 3


def test_a_run_waits_for_another_writer_and_the_wait_is_not_its_cases_time():
    Store().__exit__()
    with closing(sqlite3.connect(DATABASE, isolation_level=None, check_same_thread=False)) as other:

        async def app(q):
            if q == "q0":
                other.execute("BEGIN IMMEDIATE")
                threading.Timer(0.7, other.commit).start()
            else:
                await asyncio.sleep(0.05)
            return q

        results = evaluate(app, echo_cases(4), [checks.equals()], max_concurrency=4, timeout=0.5)
    assert [row["status"] for row in results.rows()] == ["passed"] * 4


@pytest.mark.parametrize("ending", ["newer.close()", "os._exit(0)"], ids=["closed", "killed"])
@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_store_from_a_newer_version_is_refused_unharmed(journal, ending):
    def files():  # The third is shared memory, which holds no data.
        return {each.name: each.read_bytes() for each in DATABASE.parent.iterdir() if each.name != "store.db-shm"}

    DATABASE.parent.mkdir()
    future = f"PRAGMA journal_mode = {journal}; CREATE TABLE future (x); PRAGMA user_version = 999"
    script = f"import os, sqlite3; newer = sqlite3.connect('{DATABASE}'); newer.executescript({future!r}); {ending}"
    subprocess.run([sys.executable, "-c", script], check=True)
    before = files()
    for use in (echo_run, list_runs, lambda: prune_store(keep=0)):
        with pytest.raises(StoreError, match="newer evaltap"):
            use()
    assert files() == before


def test_a_migration_keeps_old_runs_and_a_failed_one_changes_nothing(monkeypatch):
    old, released = echo_run(), migrations.MIGRATIONS
    monkeypatch.setattr(Database.__init__, "__defaults__", ([*released, "CREATE TABLE notes (x); NONSENSE"],))
    with pytest.raises(StoreError):
        Store()
    monkeypatch.setattr(Database.__init__, "__defaults__", ([*released, "CREATE TABLE notes (x)"],))
    assert counts(get_run(old.id)) == (1, 0, 0)


def test_a_full_disk_gives_no_verdict_and_the_run_can_be_resumed():
    source = """
        import os, resource
        if "FULL" in os.environ:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        def app(q):
            return q + " " * 20_000
    """
    app_suite(source, 50, checks=["contains"])
    done = evaltap("run", env={"FULL": "1"})
    assert (done.code, "Traceback" in done.stderr) == (3, False)
    assert "free space" in done.stderr
    partial = get_run()
    assert 0 < partial.summary.passed < 50
    resumed = run_suite("suite.yaml", resume=True)
    assert (resumed.id, counts(resumed)) == (partial.id, (50, 0, 0))


@pytest.mark.parametrize("obstacle", [".evaltap", ".evaltap/store.db", ".evaltap/store.db/file"])
def test_a_store_that_cannot_be_used_stops_the_run_before_the_app(obstacle):
    write({obstacle: "Not a database. " * 20})
    with pytest.raises(StoreError, match="EVALTAP_HOME"):
        evaluate(lambda q: pytest.fail("called"), echo_cases(1), [checks.equals()])


def test_a_store_that_turns_read_only_stops_the_run():
    with Store() as store:
        store._database.read("PRAGMA query_only = ON")
        with pytest.raises(StoreError, match="permissions"):
            store.name_baseline("main", echo_run().run)


def test_git_ignores_the_store_but_never_the_user_s_own_folder():
    write({"mine/notes.txt": ""})
    with Store(), Store(Path("mine")):
        assert (Path(".evaltap/.gitignore").read_text(), Path("mine/.gitignore").exists()) == ("*\n", False)


def test_a_run_is_found_by_prefix():
    first, second = echo_run(), echo_run()
    assert (get_run(first.id[:7]).id, get_run("latest").id) == (first.id, second.id)
    for reference in ("", "%", "nothing"):
        with pytest.raises(InputError, match="There is no run"):
            get_run(reference)


def test_large_outputs_are_written_and_read_one_at_a_time():
    tracemalloc.start()
    try:
        evaluate(lambda q: q + "x" * 1_000_000, echo_cases(60), [lambda answer: True])
        [results] = list_runs()
        assert sum(len(row["output"]) > 1_000_000 for row in results.rows()) == 60
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000
