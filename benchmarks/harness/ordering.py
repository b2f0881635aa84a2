"""What ordering the calls saves on a real Ollama."""

import json
import shutil
from urllib.request import ProxyHandler, Request, build_opener

from harness.contestants import folder_with_programs
from harness.environments import CHECKOUT
from harness.measuring import Bench, Broken, Entry
from harness.tables import Goal, Outcome

_MODELS = ("smollm2:135m", "smollm2:360m")
_SUITE, _CASES = "rag.yaml", "cases/rag.jsonl"
# The suite as written, and its four variants.
_CONDITIONS = 5


def call_ordering(bench: Bench) -> Outcome:
    folder = shutil.copytree(CHECKOUT / "examples/ablation", folder_with_programs(bench), dirs_exist_ok=True)
    lines = (folder / _CASES).read_text().splitlines(keepends=True)
    lines = lines[:: max(1, len(lines) // bench.scaled(6))]
    (folder / _CASES).write_text("".join(lines))
    calls = len(lines) * _CONDITIONS * len(_MODELS)

    command = [bench.light / "evaltap", "ablate", _SUITE, "--json", *(f"--model=ollama/{name}" for name in _MODELS)]
    ordered = Entry("evaltap ablate", command, folder, {}, read=lambda _: {}, exit_codes=(0, 1), limit=3600)
    command = [bench.light / "python", "case_by_case.py", bench.ollama, "requests.json"]
    plain = Entry("case by case, plain HTTP", command, folder, {"passed": calls}, limit=3600)

    # Both sides then find the models' files in memory, and neither finds a model loaded.
    _keep_loaded(bench, "1m")
    _keep_loaded(bench, 0)
    bench.prepare(ordered)
    requests = _requests_by_case(bench, ordered)
    if len(requests) != calls:
        raise Broken(f"`ablate` got {len(requests)} replies, not {calls}")
    (folder / "requests.json").write_text(json.dumps(requests))
    _keep_loaded(bench, 0)
    bench.prepare(plain)
    goal = Goal("Speed against case-by-case order", plain.median() / ordered.median(), "{:.2f}×", aim=2)
    return Outcome(f"{calls} calls to {' and '.join(_MODELS)} on Ollama", [ordered, plain], [goal])


def _requests_by_case(bench: Bench, ablation: Entry) -> list[dict]:
    """The very requests that evaltap sent: for each case, each variant and model in turn."""
    sent = []
    for run in json.loads("".join(bench.evaltap_lines(ablation.folder, "list", "--limit=0", "--json"))):
        for position, line in enumerate(bench.evaltap_lines(ablation.folder, "export", run["run"], "--calls")):
            row = json.loads(line)
            if row["error"] is None:
                sent += [(position, call["request"]) for call in row["calls"] if not call.get("replayed")]
    sent.sort(key=lambda each: (each[0], json.dumps(each[1]["messages"]), each[1]["model"]))
    return [request for _, request in sent]


def _keep_loaded(bench: Bench, duration: str | int) -> None:
    for model in _MODELS:
        body = json.dumps({"model": model, "messages": [], "stream": False, "keep_alive": duration}).encode()
        request = Request(f"{bench.ollama}/api/chat", body, {"content-type": "application/json"})
        try:
            build_opener(ProxyHandler({})).open(request, timeout=300).close()
        except OSError as error:
            raise Broken(f"{bench.ollama} does not serve {model} ({error})") from None
