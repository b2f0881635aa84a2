"""Runs contestants as whole processes, in turns, and believes a time only if the work was done."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

from programs import task

from harness.isolation import SERVICE_VARIABLES, TELEMETRY_OFF

PROGRAMS = Path(__file__).parents[1] / "programs"
_STOPWATCH = Path(__file__).with_name("stopwatch.py")
# A run longer than this is not repeated, and one shorter than a second is repeated three times as often.
_QUICK_SECONDS = 7
_PATIENCE_SECONDS = 180


class Broken(Exception):
    """A run did not do the work that it was timed on."""


@dataclass
class Sample:
    wall: float
    cpu: float
    memory_mb: float
    exit_code: int
    server: dict[str, float]
    store_bytes: int
    report: dict[str, Any] = field(default_factory=dict)


def last_json_line(output: str) -> dict[str, Any]:
    return json.loads(output.strip().rpartition("\n")[2])


@dataclass
class Entry:
    """A contestant in one workload."""

    name: str
    command: list[str | Path]
    # Each run works in a fresh copy of this folder.
    folder: Path
    # What the contestant must report, and how many distinct calls the server must see.
    expected: dict[str, Any]
    calls: int = 0
    read: Callable[[str], dict[str, Any]] = last_json_line
    # How many passing rows evaltap must be able to export afterwards.
    stored: int | None = None
    exit_codes: tuple[int, ...] = (0,)
    is_peer: bool = False
    limit: float = _PATIENCE_SECONDS
    samples: list[Sample] = field(default_factory=list)
    is_over: bool = False
    failure: str | None = None

    @property
    def is_timed(self) -> bool:
        return bool(self.samples) and not self.is_over and not self.failure

    def median(self, figure: str = "wall") -> float:
        return median(getattr(sample, figure) for sample in self.samples)


@dataclass
class Bench:
    scratch: Path
    # The `bin` folders of evaltap alone, and of evaltap with httpx and openai.
    light: Path
    with_clients: Path
    environments: Path
    peers: list[str]
    scale: float
    repeats: int
    limit: float
    ollama: str | None
    port: int = 0
    # Folders that hold a contestant's earlier run, by what was run.
    prepared: dict[str, Path] = field(default_factory=dict)

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @contextmanager
    def serving(self) -> Iterator[None]:
        command = [sys.executable, PROGRAMS / "model_server.py"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            self.port = int(server.stdout.readline())
            yield

    def race(self, entries: list[Entry], latency: float = 0) -> None:
        """Everyone runs once. Then those who decide a ratio, which is ours and the fastest peer, take turns."""
        for entry in entries:
            self._run_in_copy(entry, latency)
        quick = [entry for entry in entries if entry.is_timed and entry.median() < _QUICK_SECONDS]
        again = [entry for entry in quick if not entry.is_peer or entry is fastest_peer(entries)]
        all_brief = all(entry.median() < 1 for entry in again)
        for _ in range((self.repeats - 1) * (3 if all_brief else 1)):
            for entry in again:
                self._run_in_copy(entry, latency)

    def prepare(self, entry: Entry) -> dict[str, Any]:
        """Run in the entry's own folder, to leave a store or cache there. Returns what the run reported."""
        entry.limit = max(entry.limit, _PATIENCE_SECONDS)
        self.run(entry, entry.folder)
        if not entry.is_timed:
            raise Broken(f"Preparing {entry.name}: {entry.failure or f'over {entry.limit:g} s'}")
        return entry.samples[-1].report

    def run(self, entry: Entry, folder: Path, latency: float = 0) -> None:
        self._reset_server(latency)
        try:
            sample = self._time(entry, folder)
            self._verify(entry, sample, folder)
        except subprocess.TimeoutExpired:
            entry.is_over, note = True, f"over {entry.limit:g} s"
            entry.failure = None if entry.is_peer else note
        except Broken as error:
            entry.failure = str(error)
            note = f"{error}\n{(self.scratch / 'errors').read_text(errors='replace')[-2000:]}"
        else:
            entry.samples.append(sample)
            note = f"{sample.wall:.2f} s"
        print(f"  {entry.name}: {note}", file=sys.stderr)

    def evaltap_lines(self, folder: Path, *arguments: str) -> Iterator[str]:
        """The output of a command that is not timed."""
        command, environment = [self.light / "evaltap", *arguments], self._environment(folder)
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
            yield from process.stdout

    def _run_in_copy(self, entry: Entry, latency: float) -> None:
        if not entry.failure and not entry.is_over:
            folder = shutil.copytree(entry.folder, self.scratch / "run")
            self.run(entry, folder, latency)
            shutil.rmtree(folder)

    def _time(self, entry: Entry, folder: Path) -> Sample:
        figures = self.scratch / "figures"
        command = [sys.executable, "-I", "-S", _STOPWATCH, figures, *entry.command]
        with (self.scratch / "output").open("w") as output, (self.scratch / "errors").open("w") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
            process = subprocess.Popen(command, cwd=folder, env=self._environment(folder), process_group=0, **streams)
        try:
            if process.wait(entry.limit):
                raise Broken("it did not start")
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        store_bytes = sum(file.stat().st_size for file in folder.glob(".evaltap/**/*") if file.is_file())
        return Sample(*json.loads(figures.read_bytes()), self._reset_server(0), store_bytes)

    def _verify(self, entry: Entry, sample: Sample, folder: Path) -> None:
        if sample.exit_code not in entry.exit_codes:
            raise Broken(f"exit code {sample.exit_code}")
        output = (self.scratch / "output").read_text(errors="replace")
        try:
            sample.report = entry.read(output)
        except (ValueError, KeyError):
            raise Broken(f"no result in {output[-100:]!r}") from None
        for key, value in entry.expected.items():
            _require(key, sample.report.get(key), value)
        if self.port:
            _require("calls at the server", sample.server["calls"], entry.calls)
            _require("distinct calls", sample.server["distinct"], entry.calls)
            if sample.server["most_at_once"] > task.CONCURRENCY:
                raise Broken(f"{sample.server['most_at_once']} calls at once")
        if entry.stored is not None and not entry.samples:
            scores = (json.loads(line)["scores"].values() for line in self.evaltap_lines(folder, "export", "latest"))
            passed = sum([score["status"] for score in row] == ["passed"] * len(task.CHECKS) for row in scores)
            _require("stored results", passed, entry.stored)

    def _environment(self, folder: Path) -> dict[str, str]:
        """Built from nothing, so that no key, proxy or Python setting of the developer's reaches a contestant."""
        url = f"http://127.0.0.1:{self.port}"
        return {
            "PATH": os.defpath,
            "HOME": str(folder / "home"),
            "LANG": "C.UTF-8",
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "not-a-real-key",
            **({} if self.port else {"OLLAMA_HOST": self.ollama}),
            **dict.fromkeys(SERVICE_VARIABLES, url),
            **TELEMETRY_OFF,
        }

    def _reset_server(self, latency: float) -> dict[str, float]:
        if not self.port:
            return {}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("POST", "/reset", str(latency))
            return json.load(connection.getresponse())


def fastest_peer(entries: list[Entry]) -> Entry | None:
    peers = [entry for entry in entries if entry.is_peer and not entry.failure]
    return min(peers, key=lambda peer: peer.limit if peer.is_over else peer.median(), default=None)


def _require(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Broken(f"{what}: {found}, not {wanted}")
