"""evaltap, MIPROv2, GEPA and random examples on one real model, with the same splits and starting prompt.

    uv run python benchmarks/optimizers.py --url http://127.0.0.1:8080/v1 --model smollm2-360m

It takes hours, so each result is stored as it comes, and one that is stored is not measured again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.gains import PEERS, gains_markdown
from harness.meter import Meter
from harness.tasks import TASKS, write_suite

HERE = Path(__file__).parent
SEEDS = {"start": [0], "examples": [0, 1, 2], "miprov2": [0], "gepa": [0], "evaltap": [0, 1, 2]}
ANSWER_TOKENS = 48


def measure(method: str, seed: int, suite: Path, meter: Meter) -> dict:
    cases = [json.loads(line) for line in suite.with_name("cases.jsonl").read_bytes().splitlines()]
    others = "\n".join(case["inputs"]["message"] for case in cases if case["split"] != "test")
    texts = [case["inputs"]["message"] for case in cases if case["split"] == "test"]
    # A short one may turn up in a proposal by chance.
    meter.restart([text for text in texts if text not in others and len(text.split()) > 3])
    program = HERE / "programs" / f"optimize_with_{'dspy' if method in PEERS else 'evaltap'}.py"
    variables = {"EVALTAP_HOME": str(suite.with_name(f"{method}-{seed}")), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    command = [sys.executable, program, method, suite, str(seed)]
    printed = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1]) | meter.search | {"test_calls": meter.test_calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="an OpenAI-compatible server that has the model")
    parser.add_argument("--model", required=True)
    parser.add_argument("--tasks", nargs="*", default=TASKS)
    parser.add_argument("--methods", nargs="*", default=list(SEEDS), choices=SEEDS)
    options = parser.parse_args()
    stored, meter = HERE / f"results/optimizers-{options.model}.jsonl", Meter(options.url)
    stored.touch()
    model = {"name": f"openai/{options.model}", "url": meter.url, "temperature": 0, "max_tokens": ANSWER_TOKENS}
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as folder:
            suite = write_suite(task, Path(os.environ["EVALTAP_REFERENCE_DATA"]), Path(folder), model)
            for method, seed in [(each, seed) for each in options.methods for seed in SEEDS[each]]:
                name = {"task": task, "method": method, "seed": seed}
                if not any(name.items() <= json.loads(row).items() for row in stored.read_bytes().splitlines()):
                    row = json.dumps(name | measure(method, seed, suite, meter))
                    with stored.open("a") as file:
                        print(row, file=file)
    print(gains_markdown([json.loads(row) for row in stored.read_bytes().splitlines()]))


if __name__ == "__main__":
    main()
