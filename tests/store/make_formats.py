"""Makes the fixtures of the present format versions, with a real model. It never replaces one that exists.

python tests/store/make_formats.py ollama/smollm2:135m
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import evaltap
from evaltap.compare import baselines
from evaltap.store import Store
from evaltap.store.migrations import MIGRATIONS
from evaltap.tap import recordings

FORMATS = Path(__file__).absolute().parent / "formats"


def make(model):
    # The system prompt is long enough to be stored in parts. The cases are invented.
    prompt = {"system": "You answer questions about geography, in one short sentence. " * 8, "user": "{{ q }}"}
    suite = {
        "name": "capitals",
        "target": {"prompt": prompt, "model": {"name": model, "params": {"temperature": 0, "max_tokens": 16}}},
        "cases": [
            {"id": "france", "q": "What is the capital of France?", "expected": "Paris", "tags": ["en"]},
            {"id": "한국", "q": "한국의 수도는?", "expected": "서울", "tags": ["ko"]},
        ],
        "checks": ["contains"],
        "repeats": 2,
        "variants": {"terse": {"append_system": "Name only the city."}},
    }
    Path("suite.json").write_text(json.dumps(suite, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")
    run = evaltap.get_run(evaltap.ablate_suites("suite.json").cells[0].run)
    evaltap.save_baseline(run, name="main", out="baseline.json")
    run.export("recording.jsonl", "recording")
    evaltap.score_run(run)
    evaltap.sample_for_labels(run, out="sample.csv")
    labels = [{"id": row["id"], "repeat": row["repeat"], "label": row["status"] == "passed"} for row in run.rows()]
    evaltap.import_labels(run, labels, by="copied from the check", kind="model")
    evaltap.calibrate_check(run)
    evaltap.delete_runs(evaltap.run_suite("suite.json", offline=True))
    evaltap.run_suite("suite.json", offline=True, against="main")
    with Store() as store:
        for each in store.runs():
            each.suite_file = "suite.json"
            store.save(each)
    with closing(sqlite3.connect(".evaltap/store.db")) as connection:
        connection.execute("VACUUM INTO 'store.db'")
    rows = {each.id: list(each.rows(calls=True)) for each in evaltap.list_runs()}
    Path("rows.json").write_text(json.dumps(rows, ensure_ascii=False) + "\n", encoding="utf-8")


def keep(folder, *names):
    if not (FORMATS / folder).exists():
        (FORMATS / folder).mkdir(parents=True)
        for name in ("suite.json", *names):
            shutil.copy(name, FORMATS / folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("EVALTAP_HOME", None)
        make(sys.argv[1])
        keep(f"store-{len(MIGRATIONS)}", "store.db", "rows.json")
        keep(f"recording-{recordings.FORMAT_VERSION}", "recording.jsonl")
        keep(f"baseline-{baselines.FORMAT_VERSION}", "baseline.json", "recording.jsonl")
