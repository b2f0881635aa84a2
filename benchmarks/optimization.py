"""How often `optimize` says `improved` on a scripted noisy model: when no prompt matters, and when one kind does.

    uv run python benchmarks/optimization.py [SEEDS]

Each optimisation is the real one, from a suite file to a loopback server. Exits with 1 if a target is missed.
"""

import hashlib
import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch

from evaltap import optimize_suite

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted_server import ScriptedServer

LABELS = ("red", "green", "blue", "grey")
SPLITS = {"train": 40, "validation": 60, "test": 100}
BUDGET = 600
BASE_RATE, WORTH = 0.4, 0.25
MOST_FALSE_GAINS, FEWEST_TRUE_GAINS = 0.05, 0.8

# What shows each kind of candidate in a request.
KINDS = {
    "turns": lambda request: any(message["role"] == "assistant" for message in request.body["messages"]),
    "contract": lambda request: b"exactly one of these" in request.raw,
    "rewrite": lambda request: "Think of the shade" in request.system,
    "text": lambda request: "Examples:" in request.system,
}


def noisy_model(seed, kind):
    """Every prompt gets its own luck on every case, which is the hardest noise for a paired test."""

    def script(request):
        luck = hashlib.sha256(b"%d " % seed + request.raw).digest()
        if "<prompt>" in request.user:
            return f"<prompt>Name the colour. Think of the shade {luck.hex()[:6]}.</prompt>"
        rate = BASE_RATE + WORTH * bool(kind and KINDS[kind](request))
        number = int(request.user.split()[1])
        return LABELS[(number + (int.from_bytes(luck[:4]) / 2**32 >= rate)) % len(LABELS)]

    return script


def improves(seed, kind):
    splits = [name for name, size in SPLITS.items() for _ in range(size)]
    cases = [{"q": f"item {n}", "expected": LABELS[n % len(LABELS)], "split": name} for n, name in enumerate(splits)]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, EVALTAP_HOME=f"{folder}/store"),
        ScriptedServer(noisy_model(seed, kind)) as server,
        redirect_stderr(io.StringIO()),
    ):
        model = {"name": "openai/scripted", "url": server.url}
        target = {"prompt": {"system": "Name the colour.", "user": "{{ q }}"}, "model": model}
        Path(folder, "cases.json").write_text(json.dumps(cases))
        Path(folder, "suite.yaml").write_text(
            json.dumps({"target": target, "cases": "cases.json", "checks": ["equals"]})
        )
        outcome = optimize_suite(folder, budget=BUDGET, seed=seed)
        assert outcome.calls == len(server.requests) <= BUDGET
        assert outcome.splits == SPLITS
    return outcome.verdict == "improved"


def main(seeds):
    false_gains = sum(improves(seed, None) for seed in range(seeds))
    print(f"No prompt matters: {false_gains} of {seeds} say improved.", flush=True)
    kinds = list(KINDS)
    found = [improves(seed, kinds[seed % len(kinds)]) for seed in range(seeds)]
    by_kind = ", ".join(f"{kind} {sum(found[at :: len(kinds)])}" for at, kind in enumerate(kinds))
    print(f"One kind is worth {WORTH * 100:.0f} points: {sum(found)} of {seeds} say improved ({by_kind}).")
    return false_gains <= MOST_FALSE_GAINS * seeds and sum(found) >= FEWEST_TRUE_GAINS * seeds


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 200))
