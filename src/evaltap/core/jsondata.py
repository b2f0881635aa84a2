"""Any Python value as JSON data, and hashes of content."""

import dataclasses
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from evaltap.core.errors import AppError
from evaltap.core.limits import MAX_NESTING

_SCALARS = frozenset({int, float, bool, type(None)})


def _plain_text(value: object) -> str:
    """msgspec does not take subclasses of str, such as `NumberText`."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} is not JSON data")
    return str(value)


to_json = msgspec.json.Encoder(enc_hook=_plain_text).encode
_to_sorted_json = msgspec.json.Encoder(enc_hook=_plain_text, order="sorted").encode


def json_text(value: object) -> str:
    """Compact JSON that keeps non-ASCII text readable."""
    return to_json(value).decode()


def content_hash(value: object, length: int = 16) -> str:
    """A hex digest of JSON data. The order of keys does not matter."""
    return blake2b(_to_sorted_json(value), digest_size=length // 2).hexdigest()


def shared_prefix(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two sequences begin with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def leaves(data: Any, with_keys: bool = False) -> list[Any]:
    """Every plain value in the data."""
    if isinstance(data, dict):
        data = [*data, *data.values()] if with_keys else list(data.values())
    if isinstance(data, list):
        return [leaf for item in data for leaf in leaves(item, with_keys)]
    return [] if data is None else [data]


def valid_text(text: str) -> str:
    """Replace lone surrogates, which a model's cut-off emoji can leave and UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_data(value: Any, depth: int = 0) -> Any:
    """A copy of `value` made of dicts, lists, text, numbers, booleans and None."""
    kind = type(value)
    if kind is str:
        return valid_text(value)
    if kind in _SCALARS:
        # JSON has no NaN or infinity, and null would pass for "no value".
        return value if kind is not float or value - value == 0 else str(value)
    if depth > MAX_NESTING:
        raise AppError(f"The value is nested more than {MAX_NESTING} levels deep, or contains itself.")
    if kind is dict or isinstance(value, Mapping):
        return {_key(key): as_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((as_data(item, depth + 1) for item in value), key=repr)
    return as_data(_unwrap(value), depth + 1)


def _key(key: object) -> str:
    plain = as_data(key)
    return plain if isinstance(plain, str) else json_text(plain)


def _unwrap(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    # pydantic and LangChain, DSPy, numpy, pandas.
    for method in ("model_dump", "toDict", "tolist", "to_dict"):
        if callable(getattr(type(value), method, None)):
            return getattr(value, method)()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        pass
    for base in (int, float):
        if isinstance(value, base):
            return base(value)
    # The default repr holds a memory address, which would differ on every run.
    if str(value) == object.__repr__(value):
        fields = getattr(value, "__dict__", {})
        return {name: item for name, item in fields.items() if not name.startswith("_")} or type(value).__name__
    return "".join(str(value))


def copy_containers(value: Any) -> Any:
    """Copy dicts, lists and sets, sharing all else, so that user code cannot change what others will read."""
    if type(value) is dict:
        return {key: item if type(item) is str else copy_containers(item) for key, item in value.items()}
    if type(value) is list:
        return [copy_containers(item) for item in value]
    if type(value) is tuple:
        return tuple(map(copy_containers, value))
    if isinstance(value, dict | list | set):
        from copy import copy

        return copy(value)
    return value
