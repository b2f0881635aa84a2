"""Prints the share of a suite's test cases that pass: as it is, with random examples, or optimised."""

import json
import sys
from pathlib import Path
from random import Random

from evaltap import optimize_suite, run_suite

# With fewer, the final test would be over two thirds of the budget, and would lose cases.
SEARCH_CALLS = 160
FEWEST_EXAMPLES = 10

method, path, seed = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
suite = json.loads(path.read_bytes())
cases = [json.loads(line) for line in path.with_name("cases.jsonl").read_bytes().splitlines()]


def random_examples():
    """One of each label, or ten where the answers are not labels."""
    dice = Random(seed)
    train = [case for case in dice.sample(cases, len(cases)) if case["split"] == "train"]
    is_labelled = isinstance(train[0]["expected"], str)
    chosen = list({case["expected"]: case for case in train}.values()) if is_labelled else train[:FEWEST_EXAMPLES]
    return [
        {
            "user": suite["target"]["prompt"]["user"].replace("{{ message }}", case["inputs"]["message"]),
            "assistant": case["expected"] if is_labelled else json.dumps(case["expected"]),
        }
        for case in dice.sample(chosen, len(chosen))
    ]


if method == "evaltap":
    # The optimiser keeps 5% more than two calls for each test case.
    final_test = round(2.1 * sum(case["split"] == "test" for case in cases))
    outcome = optimize_suite(path, budget=SEARCH_CALLS + final_test, seed=seed)
    print(json.dumps({"score": outcome.after, "verdict": outcome.verdict}))
else:
    variant = "examples" if method == "examples" else None
    if variant:
        path = path.with_name("examples.yaml")
        path.write_text(json.dumps(suite | {"variants": {variant: {"examples": random_examples()}}}))
    print(json.dumps({"score": run_suite(path, variant=variant, split="test").pass_rate}))
