import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "grounding.py"


def tables(data):
    command = [sys.executable, SCRIPT, data, "--scores", "scores", "--checks", "supported"]
    printed = subprocess.check_output(command, text=True)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines() if line.startswith("| ")]
    return [dict(zip(rows[0], row, strict=True)) for row in rows if row != rows[0]]


def test_the_rules_beat_word_overlap_and_a_sample_gets_its_own_table(reference_data):
    data = reference_data / "begin" / "dev.jsonl"
    sample = [json.loads(line) for line in data.read_text().splitlines()[:50]]
    Path("scores").mkdir()
    lines = [json.dumps({"id": row["id"], "score": 1 if row["grounded"] else None, "seconds": 2}) for row in sample]
    Path("scores/labels.jsonl").write_text("\n".join(lines))

    labels, rules, overlap, *on_the_sample = tables(data)
    assert (labels["Balanced accuracy"], labels["AUC"], labels["ms an answer"]) == ("1.000", "1.000", "2,000.00")
    assert float(rules["Balanced accuracy"]) >= max(0.88, float(overlap["Balanced accuracy"]))
    assert int(rules["Edits caught"].rstrip("%")) >= 90
    assert [row["Answers"] for row in on_the_sample] == ["50"] * 3
