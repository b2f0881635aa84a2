"""Changes to a request, made in place. Those that return a bool say whether they changed anything."""

from collections.abc import Callable

from evaltap.core.jsondata import copy_containers
from evaltap.core.variant import Replacement
from evaltap.wire.fields import Json, Place
from evaltap.wire.message import is_text, strings_in
from evaltap.wire.schema import subschemas

# DSPy puts the user's instructions after these words, with every line indented.
_DSPY_OBJECTIVE = "your objective is: "
_DSPY_NEW_LINE = "\n" + " " * 8


def replaceable(contents: list[Place], tools: list[Json]) -> list[Place]:
    """Each piece of text in the contents, and each description in the tools."""
    texts = [place for content in contents for place in strings_in(content)]
    schemas = (schema for tool in tools for schema in subschemas(tool))
    return texts + [(schema, "description") for schema in schemas if isinstance(schema.get("description"), str)]


def replace(places: list[Place], replacement: Replacement) -> bool:
    changed = False
    for holder, key in places:
        text = _replaced(holder[key], replacement.old, replacement.new)
        changed |= text != holder[key]
        holder[key] = text
    return changed


def _replaced(text: str, old: str, new: str) -> str:
    indented_old, indented_new = old.replace("\n", _DSPY_NEW_LINE), new.replace("\n", _DSPY_NEW_LINE)
    head, marker, objective = text.partition(_DSPY_OBJECTIVE)
    if indented_old in objective and objective.startswith(_DSPY_NEW_LINE):
        return (head + marker).replace(old, new) + objective.replace(indented_old, indented_new)
    return text.replace(old, new) if old in text else text.replace(indented_old, indented_new)


def append(content: Place, text: str, text_part: Callable[[str], Json]) -> None:
    holder, key = content
    if strings := list(strings_in(content)):
        holder, key = strings[-1]
        holder[key] = f"{holder[key]}\n\n{text}" if holder[key] else text
    elif isinstance(holder[key], list):
        holder[key].append(text_part(text))
    else:
        holder[key] = text


def overwrite(content: Place, text: str, text_part: Callable[[str], Json]) -> bool:
    holder, key = content
    before = holder[key]
    if isinstance(before, list):
        # The last part is kept for its other fields: that is where a cache mark goes.
        parts = [part for part in before if isinstance(part, dict) and is_text(part)]
        holder[key] = [{**parts[-1], "text": text} if parts else text_part(text)]
    else:
        holder[key] = text
    return bool(holder[key] != before)


def assign(holder: Json, key: str, value: object) -> bool:
    """Set a parameter. None removes it."""
    if value is None:
        return holder.pop(key, None) is not None
    changed = bool(holder.get(key) != value)
    holder[key] = copy_containers(value)
    return changed


def assign_under(request: Json, section: str, key: str, value: object) -> bool:
    """Set a parameter in an object of parameters, which is added if it is needed."""
    if not isinstance(request.get(section), dict):
        if value is None:
            return False
        request[section] = {}
    return assign(request[section], key, value)


def as_list(value: object) -> object:
    """OpenAI takes one stop sequence as a string. The others want a list."""
    return [value] if isinstance(value, str) else value
