"""Parses a JSON or Python literal that sits inside other text. Nothing is ever evaluated.

Neither `json` nor `ast` will do: corpora mix both spellings in one value, and a caller needs to
know where the value ends.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from perturb.schemas import jsontext

_DEEPEST = 100
_SPACE = re.compile(r"\s*")
_STRING = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*+|(?=\.\d))(\.\d*+)?([eE][-+]?\d++)?(?![\w.])", re.ASCII)
_WORD = re.compile(r"(?:[Tt]rue|[Ff]alse|None|null)\b")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL)
_ESCAPED = dict(zip("ntrbf\\'\"/", "\n\t\r\b\f\\'\"/", strict=True))
_CLOSERS = {"{": "}", "[": "]", "(": ")"}


def parse(text: str) -> Any:
    """The one value that is all of `text`, or ValueError."""
    try:
        return jsontext.loads(text)
    except ValueError:
        value, end = parse_at(text, 0)
    if text[end:].strip():
        raise ValueError(f"unexpected text at character {end}")
    return value


def value_or_text(text: str) -> Any:
    """The value that `text` spells, or else the text itself."""
    try:
        return parse(text)
    except ValueError:
        return text


def items_at(
    text: str, position: int, closer: str, read: Callable[[int], tuple[Any, int]]
) -> tuple[list[Any], int]:
    """What `read` finds between commas from `position` up to `closer`, and where that ends."""
    items = []
    position = skip_space(text, position)
    while not text.startswith(closer, position):
        item, position = read(position)
        items.append(item)
        position = skip_space(text, position)
        if text.startswith(",", position):
            position = skip_space(text, position + 1)
        elif not text.startswith(closer, position):
            raise ValueError(f"expected a comma or {closer!r} at character {position}")
    return items, position + 1


def keywords_at(text: str, position: int, keyword: re.Pattern[str]) -> tuple[dict[str, Any], int]:
    """The `name=value` arguments from `position` up to their closing bracket, and where it ends."""
    arguments: dict[str, Any] = {}

    def argument(at: int) -> tuple[str, int]:
        found = keyword.match(text, at)
        if not found or (name := found[1].strip()) in arguments:
            raise ValueError(f"expected a new argument name at character {at}")
        arguments[name], end = parse_at(text, found.end())
        return name, end

    return arguments, items_at(text, position, ")", argument)[1]


def end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def skip_space(text: str, position: int) -> int:
    return end_of(_SPACE, text, position)


def spaced_json(value: Any) -> str:
    """JSON with a space after commas and colons, as chat templates write it."""
    return json.dumps(value, ensure_ascii=False)


def parse_at(text: str, position: int, depth: int = 0) -> tuple[Any, int]:
    """The value at `position` or after blanks there, and where it ends; or ValueError."""
    position = skip_space(text, position)
    if text[position : position + 1] in _CLOSERS:
        return _container(text, position, depth + 1)
    if match := _STRING.match(text, position):
        return _unescaped(match[0][1:-1]), match.end()
    if match := _NUMBER.match(text, position):
        number = float(match[0]) if match[1] or match[2] else int(match[0])
        if isinstance(number, float) and not math.isfinite(number):
            raise ValueError(f"the number at character {position} is out of range")
        return number, match.end()
    if match := _WORD.match(text, position):
        return {"t": True, "f": False, "n": None}[match[0][0].lower()], match.end()
    raise ValueError(f"no literal value at character {position}")


def _container(text: str, position: int, depth: int) -> tuple[Any, int]:
    if depth > _DEEPEST:
        raise ValueError("the value is nested too deeply")
    closer = _CLOSERS[text[position]]
    read = _pair if closer == "}" else parse_at
    items, end = items_at(text, position + 1, closer, lambda at: read(text, at, depth))
    if closer == ")" and len(items) == 1 and not text[position : end - 1].rstrip().endswith(","):
        return items[0], end  # brackets round a value, not a tuple
    return (dict(items) if closer == "}" else items), end


def _pair(text: str, position: int, depth: int) -> tuple[Any, int]:
    key, position = parse_at(text, position, depth)
    position = skip_space(text, position)
    if isinstance(key, dict | list) or not text.startswith(":", position):
        raise ValueError(f"expected a key and a colon at character {position}")
    value, position = parse_at(text, position + 1, depth)
    return (jsontext.scalar_text(key), value), position


def _unescaped(body: str) -> str:
    if "\\" not in body:
        return body
    # The round trip joins surrogate pairs, and raises a ValueError on half of one.
    return _ESCAPE.sub(_character, body).encode("utf-16", "surrogatepass").decode("utf-16")


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ESCAPED.get(code, escape[0])
    if (point := int(code[1:], 16)) > 0x10FFFF:
        raise ValueError(f"{escape[0]} is not a character")
    return chr(point)
