"""YAML as JSON data, with YAML 1.2 scalars and the line of every value."""

import re
from pathlib import Path
from typing import Any

from evaltap.core.errors import InputError, KeyPath
from evaltap.core.limits import MAX_NESTING, MAX_YAML_BYTES, MEBIBYTE
from evaltap.core.options import NumberText
from evaltap.datasets.files import read_text, without_fence

# How many values aliases may add, beyond one for each character of the text. A long text counts as several.
_ALIAS_ALLOWANCE = 1_000_000
_CHARACTERS_PER_VALUE = 256

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = r"[-+]?(0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,999}|0o[0-7]{1,999}"
_FLOAT = r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
_STANDARD_TAG = "tag:yaml.org,2002:"
_QUOTE_TEMPLATE = 'Put quotes around a value that starts with `{{`, as in "{{ genre }}".'
_MERGE = object()


class Document:
    """The data of a YAML file, and where each part of it was written."""

    def __init__(self, data: Any, first_line: int, lines: dict[int, dict[Any, int]]) -> None:
        self.data = data
        self._first_line = first_line
        # By the `id` of each mapping or list: the line of each of its keys or indexes.
        self._lines = lines

    def line_of(self, path: KeyPath) -> int:
        """The line of the value at `path`, or of the nearest value that encloses it."""
        value, line = self.data, self._first_line
        for step in path:
            key = str(step) if isinstance(value, dict) else step
            lines = self._lines.get(id(value), {}) if type(value) in (dict, list) else {}
            if key not in lines:
                break
            value, line = value[key], lines[key]
        return line


def load_yaml(path: Path) -> Document:
    """Read a file that a person wrote. Numbers keep a spelling that would be lost."""
    return _Builder(without_fence(read_text(path, MAX_YAML_BYTES)), f"{path}:", keep_spelling=True).build()


def parse_yaml(text: str, *, keep_spelling: bool = False) -> Any:
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"The YAML is longer than {MAX_YAML_BYTES // MEBIBYTE} MiB.")
    return _Builder(text, "line ", keep_spelling).build().data


def _plain_scalar(text: str, keep_spelling: bool) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if re.fullmatch(_INTEGER, text):
        integer = int(text, 0)
        return text if keep_spelling and str(integer) != text else integer
    if re.fullmatch(_FLOAT, text) and (number := float(text)) - number == 0:
        return NumberText(text) if keep_spelling and repr(number) != text else number
    return text


class _Node:
    """A value, with the size and height that it has once aliases are written out."""

    __slots__ = ("anchor", "height", "key", "key_line", "line", "merged", "size", "value")

    def __init__(self, value: Any, line: int, anchor: str | None = None, size: int = 1, height: int = 0) -> None:
        self.value, self.line, self.anchor, self.size, self.height = value, line, anchor, size, height
        # Of an open mapping: the key that awaits its value, and what `<<` brought.
        self.key: Any = None
        self.key_line = line
        self.merged: list[dict[str, Any]] = []


