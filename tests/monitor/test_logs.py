import gzip
import json
import random
import re
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest
from commandline import evaltap as command
from monitoring import append_log, counted_so_far, lines, monitoring, stored_bytes, wait_for, watch, write_suite

import evaltap
from evaltap.core.secrets import Secrets
from evaltap.datasets import read_cases
from evaltap.monitor.inputs import InputNames
from evaltap.monitor.logs import LogReader
from evaltap.monitor.status import stored_status
from evaltap.store.traffic import Traffic, TrafficRow, monitored_suites
from evaltap.suite.file import load_suite


def test_errors_stay_in_the_denominator_and_bad_lines_are_counted_reported_and_skipped():
    write_suite(["equals", {"not_contains": "sorry"}])
    good = [{"input": "q", "output": "Here.", "seconds": n, "tokens": 10 * n, "model": "m1"} for n in (1, 2)]
    bad = ["{not json kim@corp.example", "[1]", {"input": "no answer"}, {"output": "x", "seconds": "soon"}, "[" * 9999]
    append_log([*good, *bad, "", *lines("-", seconds=float("nan"), tokens="N/A"), {"input": "q", "error": "Timeout"}])
    done = command("monitor", "--log", "log.jsonl", "--json")
    traffic = done.json["traffic"]
    assert (traffic["passed"], traffic["failed"], traffic["errors"], traffic["pass_rate"]) == (2, 1, 1, 0.5), done
    assert traffic["interval"] == pytest.approx([0.150, 0.850], abs=0.001)
    assert (traffic["app_errors"], traffic["seconds"]["p50"], traffic["mean_tokens"]) == (1, 1.5, 15)
    assert done.json["checks"]["not_contains"]["pass_rate"] == 0.5
    assert done.json["skipped"] == {"malformed log lines": 5}
    assert done.json["left_out"] == {"equals": "it needs an expected answer"}
    assert "log.jsonl:3: This is not valid JSON" in done.text and "kim@" not in done.text
    assert done.code == 3, "with no baseline and no floor, half failing must not look healthy"
    assert "2 of 4" in command("monitor").text


def test_a_log_is_counted_once_even_if_copied_compressed_or_expired():
    write_suite()
    assert watch(lines("++-")).traces == 3
    Path("old.jsonl.gz").write_bytes(gzip.compress(Path("log.jsonl").read_bytes()))
    append_log(lines("++"))
    shutil.copy("log.jsonl", "copy.jsonl")
    append_log(lines("+", id=7) + lines("+", id=8), "a.jsonl")
    append_log(lines("+", id=8) + lines("-", id=8), "b.jsonl")
    status = evaltap.monitor_suite("suite.yaml", logs=["log.jsonl", "copy.jsonl", "old.jsonl.gz", "a.jsonl", "b.jsonl"])
    assert (status.traces, status.traffic.failed) == (8, 2)
    write_suite(monitor={"keep_days": 1e-12})
    assert evaltap.monitor_suite("suite.yaml", logs=["log.jsonl", "old.jsonl.gz"]).traces == 8


def test_a_followed_log_may_have_half_a_line_be_rotated_or_be_emptied():
    write_suite()
    whole = json.dumps(lines("+", id="first")[0]) + "\n"
    Path("log.jsonl").write_text(whole[:20])
    with monitoring(logs="log.jsonl", follow=True) as live:
        with Path("log.jsonl").open("a") as file:
            file.write(whole[20:])
        wait_for(lambda: counted_so_far() == 1)
        append_log(lines("+", id="before rotation"))
        Path("log.jsonl").rename("log.1")
        append_log(lines("-", id="after"))
        wait_for(lambda: counted_so_far() == 3)
        Path("log.jsonl").write_text(json.dumps(lines("+", id="a longer line than the one before")[0]) + "\n")
        wait_for(lambda: counted_so_far() == 4)
    assert (live.result.traffic.passed, live.result.traffic.failed, live.result.skipped) == (3, 1, {})


def read_on(reader, bookmarks, is_growing):
    traces = []
    for chunk in reader.chunks(is_growing=is_growing):
        chunk.mark(bookmarks)
        traces += [each.origin.trace for each in chunk.traces]
    return traces


@pytest.mark.parametrize("is_growing", [True, False])
@pytest.mark.parametrize("before", [[], ["a"]])
def test_a_line_that_was_half_written_is_counted_once_when_it_is_whole(is_growing, before):
    write_suite()
    log, names, bookmarks, seen = Path("log.jsonl"), InputNames(load_suite("suite.yaml")), {}, []
    append_log([{"id": each, "output": "Here."} for each in [*before, "b"]])
    whole = log.read_bytes()
    log.write_bytes(whole[:-9])
    with closing(LogReader(log, names, bookmarks)) as reader:
        seen += read_on(reader, bookmarks, is_growing)
        log.write_bytes(whole)
        seen += read_on(reader, bookmarks, True) if is_growing else []
    with closing(LogReader(log, names, bookmarks)) as reader:
        assert seen + read_on(reader, bookmarks, False) == [*before, "b"]


def test_a_rotated_log_is_read_until_the_app_writes_to_its_successor():
    write_suite()
    append_log(lines("+", id="a"))
    with closing(LogReader(Path("log.jsonl"), InputNames(load_suite("suite.yaml")), {})) as reader:
        Path("log.jsonl").rename("log.1")
        Path("log.jsonl").touch()
        assert read_on(reader, {}, True) == ["a"]
        append_log(lines("+", id="b"), "log.1")
        append_log(lines("+", id="c"))
        assert read_on(reader, {}, True) == ["b", "c"]


