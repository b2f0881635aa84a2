"""The examples run offline on their recordings, and give the figures that their READMEs state."""

from pathlib import Path

import pytest

from evaltap import ablate_suites, run_suite

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_ablation_table():
    suites = [EXAMPLES / "ablation" / f"{name}.yaml" for name in ("extraction", "rag", "instructions")]
    ablation = ablate_suites(suites, models=["ollama/smollm2:1.7b", "ollama/smollm2:360m"], offline=True)
    assert (ablation.doubts, ablation.calls.replayed) == ([], 900)
    readme = (EXAMPLES / "ablation" / "README.md").read_text(encoding="utf-8")
    for first in range(0, 30, 5):
        row = ablation.cells[first : first + 5]
        figures = " | ".join(f"{cell.passed} ({cell.check_pass_rate:.0%})" for cell in row)
        assert f"| {row[0].model.partition(':')[2].upper()} | {row[0].suite} | {figures} |" in readme


@pytest.mark.parametrize(
    ("suite", "stated"),
    [
        ("films/suite.yaml", "{passed} of the {cases} answers"),
        ("rag/suite.yaml", "{passed} of the {cases} answers"),
        ("influencers/suite.yaml", "| `suite.yaml` | {passed} of {cases} | {calls} |"),
        ("influencers/suite.ko.yaml", "`test` split | {passed} of {cases} | {calls} |"),
        ("influencers/suite.dspy.yaml", "| `suite.dspy.yaml` | {passed} of {cases} | {calls} |"),
    ],
)
def test_an_example_offline(suite, stated):
    results = run_suite(EXAMPLES / suite, offline=True, split="test" if ".ko." in suite else None)
    summary, readme = results.summary, (EXAMPLES / suite).with_name("README.md").read_text(encoding="utf-8")
    assert [row["id"] for row in results.rows() if "Offline" in (row["error"] or "")] == []
    assert stated.format(passed=summary.passed, cases=summary.cases, calls=summary.calls.replayed) in readme
