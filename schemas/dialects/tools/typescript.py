"""Reads the TypeScript namespaces in which Harmony's prompts define their tools."""

import re
from collections import deque
from typing import Any

from perturb.schemas.dialects import literals
from perturb.schemas.errors import RecordError

NAMESPACE = "} // namespace functions"
_OPENING = re.compile(r"^namespace (\w++) \{$", re.MULTILINE)
_TOKEN = re.compile(r'//[^\n]*+|"(?:[^"\\\n]|\\.)*+"|=>|\[\]|[\w.$-]++|\n|\S')
_DEFAULT = "// default: "
_SCALARS = ("string", "number", "integer", "boolean", "null", "object")

Schema = dict[str, Any]


def read_namespaces(prompt: str) -> tuple[list[Schema], str]:
    """The tool definitions, and the prompt without them."""
    definitions, kept, position = [], [], 0
    while opening := _OPENING.search(prompt, position):
        closing = f"}} // namespace {opening[1]}"
        if (end := prompt.find(closing, opening.end())) < 0:
            break
        tokens = deque(_TOKEN.findall(prompt, opening.end(), end))
        prefix = "" if opening[1] == "functions" else f"{opening[1]}."
        try:
            definitions += _functions(tokens, prefix)
        except (IndexError, ValueError):
            reason = f"the namespace {opening[1]!r} in the prompt is not as Harmony writes it"
            raise RecordError("bad_tools", reason) from None
        kept.append(prompt[position : opening.start()])
        position = end + len(closing)
    return definitions, "".join(kept) + prompt[position:]


def _functions(tokens: deque[str], prefix: str) -> list[Schema]:
    """Each is `type name = (_: {...}) => any;`, below its description."""
    functions = []
    while (description := _comments(tokens)) or tokens:
        _expect(tokens, "type")
        function: Schema = {"name": prefix + tokens.popleft(), "description": description}
        _expect(tokens, "=", "(")
        if _take(tokens, "_"):
            _expect(tokens, ":")
            function["parameters"] = {"type": "object", "properties": {}} | _union(tokens)
        _expect(tokens, ")", "=>", "any", ";")
        functions.append(function)
    return functions


def _union(tokens: deque[str]) -> Schema:
    _comments(tokens)
    _take(tokens, "|")
    members = [_member(tokens)]
    while _another_member(tokens):
        members.append(_member(tokens))
    if all("enum" in member for member in members):
        return {"type": "string", "enum": [member["enum"][0] for member in members]}
    return members[0] if len(members) == 1 else {"anyOf": members}


def _another_member(tokens: deque[str]) -> bool:
    """A `oneOf` is written one member a line."""
    if _next_word(tokens) != "|":
        return False
    _comments(tokens)
    return _take(tokens, "|")


def _member(tokens: deque[str]) -> Schema:
    token = tokens.popleft()
    schema: Schema
    if token == "{":
        schema = _object(tokens)
    elif token == "Array":
        _expect(tokens, "<")
        schema = {"type": "array", "items": _union(tokens)}
        _expect(tokens, ">")
    elif token.startswith('"'):
        schema = {"type": "string", "enum": [literals.parse(token)]}
    else:
        schema = {"type": token} if token in _SCALARS else {}
    while _take(tokens, "[]"):
        schema = {"type": "array", "items": schema}
    return schema


def _object(tokens: deque[str]) -> Schema:
    properties, required = {}, []
    while True:
        description = _comments(tokens)
        if _take(tokens, "}"):
            break
        name = tokens.popleft()
        if not _take(tokens, "?"):
            required.append(name)
        _expect(tokens, ":")
        schema = _union(tokens) | ({"description": description} if description else {})
        if _next_word(tokens) == ",":  # on a line of its own after a `oneOf`
            _comments(tokens)
        _take(tokens, ",")
        if tokens[0].startswith(_DEFAULT):  # an enum's has no quotes
            schema["default"] = literals.value_or_text(tokens.popleft().removeprefix(_DEFAULT))
        properties[name] = schema
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def _next_word(tokens: deque[str]) -> str | None:
    return next((token for token in tokens if not _is_blank(token)), None)


def _is_blank(token: str) -> bool:
    return token == "\n" or token.startswith("//")


def _comments(tokens: deque[str]) -> str:
    lines = []
    while tokens and _is_blank(tokens[0]):
        lines.append(tokens.popleft().removeprefix("//").strip())
    return "\n".join(filter(None, lines))


def _take(tokens: deque[str], wanted: str) -> bool:
    return bool(tokens and tokens[0] == wanted and tokens.popleft())


def _expect(tokens: deque[str], *wanted: str) -> None:
    if not all(_take(tokens, token) for token in wanted):
        raise ValueError(wanted)