class _Builder:
    """Builds data from parser events. PyYAML's own loaders follow YAML 1.1, and recurse without limit."""

    def __init__(self, text: str, place_prefix: str, keep_spelling: bool) -> None:
        self.text = text
        self.place_prefix = place_prefix
        self.keep_spelling = keep_spelling
        self.open = [_Node([], 1)]
        self.anchors: dict[str, _Node] = {}
        self.lines: dict[int, dict[Any, int]] = {id(self.open[0].value): {}}
        self.alias_allowance = _ALIAS_ALLOWANCE + len(text)

    def build(self) -> Document:
        import yaml

        handlers = {
            yaml.ScalarEvent: self.scalar,
            yaml.AliasEvent: self.alias,
            yaml.MappingStartEvent: lambda event: self.start(event, {}),
            yaml.SequenceStartEvent: lambda event: self.start(event, []),
            yaml.MappingEndEvent: self.end,
            yaml.SequenceEndEvent: self.end,
        }
        try:
            parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(self.text)
            for event in iter(parser.get_event, None):
                if handler := handlers.get(type(event)):
                    handler(event)
        except yaml.MarkedYAMLError as error:
            raise self.syntax_error(error) from None
        except (yaml.reader.ReaderError, UnicodeEncodeError):
            found = yaml.reader.Reader.NON_PRINTABLE.search(self.text)
            line = self.text.count("\n", 0, found.start() if found else 0) + 1
            raise self.error("YAML does not allow a control character here.", "Remove it.", line) from None
        root = self.open[0].value
        documents = [(data, self.lines[id(root)][index]) for index, data in enumerate(root) if data is not None]
        if len(documents) > 1:
            raise self.error("A second YAML document starts here.", "Join them, with no `---`.", documents[1][1])
        data, line = documents[0] if documents else (None, 1)
        return Document(data, line, self.lines)

    def scalar(self, event: Any) -> None:
        text, line = event.value, event.start_mark.line + 1
        plain = not event.style and event.tag is None
        if self.awaits_key():
            value = _MERGE if plain and text == "<<" else text
        elif plain or self.tag_of(event, ("str", "int", "float", "bool", "null")) not in ("", "str"):
            value = _plain_scalar(text, self.keep_spelling and plain)
        else:
            value = text
        self.add(_Node(value, line, event.anchor, 1 + len(text) // _CHARACTERS_PER_VALUE))

    def alias(self, event: Any) -> None:
        line = event.start_mark.line + 1
        node = self.anchors.get(event.anchor)
        if node is None:
            fix = "Define the anchor above, or put quotes around text that starts with `*`."
            raise self.error(f"No finished anchor is named `{event.anchor}`.", fix, line)
        self.alias_allowance -= node.size
        if self.alias_allowance < 0:
            raise self.error(f"Aliases expand to over {_ALIAS_ALLOWANCE:,} values.", "Repeat less.", line)
        self.check_depth(node.height, line)
        self.add(_Node(node.value, line, None, node.size, node.height))

    def start(self, event: Any, container: Any) -> None:
        line = event.start_mark.line + 1
        self.tag_of(event, ("map", "seq"))
        self.check_depth(1, line)
        self.lines[id(container)] = {}
        self.open.append(_Node(container, line, event.anchor, height=1))

    def end(self, _event: Any) -> None:
        node = self.open.pop()
        for mapping in node.merged:
            for key in mapping:
                if key not in node.value:
                    node.value[key] = mapping[key]
                    self.lines[id(node.value)][key] = self.lines[id(mapping)][key]
        self.add(node)

    def add(self, node: _Node) -> None:
        if node.anchor:
            self.anchors[node.anchor] = node
        parent = self.open[-1]
        parent.size += node.size
        if node.height >= parent.height:
            parent.height = node.height + 1
        lines = self.lines[id(parent.value)]
        if type(parent.value) is list:
            lines[len(parent.value)] = node.line
            parent.value.append(node.value)
        elif parent.key is None:
            parent.key, parent.key_line = self.key_of(node, lines), node.line
        elif parent.key is _MERGE:
            mappings = node.value if isinstance(node.value, list) else [node.value]
            if not all(isinstance(mapping, dict) for mapping in mappings):
                raise self.error("`<<` can only merge mappings.", "Write it as `<<: *name`.", node.line)
            parent.merged += mappings
            parent.key = None
        else:
            parent.value[parent.key], lines[parent.key] = node.value, parent.key_line
            parent.key = None

    def key_of(self, node: _Node, lines: dict[Any, int]) -> Any:
        if node.height:
            raise self.error("YAML reads this as a mapping or list used as a key.", _QUOTE_TEMPLATE, node.line)
        key = node.value if node.value is _MERGE else str(node.value)
        if key in lines:
            raise self.error(f"The key `{key}` is already on line {lines[key]}.", "Keep one of them.", node.line)
        return key

    def awaits_key(self) -> bool:
        parent = self.open[-1]
        return parent.key is None and type(parent.value) is dict

    def tag_of(self, event: Any, allowed: tuple[str, ...]) -> str:
        tag: str = (event.tag or "").removeprefix(_STANDARD_TAG)
        if tag and tag not in allowed:
            fix = "Remove it, or put quotes around text that starts with `!`."
            raise self.error(f"The YAML tag `{tag}` is not supported.", fix, event.start_mark.line + 1)
        return tag

    def check_depth(self, height: int, line: int) -> None:
        if len(self.open) - 1 + height > MAX_NESTING:
            raise self.too_deep(line)

    def too_deep(self, line: int) -> InputError:
        return self.error(f"The YAML is nested more than {MAX_NESTING} levels deep.", "Flatten it.", line)

    def syntax_error(self, error: Any) -> InputError:
        lines = self.text.split("\n")
        # An unclosed quote or bracket is noticed far below the line that opened it.
        unclosed = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
        index = min((error.context_mark if unclosed else error.problem_mark).line, len(lines) - 1)
        if "nesting depth" in error.problem:
            return self.too_deep(index + 1)
        if "\t" in lines[index].removesuffix(lines[index].lstrip()):
            fix = "Indent with spaces, not tabs."
        elif "\xa0" in lines[index] + lines[index - 1]:
            fix = "Replace the no-break space on this line or the one above with an ordinary space."
        elif "escape" in error.problem or "hexdecimal" in error.problem:
            fix = "Use single quotes around text with backslashes."
        elif re.search(r"[:,\[-] *\{[{%]", lines[index]):
            fix = _QUOTE_TEMPLATE
        else:
            fix = "Check the indentation, and put quotes around text that holds `: ` or starts with a symbol."
        detail = " ".join(filter(None, (error.problem, error.context)))
        return self.error(f"This is not valid YAML: {detail}.", fix, index + 1)

    def error(self, message: str, fix: str, line: int) -> InputError:
        return InputError(message, fix, place=f"{self.place_prefix}{line}")
