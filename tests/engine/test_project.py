from pathlib import Path

import pytest
from commandline import write

from evaltap.core.errors import InputError
from evaltap.engine.on_ray import project
from evaltap.engine.on_ray.project import Project, unpack


def test_a_copy_has_the_project_s_code_and_none_of_its_keys_or_stores(tmp_path):
    kept = ["pyproject.toml", "src/에이전트.py", "evals/suite.yaml"]
    left = [".env", ".git/config", "env/pyvenv.cfg", "env/lib/a.py", "runs/store.db", "src/__pycache__/a.pyc"]
    write({f"repo/{name}": "" for name in kept + left})
    unpack(Project(Path("repo/evals")).copy().archive, copy := tmp_path / "node" / "copy")
    assert {file.relative_to(copy).as_posix() for file in copy.rglob("*") if file.is_file()} == set(kept)


def test_only_the_variables_that_the_project_can_need_travel(monkeypatch):
    write({"app.py": "os.environ['SHOP_REGION'], os.environ['PATH']", ".env": "shop_password=from-the-file"})
    for name in ("SHOP_REGION", "TAVILY_API_KEY", "DEPLOY_TOKEN"):
        monkeypatch.setenv(name, "set")
    variables = Project(Path.cwd()).copy().variables
    wanted = {"SHOP_REGION": "set", "TAVILY_API_KEY": "set", "shop_password": "from-the-file"}
    assert variables.items() >= wanted.items()
    assert not variables.keys() & {"DEPLOY_TOKEN", "PATH"}


def test_a_project_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(project, "_MAX_BYTES", 10)
    write({"weights.bin": "x" * 11})
    with pytest.raises(InputError, match="too much to send"):
        Project(Path.cwd()).copy()
