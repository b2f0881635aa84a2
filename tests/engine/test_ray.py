"""One cluster of two nodes, with a CPU each, serves all these tests. It listens on loopback only."""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pytest
from commandline import evaltap, write
from echo_suites import app_suite, counts, echo_cases, logged, wait_until, write_suite
from msgspec import structs
from scripted_server import Answer, ScriptedServer

from evaltap import ablate_suites, checks, evaluate, get_run, run_suite, score_run
from evaltap.api.running import adjusted
from evaltap.core.errors import InputError, Interrupted
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.engine.starting import RunOptions, open_run
from evaltap.store import Store
from evaltap.suite.file import load_suite
from evaltap.tap.budget import Amounts, Budget

pytestmark = [
    pytest.mark.xdist_group("ray"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

KEY = "sk-only-the-worker-ever-sees-this"
CHAT = """
    import json, os, signal, time, urllib.request
    from pathlib import Path

    def chat(text, key="none"):
        messages = [{"role": "system", "content": "Echo."}, {"role": "user", "content": text}]
        body = json.dumps({"model": "scripted", "messages": messages}).encode()
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(os.environ["MODEL_URL"], body, headers)) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    def log(text):
        with open(os.environ["LOG_FILE"], "a") as file:
            print(text, file=file)

    def logged():
        return Path(os.environ["LOG_FILE"]).read_text().split()

    def meet():
        "Holds a worker until another has come."
        log(f"pid:{os.getpid()}")
        while len({line for line in logged() if line.startswith("pid:")}) < 2:
            time.sleep(0.01)
"""
AS_COMMAND = """
    import sys

    os.environ["MODEL_URL"] = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    print(chat(q := json.load(sys.stdin)["q"]))
"""


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("ray")
    folder = tempfile.mkdtemp(prefix="ray")  # Short, since it holds sockets.
    with patch.dict(os.environ, RAY_TMPDIR=folder):
        import ray
        from ray.cluster_utils import Cluster

        from evaltap.engine.on_ray.connection import connect, private_nodes

        def add_node():
            with private_nodes() as settings:
                return nodes.add_node(num_cpus=1, **settings)

        nodes = Cluster(shutdown_at_exit=False)
        try:
            add_node()
            connect(nodes.address)
            nodes.second, nodes.add = add_node(), add_node
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def on_ray(cluster, server, monkeypatch):
    monkeypatch.setenv("MODEL_URL", f"{server.url}/v1/chat/completions")
    monkeypatch.setenv("LOG_FILE", str(Path("log").absolute()))
    return f"ray@{cluster.address}"


def rows(results):
    keys = ("id", "repeat", "output", "error", "evidence", "tool_calls", "scores")
    return [{key: row[key] for key in keys} for row in evaltap("export", results.id, "--format", "jsonl").rows]


def is_over(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def users(server):
    return Counter(request.user for request in server.requests)


def test_scores_replay_limits_and_secrets_are_as_on_this_machine(on_ray, server):
    def script(request):
        return Answer(tool_calls=[("refund", {})]) if request.user == "q4" else request.user

    server.script = script
    source = f"""{CHAT}
    import helpers.text

    class Reply:
        def __init__(self, text):
            self.output, self._own = text, lambda: text

    done = []

    def app(q):
        done.append(q)
        if q == "q1":
            raise ValueError("no")
        if q == "q2":
            time.sleep(60)
        answer = chat(q, "{KEY[:9]}" + "{KEY[9:]}")
        return {{"q3": helpers.text.WRONG, "q5": "{KEY[:9]}" + "{KEY[9:]}"}}.get(q, answer)

    def facts(answer):
        return {{"last": done[-1]}}

    def saw_it(evidence, inputs):
        return evidence["last"] == inputs["q"]
    """
    write({"helpers/text.py": "WRONG = '부산'"})
    cases = [*echo_cases(8), {"id": "own", "q": "안녕", "expected": "안녕", "checks": [{"contains": "녕"}]}]
    keys = {"evidence": "app.py:facts", "checks": ["equals", {"python": "app.py:saw_it"}], "high_stakes": ["refund"]}
    suite = app_suite(source, cases, timeout=2, variants={"loud": {"system": "ECHO!"}}, **keys)

    remote = run_suite(suite, variant="loud", executor=on_ray, concurrency=2)
    assert not any(KEY.encode() in file.read_bytes() for file in Path(".evaltap").rglob("*") if file.is_file())
    assert {request.system for request in server.requests} == {"ECHO!"}
    local = run_suite(suite, variant="loud")
    assert counts(remote) == counts(local) == (4, 2, 3)
    assert rows(remote) == rows(local)
    for field in ("models", "prompts", "applied", "unseen_tools", "problems"):
        assert getattr(remote.run, field) == getattr(local.run, field)
    assert [model.name for model in remote.run.models] == ["scripted"]

    paid = len(server.requests)
    write({"cases.jsonl": [cases[0], cases[6], {"id": "new", "q": "unheard of", "expected": ""}]})
    offline = run_suite(suite, variant="loud", executor=on_ray, offline=True)
    assert (counts(offline), offline.summary.calls.replayed, len(server.requests)) == ((2, 0, 1), 2, paid)
    assert "not recorded" in rows(offline)[2]["error"]


def test_a_killed_node_loses_nothing_and_pays_for_nothing_twice(on_ray, cluster, server):
    source = f"""{CHAT}
    def app(q):
        meet()
        answer = chat(q)
        is_copy = Path(__file__).parent != Path(os.environ["LOG_FILE"]).parent
        if is_copy and not any(line.startswith("stuck:") for line in logged()):
            log(f"stuck:{{q}}")
            time.sleep(60)
        return answer
    """

    def kill_it():
        wait_until(lambda: any(line.startswith("stuck:") for line in logged()))
        cluster.remove_node(cluster.second, allow_graceful=False)

    killing = threading.Thread(target=kill_it)
    killing.start()
    results = run_suite(app_suite(source, 12), executor=on_ray, concurrency=2)
    killing.join()
    cluster.second = cluster.add()
    assert (counts(results), results.summary.flags) == ((12, 0, 0), {"ran again after its worker died": 1})
    assert users(server) == Counter(f"q{n}" for n in range(12))
    assert (results.summary.calls.live, results.summary.calls.replayed) == (11, 1)


def test_a_case_that_kills_every_worker_is_an_error_and_the_rest_go_on(on_ray, server):
    source = f"""{CHAT}
    done = []

    def app(q):
        log(q)
        done.append(chat(q))
        if q == "q0":
            os.kill(os.getpid(), signal.SIGKILL)
        return q

    def ran_here(inputs):
        if inputs["q"] == "q1" and logged().count("q1") == 1:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)
        return inputs["q"] in done
    """
    results = run_suite(app_suite(source, 3, checks=[{"python": "app.py:ran_here"}]), executor=on_ray, concurrency=2)
    assert (counts(results), results.summary.app_errors) == ((2, 0, 1), 1)
    assert "ended its worker's process 3 times" in results.summary.failures[0].reason
    assert (Counter(logged()), set(users(server).values())) == ({"q0": 3, "q1": 2, "q2": 1}, {1})


def test_one_budget_holds_over_all_workers_and_they_stay_between_runs(on_ray, server):
    source = f"""{CHAT}
    def app(q):
        meet()
        return chat(q)
    """
    suite = adjusted(load_suite(app_suite(source, 12)), executor=on_ray, concurrency=2)
    budget = Budget(Amounts(calls=7), [], lambda _: None)

    async def run(cases):
        part = structs.replace(suite, cases=cases)
        async with open_run(part, store, OwnLoop(), RunOptions(replay="replay", budget=budget)) as session:
            await session.complete()
            return session.summarise().passed

    with Store() as store:
        passed = [run_blocking(run(cases)) for cases in (suite.cases[:4], suite.cases[2:6], suite.cases[6:])]
    assert (passed, len(server.requests), budget.spent.calls, len(set(logged()))) == ([4, 4, 1], 7, 7, 2)


def test_ctrl_c_ends_a_command_s_processes_and_a_resume_pays_nothing_twice(on_ray, server, monkeypatch):
    stuck = Path("stuck").absolute()
    source = f"""{CHAT}{AS_COMMAND}
    if q == "q2" and not Path("{stuck}").exists():
        import subprocess
        Path("{stuck}").write_text(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"]).pid))
        os.kill({os.getpid()}, signal.SIGINT)
        time.sleep(100)
    """
    write({"app.py": source})
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    suite = write_suite({"command": [sys.executable, "app.py"]}, 4, concurrency=1)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(Interrupted):
            run_suite(suite, executor=on_ray)
    finally:
        signal.signal(signal.SIGINT, before)
    assert get_run().summary.passed == 2
    wait_until(lambda: is_over(stuck.read_text()))
    assert counts(run_suite(suite, executor=on_ray, resume=True)) == (4, 0, 0)
    assert users(server) == Counter(f"q{n}" for n in range(4))


def test_python_functions_objects_judges_and_rate_limits(on_ray, server):
    class Reply:
        def __init__(self, text):
            self.output, self.process = text, os.getpid()

    async def app(q):
        return Reply(q)

    driver = os.getpid()

    def elsewhere(outputs):
        return outputs["output"].process == os.getpid() != driver

    server.script = lambda _: json.dumps({"reason": "fine", "pass": True})
    judge = checks.judge("Is it fine?", model={"name": "openai/scripted", "url": server.url, "rate_limit": 6000})
    evaluators = [elsewhere, judge, checks.contains("{{ q | lower }}"), checks.not_(checks.json({"type": "array"}))]
    with patch("evaltap.tap.pace.Pace.take_turn", return_value=0.0) as turns:
        results = evaluate(app, echo_cases(4), evaluators, executor=on_ray, max_concurrency=2)
    assert (counts(results), results.summary.judge_calls.live) == ((4, 0, 0), 4)
    # Every worker's turns came from the one pace in this process.
    assert [call.args[1] for call in turns.call_args_list] == [0.01] * 4

    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to Ray's workers"):
        evaluate(lambda q: lock and q, echo_cases(1), [checks.equals()], executor=on_ray)


def test_a_command_is_ablated_over_two_servers(on_ray, server, monkeypatch):
    write({"app.py": CHAT + AS_COMMAND})
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    suite = write_suite({"command": [sys.executable, "app.py"]}, 2, variants={"loud": {"system": "ECHO!"}})
    with ScriptedServer() as other:
        ablate_suites(suite, executor=on_ray, concurrency=2, servers=[server.url, other.url])
    assert counts(get_run()) == (2, 0, 0)
    for each in (server, other):
        assert [request.system for request in each.requests] == ["Echo.", "ECHO!"]


def test_scoring_again_happens_on_workers(on_ray):
    write({"own.py": f"import os\ndef elsewhere(answer):\n    return os.getpid() != {os.getpid()}"})
    cases = [{"q": f"q{n}", "said": "yes"} for n in range(5)]
    assert counts(run_suite(write_suite({"recorded": "said"}, cases, checks=[{"python": "own.py:elsewhere"}])))[1] == 5
    assert counts(score_run(executor=on_ray)) == (5, 0, 0)


def test_a_cluster_of_our_own_is_private_and_ends_with_the_command():
    pytest.importorskip("ray")
    source = """
    import os, ray, psutil

    def app(q):
        driver = next(each for each in psutil.Process().parents() if "evaltap" in each.cmdline())
        family = [driver, *driver.children(recursive=True)]
        listening = [each.laddr.ip for one in family for each in one.net_connections() if each.status == "LISTEN"]
        return {
            "listening": sorted({ip.removeprefix("::ffff:") for ip in listening}),
            "dashboard": any(word.endswith("dashboard.py") for each in family for word in each.cmdline()),
            "settings": [os.environ["RAY_USAGE_STATS_ENABLED"], os.environ["RAY_AUTH_MODE"]],
            "processes": [each.pid for each in family],
        }
    """
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder, patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            del os.environ[name]
        done = evaltap("run", app_suite(source, 1), "--executor", "ray", "--json", env={"RAY_TMPDIR": folder})
        assert done.json["failed"] == 1, done
        [row] = evaltap("export", "latest", "--format", "jsonl").rows

        processes = row["output"].pop("processes")
        wait_until(lambda: all(map(is_over, processes)))
    assert row["output"] == {"listening": ["127.0.0.1"], "dashboard": False, "settings": ["0", "token"]}


def test_without_ray_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"Ray is not installed. Run: pip install 'evaltap\[ray\]'"):
        run_suite(app_suite("def app(q): return q"), executor="ray")


@pytest.mark.parametrize("executor", ["dask", "ray@", "ray@nowhere", "ray://127.0.0.1:1"])
def test_an_unknown_executor_is_refused(executor):
    with pytest.raises(InputError, match="There is no executor"):
        run_suite(app_suite("def app(q): return q"), executor=executor)


def test_a_local_run_never_imports_ray():
    suite = app_suite("import sys\ndef app(q): return 'ray' in sys.modules or q")
    assert evaltap("run", suite, "--executor", "local", "--json").json["passed"] == 3
