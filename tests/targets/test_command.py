"""A command, started anew for each case."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from running_apps import eventually, is_gone, python_app, run_traces, stored_bytes, traces_of, write_suite

import evaltap

ECHO = "print(json.load(sys.stdin)['question'])"
WITH_CHILD = """
    import subprocess
    child = subprocess.Popen(["sleep", "60"])
    open("pids.tmp", "w").write(f"{os.getpid()} {child.pid}")
    os.rename("pids.tmp", "pids")
    time.sleep(60)
"""
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")


def test_case_text_arrives_as_it_is_and_is_never_run():
    texts = ["$(touch x); `touch x` \"'", "한글\n둘째 줄", "--help", "x" * 300_000]
    cases = [{"question": text, "expected": text} for text in texts]
    assert [trace.output for trace in traces_of({"command": python_app(ECHO)}, cases)] == texts
    assert not Path("x").exists()


def test_it_runs_in_the_suites_folder(tmp_path, monkeypatch):
    Path("app").write_text("#!/bin/sh\npwd\n")
    Path("app").chmod(0o755)
    write_suite({"command": "./app"}, [{"question": "x" * 300_000, "expected": "unread"}])
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert next(evaltap.run_suite("../suite.yaml").rows())["output"] == str(tmp_path)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("print('hello'); raise KeyError('없음')", "The command exited with 1: KeyError: '없음'"),
        ("print('no such table', file=sys.stderr); sys.exit(3)", "The command exited with 3: no such table"),
        ("os.kill(os.getpid(), 9)", "The command was killed by signal 9"),
        ("while True: print('x' * 9999)", "The output is over the limit"),
    ],
)
def test_a_failure_is_an_error_with_its_cause(source, error, monkeypatch):
    monkeypatch.setattr("evaltap.targets.process.MAX_BODY_BYTES", 100_000)
    [trace] = traces_of({"command": python_app(source)})
    assert trace.error.startswith(error)


def test_silence_does_not_pass_a_check_for_absence():
    write_suite({"command": python_app("pass")}, checks=[{"not_contains": "secret"}])
    assert evaltap.run_suite("suite.yaml").pass_rate == 0


def test_a_key_in_the_command_or_its_errors_is_not_stored():
    key = "sk-Zq81-not-a-real-key"
    [trace] = traces_of({"command": [*python_app("sys.exit('refused ' + sys.argv[2])"), "--api-key", key]})
    assert "refused [redacted" in trace.error
    assert key.encode() not in stored_bytes()


@needs_proc
@pytest.mark.parametrize("own_session", [False, True])
def test_a_background_child_that_holds_the_pipes_does_not_hang_the_case(own_session):
    source = f"import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session={own_session}).pid)"
    [trace] = traces_of({"command": python_app(source)})
    assert trace.error is None
    if own_session:
        os.kill(int(trace.output), signal.SIGKILL)
    assert eventually(lambda: is_gone(trace.output))


@needs_proc
def test_a_timeout_kills_the_whole_group():
    [trace] = traces_of({"command": python_app(WITH_CHILD)}, timeout=0.7)
    assert trace.error.startswith("Timed out")
    assert eventually(lambda: all(map(is_gone, Path("pids").read_text().split())))


@needs_proc
@pytest.mark.parametrize("keep_alive", [False, True])
def test_ctrl_c_kills_the_whole_group(keep_alive):
    write_suite({"command": python_app(WITH_CHILD), "keep_alive": keep_alive})
    with subprocess.Popen(
        [sys.executable, "-m", "evaltap", "run"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        assert eventually(Path("pids").exists)
        run.send_signal(signal.SIGINT)
        printed = run.communicate(timeout=20)[0].decode()
    assert "--resume" in printed and "Traceback" not in printed
    assert eventually(lambda: all(map(is_gone, Path("pids").read_text().split())))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"command": ["no-such-program"]}, "`no-such-program` was not found"),
        ({"command": ["sh app.sh"]}, "an item of its own"),
        ({"command": ["sh", "missing.sh"]}, "no file `missing.sh`"),
        ({"command": ["./suite.yaml"]}, "not executable"),
        ({"command": []}, "not a command"),
        ({"command": "cat | cat"}, "No shell"),
        ({"command": "cat 'a"}, "cannot be split"),
        ({"command": ["echo", "{{ question }}"]}, "not a template"),
        ({"command": "cat", "upstreams": {"LLM": "localhost"}}, "LLM is not a valid URL"),
        ({"command": "cat", "upstreams": {"my llm": "http://localhost:1"}}, "not the name of a variable"),
        ({"command": "cat", "keep_alive": True, "sandbox": True}, "cannot be kept alive"),
        ({"command": "cat", "sandbox": {"sead": "x"}}, "sead"),
        ({"python": "app.py:f", "sandbox": True}, "only with `command`"),
        ({"python": "app.py:f", "upstreams": {"A": "http://localhost:1"}}, "only with `command`"),
    ],
)
def test_a_wrong_command_is_refused_before_any_case(target, message):
    with pytest.raises(evaltap.InputError, match=rf"suite\.yaml:\d+.*{message}"):
        traces_of(target)
    assert not evaltap.list_runs()


def test_a_program_that_cannot_start_stops_the_run():
    Path("app").write_text("no interpreter line")
    Path("app").chmod(0o755)
    with pytest.raises(evaltap.Unavailable, match="Cannot start"):
        traces_of({"command": ["./app"]})


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        ({"app.sh": ""}, "app.sh"),
        ({"app.py": "import tools", "tools.py": ""}, "tools.py"),
        ({"app.mjs": "import './a.js'", "a.js": "require('./b')", "b.js": "require('./a')"}, "b.js"),
    ],
)
def test_resume_refuses_a_changed_script(files, changed):
    for name, text in (files | {"calls.log": ""}).items():
        Path(name).write_text(text)
    traces_of({"command": ["true", next(iter(files)), "calls.log"]})
    Path("calls.log").write_text("a call")
    run_traces(resume=True)
    Path(changed).write_text("changed = 1")
    with pytest.raises(evaltap.InputError, match="target changed"):
        run_traces(resume=True)


def test_a_conversation_gets_its_history():
    app = python_app("print(json.dumps([turn['content'] for turn in json.load(sys.stdin)['messages']][::2]))")
    [trace] = traces_of({"command": app}, [{"turns": ["a", "b"], "expected": "x"}], conversation={})
    assert [json.loads(turn.output) for turn in trace.turns] == [["a"], ["a", "b"]]


def test_a_python_target_loads_no_server_or_subprocess_code():
    probe = "import sys, evaltap.targets.spec; print({'aiohttp', 'asyncio', 'subprocess'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
