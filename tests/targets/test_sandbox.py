"""A command inside bubblewrap. Every server and file that it reaches for is the test's own."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from running_apps import eventually, python_app, traces_of

import evaltap

TRY = """
import socket
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
"""


@pytest.fixture
def sandboxed(tmp_path, monkeypatch):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    trial = subprocess.run(
        ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"], capture_output=True, text=True
    )
    if trial.returncode:
        pytest.skip(f"bubblewrap cannot work here: {trial.stderr.strip()}")
    Path("scratches").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratches"))

    def run(source, questions=("hello",), sandbox=True, **more):
        return traces_of({"command": python_app(source), "sandbox": sandbox}, questions, **more)

    yield run
    assert not list(Path("scratches").iterdir())


def test_each_case_changes_its_own_copy_of_the_seed(sandboxed):
    Path("seed/deep").mkdir(parents=True)
    for name in ("edited", "deleted", "rewritten", "deep/kept"):
        Path("seed", name).write_text("old")
    source = """
        question = json.load(sys.stdin)["question"]
        print(*sorted(os.listdir()))
        open("edited", "a").write(question)
        open("rewritten", "w").write("old")
        open(f"deep/{question}.txt", "w").write("새 글")
        os.remove("deleted")
    """
    for name, trace in zip("가bc", sandboxed(source, "가bc", {"seed": "seed"}, concurrency=2), strict=True):
        assert trace.output == "deep deleted edited rewritten"
        assert trace.files == {"edited": f"old{name}", f"deep/{name}.txt": "새 글", "deleted": None}
    assert Path("seed/edited").read_text() == "old"


def test_links_pipes_and_big_files_are_described_and_not_read(sandboxed, tmp_path):
    Path("outside").mkdir()
    Path("outside/private").write_text("not for the trace")
    source = f"""
        os.symlink("{tmp_path}/outside/private", "link")
        os.symlink("{tmp_path}/outside", "folder")
        os.mkfifo("pipe")
        open("huge", "w").truncate(2**40)
        open(b"\\xff", "wb").write(b"\\xff")
        os.mkdir("shut"); open("shut/in", "w").write("x"); os.chmod("shut", 0)
        sys.exit(1)
    """
    [trace] = sandboxed(source)
    assert trace.error == "The command exited with 1."
    assert trace.files == {
        "link": f"[link to {tmp_path}/outside/private]",
        "folder": f"[link to {tmp_path}/outside]",
        "pipe": "[special file]",
        "huge": f"[{2**40} bytes, too large to keep]",
        "\\xff": "[1 bytes, not text]",
        "shut/in": "x",
    }


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("for n in range(1001): open(str(n), 'w')", "more than 1,000 files"),
        ("for n in range(1200): os.mkdir('d'); os.chdir('d')", "100 levels"),
    ],
)
def test_too_many_changes_are_an_error_and_not_a_part_of_the_list(sandboxed, source, error):
    assert error in sandboxed(source)[0].error


def test_the_rest_is_read_only_and_secrets_are_hidden(sandboxed, tmp_path, monkeypatch):
    Path("home/.ssh").mkdir(parents=True)
    for name in ("home/.ssh/key", "home/.netrc", "home/notes"):
        Path(name).write_text("made up")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    names = ["home/notes", "home/.ssh/key", "home/.netrc", ".evaltap/store.db", "app.py", "new"]
    source = f"""
os.chdir("{tmp_path}")
print([name for name in {names} if works(lambda: open(name, "rb").read())])
print([name for name in {names} if works(lambda: open(name, "a"))])
print([line.split()[1] for line in open("/proc/self/status") if line.startswith("CapEff")])
"""
    assert sandboxed(TRY + source)[0].output == "['home/notes', 'app.py']\n[]\n['0000000000000000']"


def test_the_tap_is_the_only_network(sandboxed, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    source = f"""
from urllib.request import urlopen
question = json.load(sys.stdin)["question"]
body = json.dumps(dict(model="m", messages=[dict(role="user", content=question)])).encode()
print(*map(works, [
    lambda: urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read(),
    lambda: urlopen(os.environ["OPENAI_BASE_URL"] + "/files", b"upload"),
    lambda: urlopen("{server.url}/v1/chat/completions", body),
    lambda: os.chdir("{tmp_path}") or socket.socket(socket.AF_UNIX).connect("s"),
]))
"""
    with socket.socket(socket.AF_UNIX) as local:
        local.bind(str(tmp_path / "s"))
        local.listen()
        traces = sandboxed(TRY + source, "abcd", concurrency=4)
    assert {trace.output for trace in traces} == {"True False False False"}
    assert [[call.reply.text for call in trace.calls] for trace in traces] == [["a"], ["b"], ["c"], ["d"]]
    assert len(server.requests) == 4


def test_a_conversation_keeps_its_folder(sandboxed):
    source = "open('said', 'a').write(json.load(sys.stdin)['message'])"
    traces = sandboxed(source, [{"turns": [name, "2"], "expected": "x"} for name in "ab"], conversation={})
    assert [trace.files for trace in traces] == [{"said": "a2"}, {"said": "b2"}]


def test_a_timeout_ends_even_a_child_that_left_the_group(sandboxed, tmp_path):
    def survivors():
        return subprocess.run(
            ["grep", "-ls", "-f", "mark", *Path("/proc").glob("*/cmdline")], capture_output=True
        ).stdout

    Path("mark").write_text(f"{tmp_path}/app.py")
    assert sandboxed("os.fork() or os.setsid(); time.sleep(60)", timeout=0.5)[0].error.startswith("Timed out")
    assert eventually(lambda: not survivors())


@pytest.mark.parametrize(
    ("bwrap", "sandbox", "message"),
    [
        (None, True, "`bwrap` was not found"),
        ("echo 'bwrap: No permissions' >&2; exit 1", True, "cannot make a sandbox here: bwrap: No permissions"),
        ("", {"seed": "nowhere"}, "There is no folder"),
    ],
)
def test_without_a_sandbox_nothing_runs(bwrap, sandbox, message, tmp_path, monkeypatch):
    if bwrap is not None:
        Path("bwrap").write_text(f"#!/bin/sh\n{bwrap}")
        Path("bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(evaltap.InputError, match=message):
        traces_of({"command": python_app("open('ran', 'w')"), "sandbox": sandbox})
    assert not Path("ran").exists()
