"""Scores for grounding.py from evaltap's judge: ANSWERS OUT MODEL URL [--rows N] [--explain]."""

import argparse
import json
import time
from pathlib import Path

from evaltap import checks, evaluate

parser = argparse.ArgumentParser(description=__doc__)
for name in ("answers", "out", "model", "url"):
    parser.add_argument(name)
parser.add_argument("--rows", type=int, help="only the first so many")
parser.add_argument("--explain", action="store_true")
given = parser.parse_args()

rows = [json.loads(line) for line in Path(given.answers).read_text(encoding="utf-8").splitlines()]
rows = [row for row in rows if "edit" not in row][: given.rows]
cases = [{"id": row["id"], "context": row["context"], "said": row["output"]} for row in rows]
judge = checks.judge("faithfulness", model={"name": given.model, "url": given.url}, explain=given.explain)

started = time.perf_counter()
results = evaluate(lambda said: said, cases, [judge], experiment_prefix="faithfulness")
seconds = (time.perf_counter() - started) / len(cases)

scores = [{"id": row["id"], "score": row["scores"]["judge"]["value"], "seconds": seconds} for row in results.rows()]
Path(given.out).write_text("".join(json.dumps(score) + "\n" for score in scores), encoding="utf-8")
print(f"{len(cases) - results.summary.errors} readable verdicts of {results.summary.judge_calls.live} calls")