def test_arguments_that_are_nested_too_deeply_cost_only_their_trace():
    write_suite()
    status = watch(lines("+", tool_calls=[{"name": "f", "arguments": "[" * 700 + "]" * 700}]) + lines("+"))
    assert (status.traces, status.scored, list(status.skipped.values())) == (2, 1, [1])


def test_an_oversized_line_is_skipped_whole(monkeypatch):
    monkeypatch.setattr("evaltap.monitor.logs.MAX_BODY_BYTES", 1000)
    write_suite()
    status = watch([{"output": "x" * 5000}, *lines("+")])
    assert (status.traces, status.skipped) == (1, {"malformed log lines": 1})


def test_a_sample_is_scored_and_all_are_counted_without_their_text():
    write_suite()
    status = watch([{"input": f"ticket <{n}>", "output": "Here."} for n in range(400)], sample=0.25)
    assert status.traces == 400 and 60 < status.scored < 140
    assert sum(f"ticket <{n}>".encode() in stored_bytes() for n in range(400)) == status.scored


def test_expired_text_leaves_the_disk(monkeypatch):
    write_suite(monitor={"keep_days": 2})
    watch([{"input": "an old question", "output": "sorry"}])
    assert b"an old question" in stored_bytes()
    monkeypatch.setattr("evaltap.api.monitoring.time", lambda: time.time() + 3 * 86_400)
    assert evaltap.cases_from_traffic("suite.yaml") == []
    assert b"an old question" not in stored_bytes()


def test_the_traces_of_a_renamed_suite_expire_too(monkeypatch):
    write_suite(monitor={"keep_days": 2})
    watch([{"input": "an old question", "output": "sorry"}])
    monkeypatch.setattr("evaltap.monitor.state.time", lambda: time.time() + 3 * 86_400)
    write_suite(name="renamed")
    Path("log.jsonl").unlink()
    watch([{"input": "a new question", "output": "sorry"}])
    assert b"an old question" not in stored_bytes() and b"a new question" in stored_bytes()


def test_no_copy_of_an_expired_trace_stays_in_a_store_that_is_in_use():
    draw, home = random.Random(1), Path(".evaltap")
    home.mkdir()
    with Traffic(home, "shop", Secrets()) as shop, Traffic(home, "other", Secrets()) as other:
        for day in range(40):
            for traffic, mark in ((shop, b"<day %d>" % day), (other, b"kept")):
                bodies = [mark * draw.choice([1, 5, 30, 200, 900]) for _ in range(draw.randrange(1, 30))]
                rows = [
                    TrafficRow(f"{day}.{n}", day, None, False, 1, 1, "failed", b"", b) for n, b in enumerate(bodies)
                ]
                traffic.save(rows, b"{}")
            shop.expire(day - 3, "shop")
            assert {int(each) for each in re.findall(rb"<day (\d+)>", stored_bytes())} == {
                *range(max(0, day - 3), day + 1)
            }


def test_failing_traces_become_cases_with_their_origin():
    write_suite()
    failing = {"id": "t-9", "time": "2026-03-01T09:00:00Z", "question": "환불은 언제 되나요?", "output": "sorry"}
    known = {"question": "Where is my parcel?", "output": "sorry"}
    append_log([*lines("+"), failing, failing | {"id": "t-10"}, known])
    command("monitor", "--log", "log.jsonl", "--cases", "new.jsonl")
    [case] = read_cases(Path("new.jsonl"))
    assert (case.inputs, case.tags, case.expected) == ({"question": "환불은 언제 되나요?"}, ("production",), None)
    origin = case.metadata["origin"]
    assert (origin["source"], origin["trace"], origin["place"]) == ("log", "t-9", "log.jsonl:2")
    assert list(origin["failed"]) == ["not_contains"]

    Path("new.jsonl").write_text(json.dumps({"id": case.id, "inputs": case.inputs, "expected": "내일"}))
    watch([{"question": "Hello?", "error": "Timeout"}])
    assert len(evaltap.cases_from_traffic("suite.yaml", "new.jsonl")) == 1
    assert [each.expected for each in read_cases(Path("new.jsonl"))] == ["내일", None]


@pytest.mark.parametrize(
    ("checks", "options", "words"),
    [
        (["equals"], {}, "Every check needs an expected answer"),
        (["json"], {"logs": "none.jsonl"}, "none.jsonl: This cannot be read"),
        (["json"], {"sample": 10}, "Write 0.1 for 10%"),
        (["json"], {"canary": "terse"}, "Only the proxy can apply a variant"),
        (["json"], {"webhook": "slack"}, "not a valid URL"),
    ],
)
def test_mistakes_are_named(checks, options, words):
    write_suite(checks)
    with pytest.raises(evaltap.InputError, match=words):
        evaltap.monitor_suite("suite.yaml", **options)


def test_the_store_alone_gives_the_same_status():
    home = Path(".evaltap")
    assert monitored_suites(home, Secrets()) == []
    write_suite(["equals", {"not_contains": "sorry"}], monitor={"min_pass_rate": 0.9})
    status = watch(lines("-", id="old") + lines("+") + lines("-", id="new"))
    assert monitored_suites(home, Secrets()) == ["shop"]
    with Traffic(home, "shop", Secrets()) as traffic:
        assert stored_status("shop", traffic) == status
        assert [json.loads(row.body)["origin"]["trace"] for row in traffic.latest_failures(5, 0)] == ["new", "old"]
