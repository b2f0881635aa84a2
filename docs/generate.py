"""Rewrites the parts of the manual that repeat the code: `python docs/generate.py`.

Such a part stands between `<!-- generated: FUNCTION ARGUMENTS -->` and `<!-- end -->`.
"""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import msgspec

from evaltap.checks.builtin import EXPECTED
from evaltap.checks.specs import builtins
from evaltap.cli.entry import build_app

DOCS = Path(__file__).parent
_PART = re.compile(r"(?s)(<!-- generated: (.+?) -->\n).*?(<!-- end -->)")

_KEY_GUIDES = {
    "SuiteFile.target": "[Targets](targets.md)",
    "SuiteFile.cases": "[Cases](cases.md)",
    "SuiteFile.checks": "[Checks](checks.md)",
    "SuiteFile.evidence": "[Python checks](python.md#python-checks)",
    "SuiteFile.model": "[Prompt and model](targets.md#prompt-and-model)",
    "SuiteFile.concurrency": "[Concurrency](runs.md#concurrency)",
    "SuiteFile.servers": "[Scaling](scaling.md#several-model-servers)",
    "SuiteFile.timeout": "[Time limits](runs.md#time-limits)",
    "SuiteFile.variants": "[Variants](#variants)",
    "SuiteFile.gate": "[Gate](#gate)",
    "SuiteFile.conversation": "[Conversations](tap.md#conversations)",
    "SuiteFile.high_stakes": "[High-stakes tools](tap.md#high-stakes-tools)",
    "SuiteFile.recording": "[Recording files](tap.md#recording-files)",
    "SuiteFile.audit": "[Auditing](audit.md#settings)",
    "SuiteFile.monitor": "[Monitoring](monitoring.md#settings)",
}


def keys(struct):
    """A mapping of the suite file, from the descriptions that editors show too."""
    kind = pkgutil.resolve_name(f"evaltap.{struct}")
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    rows = []
    for key, field in schema["properties"].items():
        default = field.get("default")
        shown = "required" if key in schema["required"] else "" if default in (None, [], {}) else _value(default)
        meaning = next((form["description"] for form in (field, *field.get("anyOf", ())) if "description" in form), "")
        guide = _KEY_GUIDES.get(f"{kind.__name__}.{key}")
        rows.append([f"`{key}`", shown, f"{meaning} See {guide}.".strip() if guide else meaning])
    return _table(["Key", "Default", "Meaning"], rows)


def checks(*modules):
    """The built-in checks of these modules of `evaltap.checks`, in the order of their source."""
    found = [each for each in builtins().values() if each.__module__.rpartition(".")[2] in modules]
    found.sort(key=lambda each: (each.__module__, inspect.unwrap(each).__code__.co_firstlineno))
    rows = [[f"`{each.name}`", _check_options(each), each.__doc__.partition("\n")[0]] for each in found]
    return _table(["Check", "Options", "Meaning"], rows)


def _check_options(check):
    def option(name):
        default = check.defaults.get(name)
        if name in check.required:
            return f"`{name}` (required)"
        return f"`{name}`" if default is None else f"`{name}` ({_value(default)})"

    others = [option(name) for name in check.options if name not in (check.main, "name", "path", "covers")]
    return ", ".join([f"**{option(check.main)}**", *others] if check.main else others)


def commands():
    """What `--help` says of every command."""
    app, groups = build_app(), {}
    for name in (name for name in app if not name.startswith("-")):
        groups.setdefault(app[name].group[0].name, []).append(name)
    index = [[title, ", ".join(f"[`{name}`](#{name})" for name in names)] for title, names in groups.items()]
    sections = [_command(name, app[name]) for names in groups.values() for name in names]
    return "\n".join([_table(["Group", "Commands"], index), *sections])


def _command(name, command):
    rows = []
    for argument in command.assemble_argument_collection(parse_docstring=True):
        field = argument.field_info
        words = [argument.name + "..." * (field.kind is field.VAR_POSITIONAL)]
        if argument.name.startswith("-") and not argument.is_flag():
            words.append("|".join(argument.get_choices() or ["VALUE"]))
        is_unset = field.default is field.empty or field.default is None or field.default is False
        default = "required" if argument.required else "" if is_unset else str(field.default)
        rows.append([f"`{' '.join(words)}`", default, argument.parameter.help or ""])
    summary = " ".join(command.help.partition("\n\n")[0].split())
    return f"## {name}\n\n{summary}\n" + (f"\n{_table(['Argument', 'Default', 'Meaning'], rows)}" if rows else "")


def _value(value):
    if value is EXPECTED:
        return "expected"
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def _table(header, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def regenerated(page):
    def fill(part):
        function, *arguments = part[2].split()
        return part[1] + {"keys": keys, "checks": checks, "commands": commands}[function](*arguments) + part[3]

    return _PART.sub(fill, page)


if __name__ == "__main__":
    for path in sorted(DOCS.glob("*.md")):
        old = path.read_text(encoding="utf-8")
        if (new := regenerated(old)) != old:
            path.write_text(new, encoding="utf-8")
            print(f"Rewrote docs/{path.name}")
