"""An environment for each contestant: the peers at pinned versions, and evaltap as a user would install it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
OWN_ENVIRONMENTS = CHECKOUT / ".venvs"

_OPENAI = "openai==3.77.0"
_NODE = "nodejs=24.16.0"
# By the name of the peer's environment. The first requirement is the peer itself.
PEERS = {
    "dspy": ["dspy==3.5.1"],
    "langsmith": ["langsmith==0.18.5", _OPENAI],
    "pydantic_evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim==2.85.0", _OPENAI],
    "deepeval": ["deepeval==4.3.1", _OPENAI],
    "inspect": ["inspect-ai==0.3.299", _OPENAI],
    "promptfoo": ["promptfoo==0.126.0"],
}


def package_of(peer: str) -> str:
    return PEERS[peer][0].partition("==")[0]


def install_evaltap() -> tuple[Path, Path]:
    """The checkout's wheel: alone, and beside the clients that some of the apps use. Returns their `bin` folders."""
    light, with_clients = OWN_ENVIRONMENTS / "evaltap", OWN_ENVIRONMENTS / "evaltap_clients"
    with tempfile.TemporaryDirectory() as folder:
        _call("uv", "build", "--quiet", "--wheel", "--out-dir", folder, CHECKOUT)
        [wheel] = Path(folder).glob("*.whl")
        _install(light, "--reinstall-package=evaltap", wheel)
        _install(with_clients, "--reinstall-package=evaltap", wheel, "httpx==0.29.0", _OPENAI)
    return light / "bin", with_clients / "bin"


def install_peer(peer: str, environments: Path) -> None:
    """Leaves alone an environment that has the pinned versions."""
    if peer == "promptfoo":
        _install_promptfoo(environments)
        return
    names = [each.replace("-", "_").replace("==", "-") for each in PEERS[peer]]
    if not all(any((environments / peer).glob(f"lib/*/site-packages/{name}.dist-info")) for name in names):
        _install(environments / peer, *PEERS[peer])


def _install(folder: Path, *requirements: str | Path) -> None:
    if not folder.exists():
        _call("uv", "venv", "--quiet", "--python", sys.executable, folder)
    _call("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder / "bin/python", *requirements)


def _install_promptfoo(environments: Path) -> None:
    node, folder = environments / "node", environments / "promptfoo"
    version = PEERS["promptfoo"][0].partition("==")[2]
    if not node.exists():
        _call("micromamba", "create", "--quiet", "--yes", "--prefix", node, "--channel", "conda-forge", _NODE)
    manifest = folder / "node_modules/promptfoo/package.json"
    if not manifest.exists() or json.loads(manifest.read_bytes())["version"] != version:
        options = ("--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund")
        path = f"{node / 'bin'}{os.pathsep}{os.environ['PATH']}"
        _call(node / "bin/npm", "install", *options, f"promptfoo@{version}", PATH=path)


def _call(*command: str | Path, **variables: str) -> None:
    try:
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | variables)
    except FileNotFoundError:
        sys.exit(f"`{command[0]}` is needed to build an environment. Install it, or choose other --peers.")
    except subprocess.CalledProcessError as error:
        sys.exit(f"Cannot build an environment: {error}")
