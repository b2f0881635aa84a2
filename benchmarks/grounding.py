"""How well each grounding check tells grounded answers from the rest, on BEGIN. See docs/rag.md.

    python benchmarks/grounding.py BEGIN/dev.jsonl --scores FOLDER

FOLDER holds a file for each row of the table, NAME.jsonl, with a line for each answer: {"id", "score", "seconds"}.
A higher score means more grounded, and null means no verdict, which is no pass. A check whose file is missing is run.
To add another method, score all or some of the answers that `--answers FILE` writes, and put its file there.
"""

import argparse
import json
import random
import re
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from evaltap import checks
from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.trace import Trace

FOLDS = 5
SEED = 1
NUMBER_WORDS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]


def read_lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def write_lines(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def replace_one(pattern, text, dice, replacement):
    if not (matches := list(re.finditer(pattern, text, re.IGNORECASE))):
        return None
    match = dice.choice(matches)
    return text[: match.start()] + replacement(match[0]) + text[match.end() :]


def change_number(row, dice, _):
    def other(number):
        if number.isdecimal():
            return str(int(number) + dice.randint(1, 9))
        return dice.choice([word for word in NUMBER_WORDS if word != number.lower()])

    return replace_one(rf"\d+|\b(?:{'|'.join(NUMBER_WORDS)})\b", row["output"], dice, other)


def change_negation(row, dice, _):
    text, auxiliary = row["output"], r"\b(?:is|are|was|were|has|have|had|can|may|will)\b"
    return (
        replace_one(r" (?:not|never)\b", text, dice, lambda _: "")
        or replace_one(auxiliary, text, dice, lambda verb: f"{verb} not")
        or replace_one(r"\b[a-z]{3,}ed\b", text, dice, lambda verb: f"never {verb}")
    )


def change_name(row, dice, names):
    """Many answers are in lower case, and so is the name that is put into them."""
    new = dice.choice([name for name in names if name.lower() not in row["context"].lower()])
    pattern = rf"\b(?:{'|'.join(names)})\b"
    return replace_one(pattern, row["output"], dice, lambda old: new.lower() if old.islower() else new)


EDITS = {"number": change_number, "negation": change_negation, "name": change_name}


def names_in(rows):
    """Words that have a capital inside a sentence, and are never in lower case where capitals are kept."""
    cased = " ".join(row[key] for row in rows for key in ("context", "output") if not row[key].islower())
    ordinary = set(re.findall(r"\b[a-z]+\b", cased))
    return sorted({name for name in re.findall(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b", cased) if name.lower() not in ordinary})


def with_edits(rows):
    """The rows, each with its fold, and then the edits of the grounded ones."""
    rows = [row | {"fold": number % FOLDS} for number, row in enumerate(rows)]
    names, edited = names_in(rows), []
    for row in (row for row in rows if row["grounded"]):
        for kind, edit in EDITS.items():
            if output := edit(row, random.Random(f"{SEED} {row['id']} {kind}"), names):
                changes = {"id": f"{row['id']}:{kind}", "output": output, "grounded": False, "label": None}
                edited.append(row | changes | {"edit": kind, "of": row["id"]})
    return rows + edited


def word_overlap(row):
    ours, theirs = (re.findall(r"\w+", row[key].lower()) for key in ("output", "context"))
    return fmean(word in theirs for word in ours) if ours else 0


def scorer_of(check):
    if check.validate:
        check.validate(Case("load", {}))

    def score(row):
        [found] = check.grade(Context(Case(row["id"], {"context": row["context"]}), Trace(row["output"])))
        return found.value

    return score


def timed(score, rows):
    score(rows[0])  # Imports are not timed.
    for row in rows:
        started = time.process_time()
        yield {"id": row["id"], "score": score(row), "seconds": time.process_time() - started}


def balanced_accuracy(verdicts):
    """`verdicts` holds (passed, grounded)."""
    return fmean(fmean(passed == side for passed, grounded in verdicts if grounded == side) for side in (True, False))


def best_threshold(scored):
    """Midway between two scores. `scored` holds (score, grounded)."""
    values = sorted({score for score, _ in scored})
    cuts = [(low + high) / 2 for low, high in pairwise(values)] or values
    return max(cuts, key=lambda cut: balanced_accuracy([(score >= cut, grounded) for score, grounded in scored]))


def auc(scored):
    good, bad = ([score for score, grounded in scored if grounded == side] for side in (True, False))
    return fmean((one > other) + (one == other) / 2 for one in good for other in bad)


def table_row(name, results, answers, default=None):
    scores = {result["id"]: result["score"] or 0 for result in results}
    rows = [row for row in answers if row["id"] in scores and "edit" not in row]
    scored = [(scores[row["id"]], row["grounded"]) for row in rows]
    cuts = [
        best_threshold([pair for pair, row in zip(scored, rows, strict=True) if row["fold"] != fold])
        for fold in range(FOLDS)
    ]
    passed = {row["id"]: scores[row["id"]] >= cuts[row["fold"]] for row in answers if row["id"] in scores}
    edits = [row for row in answers if row["id"] in passed and passed.get(row.get("of"))]
    caught = [[not passed[row["id"]] for row in edits if row["edit"] == kind] for kind in EDITS]
    own = {row["id"] for row in rows}
    cells = [
        name,
        len(rows),
        f"{balanced_accuracy([(passed[row['id']], row['grounded']) for row in rows]):.3f}",
        f"{auc(scored):.3f}",
        f"{min(cuts):.2f} to {max(cuts):.2f}",
        f"{balanced_accuracy([(score >= default, grounded) for score, grounded in scored]):.3f}" if default else "",
        *(f"{sum(each)}/{len(each)}" if each else "" for each in caught),
        f"{sum(map(sum, caught)) / len(edits):.0%}" if edits else "",
        f"{1000 * fmean(result['seconds'] for result in results if result['id'] in own):,.2f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def print_table(title, results, answers):
    columns = ["Method", "Answers", "Balanced accuracy", "AUC", "Fitted threshold", "At the default"]
    columns += [*(f"{kind.capitalize()} edits" for kind in EDITS), "Edits caught", "ms an answer"]
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, lines in results.items():
        check = getattr(checks, name) if name in ("supported", "entailed", "similar") else None
        print(table_row(name, lines, answers, check and check.defaults["threshold"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="JSON lines with id, context, output and grounded")
    parser.add_argument("--scores", type=Path, required=True)
    parser.add_argument("--answers", type=Path, help="write the answers and their edits to this file")
    parser.add_argument("--checks", nargs="*", default=["supported", "similar", "entailed"])
    parser.add_argument("--entailment-model")
    parser.add_argument("--embedding-model")
    given = parser.parse_args()
    answers = with_edits(read_lines(given.data))
    if given.answers:
        write_lines(given.answers, answers)
    given.scores.mkdir(parents=True, exist_ok=True)
    models = {"entailed": given.entailment_model, "similar": given.embedding_model}
    for name in ["word overlap", *given.checks]:
        if not (file := given.scores / f"{name}.jsonl").exists():
            score = scorer_of(getattr(checks, name)(model=models.get(name))) if name in given.checks else word_overlap
            write_lines(file, list(timed(score, answers)))
    results = {file.stem: read_lines(file) for file in sorted(given.scores.glob("*.jsonl"))}
    print_table("Each method on all that it scored", results, answers)
    ids = [{line["id"] for line in lines} for lines in results.values()]
    shared = set.intersection(*ids)
    if any("edit" not in row and row["id"] not in shared for row in answers):
        print_table("On the answers that all scored", results, [row for row in answers if row["id"] in shared])


if __name__ == "__main__":
    main()
