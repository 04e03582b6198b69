"""Exact JSON: what is parsed and written again keeps every value."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import orjson

_DECODER = msgspec.json.Decoder()

Path = tuple[str | int, ...]


def loads(text: str | bytes | memoryview) -> Any:
    """Parse JSON, or raise ValueError. (orjson would turn a 20-digit integer into a float.)"""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def dumps(value: Any) -> str:
    """Compact JSON with non-ASCII text left as it is."""
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # an integer past 64 bits, or deep nesting
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def utf8(value: Any) -> bytes:
    """Compact JSON to keep. Each of orjson's own results holds on to a buffer of 4 kB or more."""
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)[:-1]  # the slice is a copy


def container(text: str) -> dict[str, Any] | list[Any] | None:
    """The JSON object or array that `text` holds, if it holds one."""
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        parsed: dict[str, Any] | list[Any] = loads(text)
    except ValueError:
        return None
    return parsed


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every scalar inside `value`, with the keys and indexes that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def scalars(value: dict[str, Any] | list[Any]) -> list[Any]:
    """The values of `leaves`, faster."""
    found: list[Any] = []
    for item in value.values() if isinstance(value, dict) else value:
        if type(item) in (dict, list):
            found += scalars(item)
        else:
            found.append(item)
    return found


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each of its texts changed. Keys and numbers stay."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def keys_of(path: Path) -> tuple[str, ...]:
    """A path without its list indexes, which is how a schema names the place."""
    return tuple(part for part in path if isinstance(part, str))


def scalar_text(value: Any) -> str:
    """A scalar as a person would write it: no quotes round a string, no `.0` on a number."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return dumps(value)
