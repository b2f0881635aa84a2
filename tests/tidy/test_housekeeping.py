import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
import requests
from commandline import evaltap, finish, start, write
from dashboards import listed, serving
from echo_suites import app_suite, chat, counts, echo_cases, logged, wait_until
from suites import answers, prompt_suite, recorded_run

from evaltap import (
    InputError,
    ablate_suites,
    checks,
    delete_runs,
    evaluate,
    get_run,
    import_labels,
    list_runs,
    optimize_suite,
    prune_store,
    run_suite,
    sample_for_labels,
    save_baseline,
    score_run,
    verify_adoption,
)
from evaltap.core.errors import StoreError
from evaltap.store import Store, upkeep

HOME = Path(".evaltap")
LONG = "Answer with care. " * 40
UNFINISHED = {"finalist": None, "proof": None}


def stored_bytes():
    return b"".join(path.read_bytes() for path in HOME.rglob("*") if path.is_file())


def ids():
    return [each.id for each in list_runs()]


def aged(results, days):
    with Store() as store:
        run = store.get(results.id)
        run.created = (datetime.now(UTC) - timedelta(days)).isoformat(timespec="seconds")
        store.save(run)
    return results.id


def asking(server, word, cases=3, **settings):
    rows = [{"id": f"{word}{n}", "q": f"{word} {n}", "expected": f"{word} {n}"} for n in range(cases)]
    return run_suite(prompt_suite(server, rows, system=LONG), **settings)


def test_deleted_text_is_gone_from_every_file_and_the_rest_is_untouched(server):
    before, doomed, after = (asking(server, word, 40) for word in ("earlier", "주민번호", "later"))
    rows = [list(each.rows(calls=True)) for each in (before, after)]
    with serving() as dashboard, Store():  # While another connection is open, closing ours does not empty the log.
        assert len(listed(f"{dashboard}/runs/{doomed.id}")) > 0
        assert "주민번호".encode() in stored_bytes()
        done = evaltap("delete", doomed.id)
        assert (done.code, "Deleted 1 run, 40 recorded replies" in done.text) == (0, True), done
        assert "주민번호".encode() not in stored_bytes()
        gone = requests.get(f"{dashboard}/runs/{doomed.id}")
        assert (gone.status_code, "was deleted" in gone.text) == (404, True)
        newest = asking(server, "newest")
        assert listed(f"{dashboard}/runs/{newest.id}") == ["newest0", "newest1", "newest2"]
    assert [list(each.rows(calls=True)) for each in (before, after)] == rows
    assert counts(asking(server, "earlier", 40, offline=True)) == (40, 0, 0)


def test_the_space_comes_back_and_a_dry_run_changes_nothing():
    large = evaluate(lambda q: q + "x" * 100_000, echo_cases(50), [checks.contains()])
    before = stored_bytes()
    planned = evaltap("prune", "--keep", 0, "--dry-run", "--json").json
    assert (list(planned["runs"]), planned["dry_run"], stored_bytes() == before) == ([large.id], True, True)
    assert prune_store(keep=0).freed_bytes == len(before) - len(stored_bytes()) > 5_000_000
    assert len(stored_bytes()) < 150_000
    with pytest.raises(InputError, match="was deleted"):
        list(large.rows())


def test_by_age_by_count_and_by_suite():
    a = [aged(recorded_run(answers(1), name="a"), days) for days in (50, 40, 20, 0)]
    b = [aged(recorded_run(answers(1), name="b"), days) for days in (60, 45)]

    def going(**rule):
        return set(prune_store(**rule, dry_run=True).runs)

    assert going(older_than="30d") == going(older_than=timedelta(30)) == going(older_than="720h") == {*a[:2], *b}
    assert going(keep=1) == {*a[:3], b[0]}
    assert going(keep=1, older_than="4w") == {*a[:2], b[0]}
    assert going(keep=0, suite="b") == set(b)
    assert going(older_than="999999999w") == set()
    assert (set(prune_store(keep=3).runs), ids()) == ({a[0]}, [*b[::-1], *a[:0:-1]])


