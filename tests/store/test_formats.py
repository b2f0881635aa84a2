"""What each version of each format wrote still opens. A new version needs its fixture: see make_formats.py."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import evaltap
from evaltap.ablate.table import Ablation
from evaltap.compare import baselines
from evaltap.store import Store
from evaltap.store.migrations import MIGRATIONS, migrate
from evaltap.tap import recordings

FORMATS = Path(__file__).parent / "formats"
STORE_VERSIONS = range(1, len(MIGRATIONS) + 1)


def bring(folder):
    shutil.copytree(FORMATS / folder, ".", dirs_exist_ok=True)


def schema(connection):
    rows = connection.execute("SELECT name, sql FROM sqlite_master")
    return connection.execute("PRAGMA user_version").fetchone(), {name: (sql or "").split() for name, sql in rows}


def holds(now, then):
    """A later version may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("version", STORE_VERSIONS)
def test_the_schema_changes_only_by_a_new_step(version):
    bring(f"store-{version}")
    with closing(sqlite3.connect("store.db")) as then, closing(sqlite3.connect(":memory:")) as now:
        migrate(now, MIGRATIONS[:version])
        assert schema(now) == schema(then)


@pytest.mark.parametrize("version", STORE_VERSIONS)
def test_a_store_opens_whole_and_can_be_worked_on(version, monkeypatch):
    bring(f"store-{version}")
    with closing(sqlite3.connect("store.db")) as then:
        tables = [name for (name,) in then.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        assert [name for name in tables if not then.execute(f"SELECT count(*) FROM {name}").fetchone()[0]] == []
    monkeypatch.setenv("EVALTAP_HOME", ".")
    runs, main = evaltap.list_runs(), evaltap.get_run("main")
    rows = {each.id: list(each.rows(calls=True)) for each in runs}
    assert holds(rows, json.loads(Path("rows.json").read_text("utf-8")))
    assert all(each.id in each.report(format) for each in runs for format in ("text", "html", "json"))
    with Store() as store:
        [ablation], [label, *_] = store.ablations(Ablation), store.labels.of("contains")
        [calibration] = store.labels.calibrations(main.run.checks[0])
    assert (ablation.cells[0].run, label.kind) == (main.id, "model")
    assert evaltap.calibrate_check(main).labels == calibration.labels
    replayed = evaltap.run_suite("suite.json", offline=True, against="main")
    assert [row["output"] for row in replayed.rows()] == [row["output"] for row in rows[main.id]]
    assert list(evaltap.prune_store(keep=0).kept).count(main.id) == 1
    assert list(main.rows(calls=True)) == rows[main.id]


@pytest.mark.parametrize("version", range(1, recordings.FORMAT_VERSION + 1))
def test_a_recording_replays(version):
    bring(f"recording-{version}")
    summary = evaltap.run_suite("suite.json", offline=True, recording="recording.jsonl").summary
    assert (summary.errors, summary.calls.replayed) == (0, 4)


@pytest.mark.parametrize("version", range(1, baselines.FORMAT_VERSION + 1))
def test_a_baseline_holds_a_run_to_what_it_was(version):
    bring(f"baseline-{version}")
    same = evaltap.run_suite("suite.json", offline=True, recording="recording.jsonl", against="baseline.json")
    assert (same.exit_code, same.comparison.broke, same.comparison.doubts) == (0, [], [])
    suite = json.loads(Path("suite.json").read_text("utf-8"))
    Path("suite.json").write_text(json.dumps(suite | {"target": {"python": "app.py:app"}, "variants": {}}))
    Path("app.py").write_text("def app(q):\n    return 'No idea.'")
    worse = evaltap.run_suite("suite.json", against="baseline.json")
    assert worse.comparison.broke == ["france"]


def test_no_fixture_names_a_folder_of_the_machine_that_made_it():
    for path in FORMATS.glob("*/*"):
        assert not re.findall(rb'"(?:/(?!api/|v1/)\w+/|[A-Z]:\\\\)', path.read_bytes()), path
