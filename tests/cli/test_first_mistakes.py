"""What a new user types first, and the way on that each answer gives."""

import pytest
from commandline import evaltap, write


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run", "write one with `evaltap init`"),
        ("run agent.py", "`evaltap init file.py:function`"),
        ("run agent.py:app", "`evaltap init file.py:function`"),
        ("run mine.yaml --against main", "`evaltap baseline --name NAME`"),
        ("compare", "`evaltap compare --help`"),
        ("optimise", "`evaltap --help`"),
    ],
)
def test_the_next_step_is_named(line, advice):
    suite = {"target": {"python": "agent.py:app"}, "cases": [{"q": "a"}], "checks": [{"equals": "a"}]}
    write({"agent.py": "def app(q):\n    return q\n", "mine.yaml": suite})
    done = evaltap(*line.split())
    assert done.code == 2 and advice in done.text, done