@pytest.mark.parametrize(
    "rule", [{}, {"keep": -1}, {"older_than": "30"}, {"older_than": "1m"}, {"keep": 0, "suite": "siute"}]
)
def test_an_unclear_rule_deletes_nothing(rule):
    run = recorded_run(answers(1))
    with pytest.raises(InputError):
        prune_store(**rule)
    assert ids() == [run.id]


def test_no_id_number_or_prefix_comes_to_mean_another_run(monkeypatch):
    drawn, urandom = [bytes.fromhex(each) for each in ("abcd0001", "abcd0001", "abcd0002")], os.urandom
    monkeypatch.setattr(os, "urandom", lambda size: drawn.pop(0) if size == 4 and drawn else urandom(size))
    first = recorded_run(answers(3))
    delete_runs("abcd")
    second = recorded_run(answers(1))
    assert (second.id, second.run.number > first.run.number, len(list(second.rows()))) == ("abcd0002", True, 1)
    with pytest.raises(InputError, match=r"abcd0001 \(deleted\)"):
        delete_runs("abcd")


def test_a_baseline_stays_unless_forced_and_a_refusal_deletes_nothing():
    base, other = recorded_run(answers(1)), recorded_run(answers(2))
    save_baseline(base, name="main")
    done = evaltap("delete", other.id, "main")
    assert (done.code, "baseline `main`" in done.text, len(ids())) == (2, True, 2)
    assert (list(prune_store(keep=0).kept), ids()) == ([base.id], [base.id])
    delete_runs("main", force=True)
    with Store() as store:
        assert (store.runs(), store.baselines()) == ([], [])


def test_traces_stay_while_a_rescored_run_shares_them():
    source = recorded_run(answers(2))
    again = score_run()
    assert prune_store(keep=1).kept == {source.id: f"run {again.id} shares its traces"}
    with pytest.raises(InputError, match="shares its traces"):
        delete_runs(source, force=True)
    delete_runs(again)
    assert len(list(source.rows())) == 2
    assert len(delete_runs(source, score_run()).runs) == 2


def test_a_run_that_is_deleted_as_it_is_being_scored_again_or_resumed_stays_deleted():
    source = recorded_run(answers(2))
    with Store() as store:
        run = store.get(source.id)
        delete_runs(source)
        with pytest.raises(InputError, match="was deleted"):
            store.save(run)
        run.id, run.traces_from = store.new_id(), source.id
        with pytest.raises(InputError, match="was deleted"):
            store.create(run, [], [])
    assert ids() == []


def test_labels_keep_the_newest_run_that_has_their_outputs_and_outlive_it():
    first, same, by_model, drawn = (recorded_run({"a": said}) for said in ("yes", "yes", "no", "maybe"))
    import_labels(first, [{"id": "a", "label": "pass"}], by="Kim", kind="person")
    import_labels(by_model, [{"id": "a", "label": "fail"}], by="small", kind="model")
    sample_for_labels(drawn, out="sample.csv")
    removal = prune_store(keep=0)
    assert (set(removal.runs), set(removal.kept)) == ({first.id, by_model.id}, {same.id, drawn.id})
    delete_runs(same, force=True)
    with Store() as store:
        assert store.labels.counts() == {"equals": 2}


def test_an_ablation_goes_whole_or_not_at_all(server):
    ablation = ablate_suites(prompt_suite(server, 1, variants={"short": {"system": "Hi."}}))
    assert (prune_store(keep=1).runs, len(ids())) == ({}, 2)
    assert (prune_store(keep=0).ablations, ids()) == ([ablation.id], [])


