"""A command inside bubblewrap: a scratch folder to write in, and no network but the tap."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from evaltap.core.errors import InputError, Unavailable
from evaltap.core.jsondata import content_hash
from evaltap.store import default_home
from evaltap.tap import Scope
from evaltap.tap.proxy import HOST, Proxy
from evaltap.targets.command_line import CommandLine, digest
from evaltap.targets.process import Process
from evaltap.targets.scratch import Scratch

# The same in every case, so that a prompt that mentions the working folder can be replayed.
SCRATCH = "/run/scratch"
# Emptied, since other programs keep their sockets and work there.
_PRIVATE = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
_HOME_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".pypirc"),
    *(".pgpass", ".password-store", ".config/gcloud", ".config/gh", ".local/share/keyrings", ".mozilla"),
    *(".config/google-chrome", ".cache/huggingface/token", ".ollama/id_ed25519", ".bash_history", ".zsh_history"),
)
# Runs inside. It listens on the sandbox's own loopback interface, hands that socket out to the proxy, and becomes
# the command. Importing `socket` in place of `_socket` would double its time.
_BRIDGE = f"""
import _signal, _socket as s, os, sys
channel, listener = s.socket(fileno=int(sys.argv[1])), s.socket()
listener.bind(("{HOST}", int(sys.argv[2])))
listener.listen(1024)
channel.sendmsg([b"."], [(s.SOL_SOCKET, s.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))])
channel.close()
_signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
os.execv(sys.argv[3], sys.argv[3:])
"""


class Sandbox:
    def __init__(self, line: CommandLine, seed: Path | None) -> None:
        if seed and not seed.is_dir():
            raise InputError(f"There is no folder {seed}.", "Paths are relative to the suite file.", path=("seed",))
        if not (program := shutil.which("bwrap")):
            fix = "Install it (`apt install bubblewrap`). It runs on Linux only."
            raise InputError("The sandbox needs bubblewrap, and `bwrap` was not found.", fix)
        self._program, self._line, self._seed = program, line, seed and seed.resolve()
        self._words = line.from_elsewhere()
        self._python = Path(sys.executable).resolve()
        self._store = default_home().resolve()
        self._scratches: dict[Scope, Scratch] = {}
        self._try_out()

    def content_hash(self) -> str:
        files = sorted(self._seed.rglob("*")) if self._seed else []
        plain = [file for file in files if file.is_file() and not file.is_relative_to(self._store)]
        return content_hash([(os.fsencode(os.path.relpath(file, self._seed)), digest(file)) for file in plain])

    async def scratch_of(self, scope: Scope) -> Scratch:
        """The turns of a conversation share one. Neither making nor removing folders is the app's time."""
        if scope not in self._scratches:
            ended = [self._scratches.pop(each) for each in list(self._scratches) if each.state != "open"]
            scratch = self._scratches[scope] = Scratch(self._seed)
            with scope.clock.paused():
                await asyncio.to_thread(self._renew, ended, scratch)
        return self._scratches[scope]

    @asynccontextmanager
    async def running(
        self, process: Process, scratch: Scratch, proxy: Proxy, environment: Mapping[str, str]
    ) -> AsyncIterator[None]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            bridge = [str(self._python), "-I", "-S", "-c", _BRIDGE, str(theirs.fileno()), str(proxy.port)]
            words = [*self._walls(), "--bind", str(scratch.path), SCRATCH, "--chdir", SCRATCH, "--", *bridge]
            await process.start([*words, *self._words], self._line.folder, environment, [theirs.fileno()])
            theirs.close()
            listening = await _receive_socket(ours)
        if listening is None:
            await process.wait()
            raise Unavailable(f"The sandbox did not start: {process.log.decode(errors='replace').strip()}")
        listener = await proxy.serve(listening)
        try:
            yield
        finally:
            listener.close()

    def close(self) -> None:
        while self._scratches:
            self._scratches.popitem()[1].remove()

    def _renew(self, ended: list[Scratch], fresh: Scratch) -> None:
        for scratch in ended:
            scratch.remove()
        fresh.fill(left_out=self._store)

    def _try_out(self) -> None:
        words = [*self._walls(), "--", str(self._python), "-I", "-S", "-c", ""]
        trial = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if trial.returncode:
            why = trial.stderr.decode(errors="replace").strip()[-300:]
            fix = "It needs user namespaces, which containers and AppArmor often forbid."
            raise InputError(f"bubblewrap cannot make a sandbox here: {why.rstrip('.')}.", fix)

    def _walls(self) -> list[str]:
        words = [self._program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        for folder in filter(Path.is_dir, _PRIVATE):
            words += ["--tmpfs", str(folder)]
        needed = self._needed()
        for path in needed:
            words += ["--ro-bind", str(path), str(path)]
        secrets = [Path.home() / name for name in _HOME_SECRETS]
        for path in _existing([*secrets, self._store, *_unix_sockets()]):
            if not _is_private(path) or any(map(path.is_relative_to, needed)):
                empty_folder = ["--tmpfs", str(path), "--remount-ro", str(path)]
                words += empty_folder if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
        return [*words, "--setenv", "TMPDIR", "/tmp", "--setenv", "XDG_CACHE_HOME", "/tmp/.cache"]

    def _needed(self) -> list[Path]:
        """What the command cannot run without, though it is in a folder that is emptied."""
        programs = [Path(self._words[0]), Path(self._words[0]).resolve(), self._python]
        paths = [each.parents[1] if each.parent.name == "bin" else each for each in programs]
        paths += [self._line.folder, *(Path(word) for word in self._words if os.path.isfile(word))]  # noqa: PTH113
        wanted = sorted({path for path in paths if _is_private(path)})
        return [path for path in wanted if not any(other in path.parents for other in wanted)]


def _is_private(path: Path) -> bool:
    return any(map(path.is_relative_to, _PRIVATE))


def _existing(paths: list[Path]) -> list[Path]:
    """Outermost only: nothing can be mounted inside a folder that was emptied."""
    found = {path.resolve() for path in paths if os.path.exists(path)}  # noqa: PTH110 - pathlib raises if forbidden
    return [path for path in sorted(found) if found.isdisjoint(path.parents)]


def _unix_sockets() -> list[Path]:
    """A read-only mount does not stop a connection to one, such as a database's."""
    rows = (line.split(None, 7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
    return [Path(name) for name in {row[-1] for row in rows} if name.startswith("/")]


async def _receive_socket(channel: socket.socket) -> socket.socket | None:
    """None if the other end was closed without sending one."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel)
    descriptors = socket.recv_fds(channel, 1, 1)[1]
    return socket.socket(fileno=descriptors[0]) if descriptors else None
