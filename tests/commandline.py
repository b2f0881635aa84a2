"""Runs the real `python -m evaltap` in a subprocess, in the test's own folder.

write({"suite.yaml": "...", "app.py": "..."})
done = evaltap("run", "suite.yaml", "--json")
assert (done.code, done.json["passed"]) == (0, 2), done
"""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

# Only a hang reaches this.
PATIENCE_SECONDS = 60


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rows(self):
        """Standard output, read as JSON Lines."""
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def text(self):
        """Both streams on one line, so that a phrase is found wherever the terminal wrapped it."""
        return " ".join(f"{self.stdout} {self.stderr}".split())


def write(files):
    """Text is dedented. Any other value is written as JSON, which is YAML too; for .jsonl, a row per line."""
    for name, content in files.items():
        if isinstance(content, str):
            text = textwrap.dedent(content).lstrip("\n")
        elif name.endswith(".jsonl"):
            text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
        else:
            text = json.dumps(content, ensure_ascii=False, indent=1)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def start(*arguments, env=None, cwd=None):
    """A running command, to be signalled and then handed to `finish`. `env` adds to the test's variables."""
    return subprocess.Popen(
        [sys.executable, "-m", "evaltap", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | (env or {}),
        cwd=cwd,
    )


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
    return Finished(process.returncode, stdout, stderr)


def evaltap(*arguments, env=None, cwd=None):
    return finish(start(*arguments, env=env, cwd=cwd))