def test_a_running_run_stays_whole_and_does_not_push_out_the_last_complete_one():
    source = """
        import os, time
        def app(q):
            open("log", "w").write(q)
            while q == "q1" and os.path.exists("hold"):
                time.sleep(0.01)
            return q
    """
    old, last = run_suite(app_suite(source)), run_suite("suite.yaml")
    write({"hold": ""})
    running = start("run", "--json")
    try:
        wait_until(lambda: logged() == ["q1"])
        with pytest.raises(InputError, match="still going"):
            delete_runs("latest", force=True)
        assert list(prune_store(keep=1).runs) == [old.id]
        assert list(prune_store(keep=0).runs) == [last.id]
    finally:
        Path("hold").unlink()
        done = finish(running)
    assert (done.code, counts(get_run())) == (0, (3, 0, 0))


def test_a_writer_puts_back_the_messages_that_a_prune_took_from_under_it():
    request = {"messages": [LONG, "and more"]}
    with Store() as writer:
        packed = writer.replies.parts.pack(request)
        writer.commit()
        delete_runs(recorded_run(answers(1)))
        assert LONG.encode() not in stored_bytes()
        writer.put_ablation("any", {"id": "any", "cells": []})
    with Store() as reader:
        assert reader.replies.parts.unpack(packed) == request


def test_replies_alone_and_those_of_a_recording_file(server):
    first = evaluate(lambda q: chat(server.url, LONG + q), echo_cases(2), [checks.contains()])
    first.export("recording.jsonl", "recording")
    rows = list(first.rows(calls=True))
    removal = delete_runs(first, replies=True)
    assert (removal.runs, removal.replies, list(first.rows(calls=True))) == ({}, 2, rows)
    asking(server, "other", 1, recording="recording.jsonl")
    assert prune_store(older_than="1h").replies == prune_store(keep=1).replies == 0
    assert (prune_store(keep=0).replies, LONG.encode() in stored_bytes()) == (3, False)


def test_the_next_prune_finishes_one_that_was_cut_off(server, monkeypatch):
    def fail(connection):
        raise sqlite3.OperationalError("disk I/O error")

    asking(server, "confidential")
    with monkeypatch.context() as patched:
        patched.setattr(upkeep, "_sweep_parts", fail)
        with pytest.raises(StoreError, match="may still be on the disk"):
            prune_store(keep=0)
    assert (ids(), b"confidential" in stored_bytes()) == ([], True)
    assert (prune_store(keep=5).runs, b"confidential" in stored_bytes()) == ({}, False)


def test_the_cases_of_a_run_that_was_killed_before_it_began_go_too():
    recorded_run({"confidential": "yes"})
    with closing(sqlite3.connect(HOME / "store.db", isolation_level=None)) as connection:
        connection.execute("UPDATE runs SET body = NULL")
    prune_store(keep=5)
    assert b"confidential" not in stored_bytes()


def test_optimisations_go_once_they_are_of_no_use_and_their_test_cases_stay_used(server):
    def learns_from_turns(request):
        if "<prompt>" in request.user:
            return "<prompt>Sort it.</prompt>"
        return "yes" if any(message["role"] == "assistant" for message in request.body["messages"]) else "?"

    server.script = learns_from_turns
    splits = ["train"] * 4 + ["validation"] * 6 + ["test"] * 8
    suite = prompt_suite(server, [{"q": f"q{n}", "expected": "yes", "split": name} for n, name in enumerate(splits)])
    old, proven, cut_off = (optimize_suite(suite, budget=100, seed=seed) for seed in range(3))
    journal = Path(cut_off.store) / "journal.json"
    journal.write_bytes(msgspec.json.encode(msgspec.json.decode(journal.read_bytes()) | UNFINISHED))
    removal = prune_store(keep=0)
    assert (list(removal.optimizations), set(removal.kept)) == ([old.id], {proven.id, cut_off.id})
    assert (Path(old.store).exists(), verify_adoption(suite).optimization) == (False, proven.id)
    with Store(Path(proven.store)) as store:
        store.claim(proven.id)
        with pytest.raises(InputError, match="still going"):
            delete_runs(proven.id, force=True)
    delete_runs(proven.id, cut_off.id, force=True)
    assert optimize_suite(suite, budget=100, resume=True).test_uses == 4
