"""Each example's README states the audit of its offline run."""

from pathlib import Path

import pytest

from evaltap import audit_run, run_suite

EXAMPLES = Path(__file__).parents[2] / "examples"
SUITES = [
    "films/suite.yaml",
    "rag/suite.yaml",
    "influencers/suite.yaml",
    "ablation/extraction.yaml",
    "ablation/rag.yaml",
    "ablation/instructions.yaml",
]


def readme_row(suite):
    audit = audit_run(run_suite(EXAMPLES / suite, offline=True))
    met, unmet = ([f"`{each.name}`" for each in audit.requirements if each.status == s] for s in ("met", "not met"))
    tried = sum(each.tried for each in audit.damage.kinds.values())
    passed = sum(each.let_through for each in audit.damage.kinds.values())
    cells = [f"`{Path(suite).name}`", audit.tier, ", ".join(met), ", ".join(unmet), f"{passed} of {tried}"]
    return f"| {' | '.join(cells)} |"


@pytest.mark.parametrize("suite", SUITES)
def test_the_readme_has_the_audit(suite):
    assert readme_row(suite) in (EXAMPLES / suite).with_name("README.md").read_text(encoding="utf-8")
