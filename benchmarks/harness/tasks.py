"""The suites on which optimisers are compared. Every contestant gets the same cases, splits and starting prompt."""

import json
from pathlib import Path

import yaml
from msgspec import structs

from evaltap import Case, expand_cases, write_cases
from evaltap.optimize.splits import split_cases

TASKS = ("clinc_domains", "banking77", "extraction")
VALIDATION_CASES, TEST_CASES = 60, 150
_ABLATION = Path(__file__).parents[2] / "examples/ablation"
_CASES_A_SEED = 25


def write_suite(task: str, data: Path, folder: Path, model: dict) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    suite, cases = _extraction() if task == "extraction" else _classification(data / "tasks" / task)
    splits = split_cases(cases)
    parts = {
        "train": splits.train,
        "validation": splits.validation[:VALIDATION_CASES],
        "test": splits.test[:TEST_CASES],
    }
    write_cases([structs.replace(case, split=name) for name in parts for case in parts[name]], folder / "cases.jsonl")
    suite |= {"name": task, "model": model, "cases": "cases.jsonl", "concurrency": 1}
    (folder / "suite.yaml").write_text(json.dumps(suite, indent=1), encoding="utf-8")
    return folder / "suite.yaml"


def _classification(folder: Path) -> tuple[dict, list]:
    task = json.loads((folder / "task.json").read_bytes())
    system = f"{task['seed_prompt']}\nLabels: {', '.join(task['labels'])}"
    cases = [
        Case(id=row["id"], inputs={"message": row["input"]}, expected=row["expected"], split=split)
        for split in ("train", "val", "test")
        for row in map(json.loads, (folder / f"{split}.jsonl").read_bytes().splitlines())
    ]
    return {"target": {"prompt": {"system": system, "user": "{{ message }}"}}, "checks": ["equals"]}, cases


def _extraction() -> tuple[dict, list]:
    suite = yaml.safe_load((_ABLATION / "extraction.yaml").read_bytes())
    cases = expand_cases(_ABLATION / "seeds/extraction.yaml", per_seed=_CASES_A_SEED)
    return {"target": suite["target"], "checks": suite["checks"]}, list(cases)
