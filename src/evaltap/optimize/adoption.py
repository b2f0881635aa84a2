"""The winner as files for the app: its prompts, its example turns, and the lines that add them."""

import re
import sys
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import msgspec

from evaltap.core.jsondata import to_json
from evaltap.optimize.candidates import Candidate
from evaltap.optimize.material import Material
from evaltap.optimize.prompts import Agent, Editable
from evaltap.wire import FORMATS

# By the package that the app imports: the file in `snippets`, and the format of the turns that it reads.
_FRAMEWORKS = {
    "langchain": ("langchain", "openai-chat"),
    "langgraph": ("langchain", "openai-chat"),
    "pydantic_ai": ("pydantic_ai", "openai-chat"),
    "litellm": ("messages", "openai-chat"),
    "agents": ("messages", "openai-responses"),
}
_IMPORTED = re.compile(rf"^\s*(?:from|import) ({'|'.join(_FRAMEWORKS)})(?:\b|_)".encode(), re.MULTILINE)


def winners_files(winner: Candidate, material: Material, folder: Path | None) -> dict[str, str]:
    """By name. `folder` has the source of a Python app."""
    if material.program:
        return {"dspy.json": material.program.state(winner)}
    tools = [prompt for prompt in material.prompts if prompt.role == "tool"]
    found = _texts(winner, tools, {})
    framework = _framework(folder) if folder else None
    for number, agent in enumerate(material.agents, 1):
        prefix = f"agent-{number}/" if agent.when else ""
        found |= {prefix + name: text for name, text in _agents_files(winner, agent, framework).items()}
    return found


def _agents_files(winner: Candidate, agent: Agent, framework: str | None) -> dict[str, str]:
    edit, prompts = winner.edit_of(agent.when), list(agent.prompts)
    for role, bare in (("system", ""), ("user", "{{slot_1}}")):
        prompts += [] if any(prompt.role == role for prompt in prompts) else [Editable(role, "", bare)]
    for_all = winner.edit_of("").append_system if agent.when else None
    system = "\n\n".join(filter(None, (for_all, edit.append_system)))
    found = _texts(winner, prompts, {"system": system, "user": edit.append_user})
    snippet, form = _FRAMEWORKS.get(framework or "", ("messages", agent.format))
    if turns := FORMATS[form].example_turns(edit.examples):
        found["examples.json"] = msgspec.json.format(to_json(turns)).decode() + "\n"
        if framework is not None:
            found["examples.py"] = (files(__package__) / f"snippets/{snippet}.py.txt").read_text(encoding="utf-8")
    if found and agent.when:
        found["README.txt"] = f"These files are for the agent whose prompt has these words:\n\n{agent.when}\n"
    return found


def _texts(winner: Candidate, prompts: Sequence[Editable], added: dict[str, str | None]) -> dict[str, str]:
    """Each prompt that changes, whole."""
    found = {}
    for prompt, name in zip(prompts, _file_names(prompts), strict=True):
        text = "\n\n".join(filter(None, (prompt.text and winner.text_of(prompt), added.get(prompt.role))))
        if text != prompt.text:
            found[name] = text
    return found


def _file_names(prompts: Sequence[Editable]) -> Iterator[str]:
    stems = [f"tool-{re.sub(r'[^A-Za-z0-9_]', '_', p.owner)[:60]}" if p.role == "tool" else p.role for p in prompts]
    for at, stem in enumerate(stems):
        yield f"{stem}-{stems[: at + 1].count(stem)}.txt" if stems.count(stem) > 1 else f"{stem}.txt"


def _framework(folder: Path) -> str:
    """Of those that the app's own files import, the one that stands furthest from the wire. Empty if there is none."""
    paths = (Path(getattr(module, "__dict__", {}).get("__file__") or "") for module in list(sys.modules.values()))
    own = [path for path in paths if path.suffix == ".py" and path.is_relative_to(folder) and path.is_file()]
    sources = (path.read_bytes() for path in own if "site-packages" not in path.parts)
    imported = {name.decode() for source in sources for name in _IMPORTED.findall(source)}
    return next((name for name in _FRAMEWORKS if name in imported), "")
