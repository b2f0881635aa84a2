"""The examples run offline on their recordings, and give the figures that their READMEs state."""

from pathlib import Path

from evaltap import ablate_suites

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
