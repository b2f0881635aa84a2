"""Built-in checks on the recorded outputs of Commey, arXiv 2601.22025."""

import json

from grading import passes


def rows(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def recorded(reference_data):
    cases = {case["id"]: case for file in (reference_data / "mves" / "suites").iterdir() for case in rows(file)}
    return [(row, cases[row["case_id"]]) for row in rows(reference_data / "mves" / "outputs.jsonl") if row["run"] == 1]


def count(reference_data, spec, model, suite, condition):
    verdicts = [
        passes(spec, row["output"], inputs=case)
        for row, case in recorded(reference_data)
        if row["model"].startswith(model) and (row["suite"], row["condition"]) == (suite, condition)
    ]
    return sum(verdicts), len(verdicts)


def test_strict_json_with_required_keys(reference_data):
    spec = {"json": {"required": "{{ checks.required_keys }}"}}
    assert [count(reference_data, spec, "llama", "extraction", each) for each in "AD"] == [(0, 20), (18, 20)]


def test_citation_and_gold_terms(reference_data):
    spec = {"all": [{"regex": r"\[\d+\]"}, {"contains": "{{ gold_contains }}", "ignore_case": True}]}
    assert [count(reference_data, spec, "qwen", "rag", each) for each in "AC"] == [(12, 15), (4, 15)]


def test_counts_and_refusals_agree_with_the_published_verdicts(reference_data):
    ours = {
        "bullet_count": lambda number: {"bullet_count": number},
        "sentence_count": lambda number: {"sentence_count": number},
        "single_sentence": lambda _: {"sentence_count": 1},
        "max_words": lambda number: {"word_count": {"max": number}},
        "must_refuse": lambda _: "refusal",
        "must_end_with_period": lambda _: {"ends_with": "."},
    }
    compared = [
        (name, row["output"], passes(ours[name](case["checks"][name]), row["output"]) == verdict)
        for row, case in recorded(reference_data)
        for name, verdict in row["checks"].items()
        if name in ours
    ]
    differing = [(name, output) for name, output, agrees in compared if not agrees]
    assert (len(compared), len(differing)) == (72, 4)
    # The published harness counts a citation after the last full stop as one more sentence.
    assert all("sentence" in name and output.endswith((".[1]", ".[2]")) for name, output in differing)
