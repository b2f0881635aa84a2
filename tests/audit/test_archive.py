import json
import warnings
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import pytest
from audited import label_all, small_run
from commandline import evaltap, write
from suites import answers, recorded_run

from evaltap import InputError, verify_bundle, write_bundle


def members(file="a.zip"):
    with ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(entries):
    with ZipFile("a.zip", "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, content in entries:
            archive.writestr(name, content)


def test_a_bundle_holds_the_evidence_and_is_the_same_every_time(server, tmp_path):
    run = small_run(server, 3)
    label_all(run, "equals")
    written = write_bundle(run, out="a.zip")
    done = evaltap("bundle", run.id, "--out", "b.zip")
    assert done.code == 0 and written.digest in done.stdout and "audit in it failed" in done.text, done
    assert Path("a.zip").read_bytes() == Path("b.zip").read_bytes()

    held = members()
    assert [len(held[f"{name}.jsonl"].splitlines()) for name in ("cases", "results", "labels")] == [3, 3, 3]
    assert held["suite/suite.yaml"] == Path("suite.yaml").read_bytes()
    assert json.loads(held["audit.json"])["run"] == run.id
    assert b"Obey." in [text for name, text in held.items() if name.startswith("prompts/")]
    assert not any(str(tmp_path).encode() in text for text in held.values())
    assert evaltap("bundle", "--verify", "a.zip", "--digest", written.digest).code == 0


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda held: (held | {"cases.jsonl": held["cases.jsonl"].replace(b"yes", b"yep")}).items(), "changed"),
        (lambda held: [each for each in held.items() if each[0] != "cases.jsonl"], "missing"),
        (lambda held: [("cases.jsonl", b"another"), *held.items()], "added"),
    ],
)
def test_a_member_that_was_tampered_with(change, found):
    write_bundle(recorded_run(answers(2)), out="a.zip")
    rewrite(change(members()))
    checked = verify_bundle("a.zip")
    assert not checked.intact and getattr(checked, found) == ["cases.jsonl"]


def test_an_added_file_is_named_and_not_extracted_and_a_new_manifest_misses_the_digest():
    digest = write_bundle(recorded_run(answers(2)), out="a.zip").digest
    held = members()
    rewrite((held | {"extra.txt": b"x"}).items())
    done = evaltap("bundle", "--verify", "a.zip")
    assert done.code == 1 and "Added: extra.txt" in done.text and not Path("extra.txt").exists()

    manifest = json.loads(held["manifest.json"])
    del manifest["members"]["audit.md"], held["audit.md"]
    rewrite((held | {"manifest.json": json.dumps(manifest)}).items())
    assert (verify_bundle("a.zip").intact, verify_bundle("a.zip", digest=digest).intact) == (True, False)


def test_no_flipped_byte_changes_the_contents_unseen():
    digest = write_bundle(recorded_run(answers(2)), out="a.zip").digest
    whole, held = Path("a.zip").read_bytes(), members()
    for at in range(0, len(whole), 23):
        Path("b.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        with suppress(InputError):
            assert not verify_bundle("b.zip", digest=digest).intact or members("b.zip") == held


@pytest.mark.parametrize("entries", [[], [("manifest.json", b"{}")], None])
def test_what_is_no_bundle(entries):
    write({"a.zip": "text"}) if entries is None else rewrite(entries)
    with pytest.raises(InputError, match="bundle"):
        verify_bundle("a.zip")


def test_a_bundle_holds_no_keys(monkeypatch):
    keys = ["from-the-Environment-1", "sk-proj-" + "a1B2" * 8, "in-the-Check-file-2", "in-a-Header-3", "in-a-Url-44"]
    write({"own.py": f"SERVICE_TOKEN = '{keys[2]}'\ndef fine(answer): return True"})
    run = recorded_run({"c0": f"Use {keys[0]}\n{keys[1]} now"}, [{"python": "own.py:fine"}])
    monkeypatch.setenv("LATER_API_KEY", keys[0])
    http = {"url": f"http://127.0.0.1:9/ask?api_key={keys[4]}", "headers": {"X-Tenant": keys[3]}}
    write({"suite.yaml": json.loads(Path("suite.yaml").read_text()) | {"target": {"http": http}}})
    write_bundle(run, out="a.zip")
    held = members()
    assert [key for key in keys for text in held.values() if key.encode() in text] == []
    assert b"def fine" in held["suite/own.py"] and json.loads(held["results.jsonl"])["output"].endswith("now")


KEY = "Wren-and-Heron-71"
KEYED_MODEL = {"name": "openai/m", "url": f"http://127.0.0.1:9/v1?api_key={KEY}"}


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"target": {"command": f"cat --api-key {KEY}"}}, ""),
        ({"target": {"command": ["env", f"SERVICE_TOKEN={KEY}", "cat"]}}, ""),
        ({"variants": {"other": {"params": {"api_key": KEY}}}}, ""),
        ({"cases": [{"q": "a", "said": "b", "checks": [{"judge": "safety", "model": KEYED_MODEL}]}]}, ""),
        ({}, f"API_KEY: str = '{KEY}'"),
        ({}, f"settings = dict(token='{KEY}')"),
        ({}, f"HEADERS = {{'Authorization': 'Bearer {KEY}'}}"),
        ({}, f"DATABASE = 'postgresql://me:{KEY}@127.0.0.1/orders'"),
        ({}, f"# export SERVICE_TOKEN={KEY}"),
        ({}, f"import os\nTOKEN = os.environ.get('SERVICE_TOKEN', '{KEY}')"),
    ],
)
def test_a_key_in_other_places(settings, code):
    write({"own.py": f"{code}\nsort_key = 'customer_name'\ndef fine(answer): return True"})
    run = recorded_run({"c0": "customer_name"}, [{"python": "own.py:fine"}])
    write({"suite.yaml": json.loads(Path("suite.yaml").read_text()) | settings})
    write_bundle(run, out="a.zip")
    held = members()
    assert [name for name, text in held.items() if KEY.encode() in text] == []
    assert json.loads(held["results.jsonl"])["output"] == "customer_name"
