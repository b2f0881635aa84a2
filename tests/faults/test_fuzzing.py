"""Damaged input gives data, an InputError or a recorded error. A hang is stopped by the test run's own time limit."""

import shutil
import traceback
from contextlib import suppress
from pathlib import Path
from random import Random

import msgspec
import pytest
from faults.mutants import mutant
from faults.sizes import MUTANTS
from scripted_formats import ROUTES, Request, render
from scripted_server import Answer
from suites import answers, recorded_run

import evaltap
from evaltap.checks.judge_replies import PAIRWISE, PASS_FAIL, Unreadable, read_verdict, scale_form
from evaltap.core.jsondata import to_json
from evaltap.datasets import load_yaml, read_cases
from evaltap.report.comparison_view import comparison_blocks
from evaltap.text.jsontext import NotJson, extract_json, parse_json
from evaltap.wire import FORMATS

FIXTURES = Path(__file__).parents[1] / "store" / "formats"
ROW = '{"id": "a", "q": "서울?", "expected": {"n": [1, 2.5]}, "tags": ["x"], "group": "g", "metadata": {}}'
CASE_FILES = {
    "cases.csv": 'id,q,expected,tags,split,checks\r\na,"서울, ""어디""\n?",1,x,test,equals\r\nb,둘,[1],,,\r\n',
    "cases.tsv": "id\tq\texpected.n\tmetadata\na\t서울\t1\t{}\nb\t둘\t2\t\n",
    "cases.jsonl": f'{ROW}\n{{"inputs": {{"q": "둘"}}, "outputs": {{"a": 1}}, "checks": [{{"contains": "둘"}}]}}\n',
    "cases.json": f'[{ROW},\n {{"id": 7, "q": ["둘"], "expected": null}}]',
    "cases.yaml": "- &a\n  id: a\n  q: |\n    서울\n  expected: [1, no, ~]\n- <<: *a\n  id: 'b'\n  tags: [\"x\"]\n",
}
LABEL_FILES = {
    "labels.csv": "id,repeat,label,by,note\r\nc0,0,pass,Kim,좋음\r\nc1,0,0,Lee,\r\n",
    "labels.jsonl": '{"id": "c0", "repeat": 0, "label": true, "by": "Kim", "note": "좋음"}\n{"id": "c1", "label": 0}\n',
}


def fuzz(read, *seeds, refusal=evaltap.InputError, share=1):
    """The seeds must be read, and each mutant read or refused. Reports one mutant for each place that raised."""
    seeds = [seed.encode() if isinstance(seed, str) else seed for seed in seeds]
    for seed in seeds:
        read(seed)
    random, findings = Random(0), {}
    for _ in range(max(10, int(MUTANTS * share))):
        data = mutant(random.choice(seeds), random)
        try:
            with suppress(refusal):
                read(data)
        except Exception as error:  # noqa: BLE001 - what the test is looking for
            place = [each for each in traceback.extract_tb(error.__traceback__) if "evaltap" in each.filename][-1]
            findings.setdefault(f"{place.filename}:{place.lineno}", f"{error!r:.200} from {data!r:.400}")
    assert not findings, "\n".join(map(str, findings.items()))


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


@pytest.mark.parametrize(("path", "name"), ROUTES.items())
def test_replies(path, name):
    def read(data):
        reply = FORMATS[name].read_reply(200, data)
        msgspec.json.decode(to_json(reply), type=type(reply))  # What is stored must be read back.

    def body(path, stream):
        request = {"model": "m", "stream": stream, "input": ["a"], "requests": [{"content": {"parts": []}}]}
        answer = Answer("서울", [("find", {"q": 1})], reasoning="음")
        rendered = render(Request.read(f"/models/m{path}", {}, to_json(request)), answer, 1)[1]
        return rendered if isinstance(rendered, bytes) else b"".join(rendered)

    fuzz(read, body(path, False), body(path, True), body(f"{path}?alt=sse", True), refusal=(), share=0.5)


@pytest.mark.parametrize("name", CASE_FILES)
def test_case_files(name):
    fuzz(lambda data: [case.content_hash() for case in read_cases(saved(name, data))], CASE_FILES[name])


def test_yaml():
    suite = "name: 수도\ntarget: {prompt: {user: '{{ q }}'}}\nchecks:\n  - equals\n  - {max: 1e3, at: 2024-01-02}\n"
    fuzz(lambda data: load_yaml(saved("suite.yaml", data)), suite, CASE_FILES["cases.yaml"])


@pytest.mark.parametrize("read", [parse_json, extract_json])
def test_json_in_answers(read):
    seeds = [ROW, f"Here:\n```json\n{ROW}\n```", f"So [1] and {ROW}."] if read is extract_json else [ROW]
    fuzz(lambda data: to_json(read(data.decode(errors="replace"))), *seeds, refusal=NotJson)


@pytest.mark.parametrize(("form", "value"), [(PASS_FAIL, '"pass"'), (PAIRWISE, '"A"'), (scale_form(1, 5), "4")])
def test_judges_replies(form, value):
    def read(data):
        verdict = read_verdict(data.decode(errors="replace"), form, "The answer.")
        assert verdict.value in form.values
        to_json(verdict.reason)

    whole = f'{{"reason": "맞다", "{form.key}": {value}}}'
    fuzz(read, whole, f"```json\n{whole}\n```", f"Fine.\n{form.key}: {value}".replace('"', ""), refusal=Unreadable)


def test_recordings():
    def replay(data):
        shutil.rmtree(".evaltap", ignore_errors=True)
        list(evaltap.run_suite("suite.json", offline=True, recording=saved("damaged.jsonl", data)).rows(calls=True))

    shutil.copytree(FIXTURES / "recording-1", ".", dirs_exist_ok=True)
    fuzz(replay, Path("recording.jsonl").read_bytes(), share=0.15)


def test_baselines():
    def compare(data):
        list(comparison_blocks(evaltap.compare_runs(saved("damaged.json", data), run)))

    shutil.copytree(FIXTURES / "baseline-1", ".", dirs_exist_ok=True)
    run = evaltap.run_suite("suite.json", offline=True, recording="recording.jsonl")
    fuzz(compare, Path("baseline.json").read_bytes(), share=0.5)


@pytest.mark.parametrize("name", LABEL_FILES)
def test_labels(name):
    def take(data):
        evaltap.import_labels(run, saved(name, data), by="Kim", kind="person")

    run = recorded_run(answers(2))
    fuzz(take, LABEL_FILES[name], share=0.3)
    assert evaltap.calibrate_check(run).labels.total <= 2


@pytest.mark.parametrize("column", ["note", "output"])
def test_a_label_with_a_value_that_is_nested_too_deeply_is_refused_with_its_line(column):
    row = f'{{"id": "c0", "label": "pass", "{column}": {"[" * 150}{"]" * 150}}}'
    with pytest.raises(evaltap.InputError, match=r"labels\.jsonl:1.*nested"):
        evaltap.import_labels(recorded_run(answers(1)), saved("labels.jsonl", row.encode()), by="Kim")


def test_half_an_emoji_in_a_label():
    row = rb'{"id": "c0", "label": "pass", "note": "fine \ud83d"}'
    assert evaltap.import_labels(recorded_run(answers(1)), saved("labels.jsonl", row), by="Kim").added == 1
