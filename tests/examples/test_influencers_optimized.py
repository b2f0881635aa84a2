"""Both ways of optimising the DSPy pipeline end in a state that it loads."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commandline import evaltap

EXAMPLE = Path(__file__).parents[2] / "examples" / "influencers"
CASES = [json.loads(line) for line in (EXAMPLE / "cases.en.jsonl").read_bytes().splitlines()]


def model(request):
    """Names the right categories for training cases, and for the others once it has been shown a demo."""
    fields = re.findall(r"^\d\. `(\w+)`", request.system.partition("Your output fields")[2], re.MULTILINE)
    if not fields:
        return ""
    values = {"names": "[]", "reasons": "[]"}
    if "categories" in fields:
        case = next(case for case in CASES if case["concept"] in request.user)
        knows = case["split"] == "train" or len(request.body["messages"]) > 2
        values["categories"] = ", ".join(case["expected"]["categories"]) if knows else "none"
    return "\n".join(f"<{field}>\n{values.get(field, 'Be exact.')}\n</{field}>" for field in fields)


@pytest.fixture
def example(server, monkeypatch):
    server.script = model
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("recordings", "__pycache__"))
    monkeypatch.setenv("INFLUENCER_MODEL", "openai/small")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")


def test_with_evaltap(example):
    done = evaltap("optimize", "suite.dspy.yaml", "--budget", 200, "--out", "winner", "--json")
    assert done.json["verdict"] == "improved", done
    shutil.copy("winner/dspy.json", "app/pipeline.json")
    assert evaltap("optimize", "suite.dspy.yaml", "--verify", "--json").json["same"] == 10


def test_with_miprov2(example):
    done = subprocess.run([sys.executable, "miprov2.py", "app/pipeline.json"], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    assert json.loads(Path("app/pipeline.json").read_bytes())["infer"]["demos"]
    assert evaltap("run", "suite.dspy.yaml", "--split", "test", "--json").json["passed"] > 5
