"""Walk a tool's JSON Schema."""

from collections.abc import Iterator

from evaltap.wire.fields import Json, mapping, mappings

_BY_NAME = ("properties", "patternProperties", "$defs", "defs", "definitions")
# A tool's definition is walked as if it were a schema, so the keys that hold its parameters are here too.
_NESTED = (
    *("items", "prefixItems", "additionalProperties", "anyOf", "any_of", "oneOf", "allOf", "not", "then", "else"),
    *("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema"),
)


def subschemas(schema: Json) -> Iterator[Json]:
    """The schema and all within it. Defaults, examples and enums are data, and are not entered."""
    waiting = [schema]
    while waiting:
        current = waiting.pop()
        yield current
        for key, value in current.items():
            if key in _BY_NAME:
                waiting += mappings(list(mapping(value).values()))
            elif key in _NESTED:
                waiting += mappings(value if isinstance(value, list) else [value])
