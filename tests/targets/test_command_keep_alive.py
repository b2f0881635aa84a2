"""A command that stays alive between cases."""

import sys
from pathlib import Path

import pytest
from running_apps import python_app, run_traces, traces_of, write_suite

import evaltap

LOOP = """
for line in sys.stdin:
    request = json.loads(line)
    question = request["inputs"].get("question")
    answer = {{"id": request["id"], "output": question}}
    {before}
    print(json.dumps(answer))
    {after}
"""
ASK_MODEL = """
from urllib.request import urlopen
def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
"""
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells when a process has begun to read")


def worker(before="", after="", start="", end=""):
    return {"command": python_app(start + LOOP.format(before=before, after=after) + end), "keep_alive": True}


def test_there_is_one_process_for_each_case_at_once_and_each_may_finish_its_work():
    target = worker("answer['output'] = {'pid': os.getpid()}", end="open(f'left-{os.getpid()}', 'w')")
    pids = {trace.output["pid"] for trace in traces_of(target, "abcdefghi", concurrency=3)}
    assert len(pids) == 3
    assert {file.name for file in Path().glob("left-*")} == {f"left-{pid}" for pid in pids}


def test_stray_lines_never_shift_an_answer():
    before = """print(line, '{"output": "stray"}', '{broken', sep="\\n"); print("no line break", end="")"""
    after = """print(json.dumps(answer | {"output": "again"})); print("done")"""
    traces = traces_of(worker(before, after, start="print('ready')"), ["가", "b", "c", "d"])
    assert [trace.output for trace in traces] == ["가", "b", "c", "d"]


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        ("raise ValueError('bad')", "The command exited with 1: ValueError: bad"),
        ("sys.exit()", "The command ended without an answer."),
        ("time.sleep(60)", "Timed out"),
        ("answer['error'] = 'no stock'", "The command reported: no stock"),
    ],
)
def test_trouble_costs_only_its_own_case(trouble, error):
    a, b, c = traces_of(worker(f"if question == 'b': {trouble}"), "abc", timeout=0.8)
    assert (a.output, a.error, c.output, c.error) == ("a", None, "c", None)
    assert b.error.startswith(error)


@needs_linux
def test_a_process_that_leaves_after_answering_does_not_fail_the_next_case():
    traces = traces_of(worker(after="time.sleep(0.05); sys.exit()"), "abc")
    assert [(trace.output, trace.error) for trace in traces] == [("a", None), ("b", None), ("c", None)]


def test_answers_without_the_id_are_explained():
    [trace] = traces_of(worker("answer = question"), timeout=0.5)
    assert "the command printed lines, but no answer with the case's id" in trace.flags


@needs_linux
def test_start_up_does_not_use_up_the_first_cases_time():
    [trace] = traces_of(worker("time.sleep(0.6)", start="time.sleep(0.6)"), timeout=1.15)
    assert (trace.output, trace.error) == ("hello", None)


def test_a_start_up_that_hangs_is_timed_out():
    write_suite(worker(start="time.sleep(60)"), timeout=0.2)
    assert run_traces()[0].error.startswith("Timed out")


@needs_linux
def test_a_call_made_while_starting_belongs_to_no_case(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    write_suite(worker("ask(question)", start=ASK_MODEL + "ask('warm up')"), "ab")
    results = evaltap.run_suite("suite.yaml")
    assert [[call.reply.text for call in each.trace.calls] for each in results.executions()] == [["a"], ["b"]]
    assert sum(results.run.stray_calls.values()) == 1


def test_a_conversation_stays_with_one_process():
    remember = "said = memory.setdefault(request['inputs']['conversation_id'], [])"
    target = worker(f"{remember}; said += request['inputs']['message']; answer['output'] = said", start="memory = {}")
    cases = [{"turns": [name, "2", "3"], "expected": "x"} for name in "abcdef"]
    traces = traces_of(target, cases, conversation={}, concurrency=3)
    assert [trace.output for trace in traces] == [[name, "2", "3"] for name in "abcdef"]


@pytest.mark.parametrize("remembers", [False, True])
def test_a_late_call_about_the_last_case_does_not_land_on_the_next(server, monkeypatch, remembers):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    questions = ['서울의 "날씨"는?', "Weather in Lima?", "Hi"]
    late = "said and ask('Summarise: ' + said[-1]); said.append(question)"
    write_suite(
        worker(f"{late}; ask(' '.join(said) if {remembers} else question)", start=ASK_MODEL + "said = []"), questions
    )
    results = evaltap.run_suite("suite.yaml")
    assert [len(each.trace.calls) for each in results.executions()] == [1, 1, 1]
    assert all(each.trace.calls[0].reply.text.endswith(each.case.id) for each in results.executions())
    assert sum(results.run.stray_calls.values()) == 2
