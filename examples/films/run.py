"""The evaluation as a script. With LangSmith, the import would be `from langsmith import evaluate`."""

import sys
from pathlib import Path

from agent import recommend
from checks import has_two_films

from evaltap import evaluate

results = evaluate(
    recommend,
    data=Path(__file__).with_name("cases.csv"),
    evaluators=[has_two_films],
    experiment_prefix="format-check",
)
for row in results:
    comments = [score.comment for score in row["evaluation_results"]["results"]]
    print(f"{row['example'].id}: {row['run'].error or comments[0]}")
sys.exit(results.exit_code)
