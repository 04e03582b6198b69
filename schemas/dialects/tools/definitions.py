"""Reads tool lists, and infers a definition where a record gives none."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.dialects import literals
from perturb.schemas.dialects.tools.loose_schema import parameters_schema
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Tool, ToolCall

_FIELDS = read_toml("dialects.toml")["tool"]
_JSON_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
_SCHEMA_WRAPPERS = {"json", "jsonSchema"}  # of Bedrock and of the Vercel AI SDK
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_ACCOUNTED_FOR = {*_FIELDS["schema"], *_FIELDS["accounted_for"]}
_SIGNS_OF_A_TOOL = ("type", "description", *_FIELDS["schema"])


def read_tools(value: Any, repairs: set[str] | None = None) -> tuple[Tool, ...] | None:
    """A tool list in any provider's form, parsed or as text."""
    if value is None or (isinstance(value, str) and value.strip() in ("", "null")):
        return None
    try:
        text = value if isinstance(value, str) else jsontext.dumps(value)
    except TypeError:
        raise RecordError("bad_tools", "the tool list holds a value that is not JSON") from None
    tools, mended = _read_tool_text(text)
    if repairs is not None:
        repairs |= mended
    return tools


# Corpora repeat one list in every record. Sharing the Tool objects shares all work cached on them.
@lru_cache(maxsize=64)
def _read_tool_text(text: str) -> tuple[tuple[Tool, ...], frozenset[str]]:
    repairs: set[str] = set()
    try:
        tools = [_read_tool(entry, repairs) for entry in _definitions(literals.parse(text))]
    except ValueError as error:
        raise RecordError("bad_tools", f"the tool list is not JSON: {error}") from None
    except RecursionError:
        raise RecordError("bad_tools", "the tool list is nested too deeply") from None
    return tuple(tool for tool in tools if tool), frozenset(repairs)


def _definitions(listed: Any) -> Iterator[dict[str, Any]]:
    if isinstance(listed, dict):
        is_one = any(key in listed for key in ("name", "function", *_FIELDS["group"]))
        named = [_named(key, tool) for key, tool in listed.items()]
        listed = [listed] if is_one else named
    if not isinstance(listed, list):
        raise RecordError("bad_tools", "the tool list is not a list")
    for entry in listed:
        entry = literals.parse(entry) if isinstance(entry, str) else entry
        if not isinstance(entry, dict):
            raise RecordError("bad_tools", "a tool definition is not an object")
        entry = {key: value for key, value in entry.items() if value is not None}  # an SDK's dump
        group = next((key for key in _FIELDS["group"] if key in entry), None)
        if group and entry.get("type") == "namespace":
            for tool in _definitions(entry[group]):
                name = tool.get("name")
                yield tool | {"name": name and in_namespace(entry.get("name"), name)}
        elif group:
            yield from _definitions(entry[group])
        elif isinstance(entry.get("custom"), dict):
            yield entry["custom"] | {"type": "custom"}
        else:
            yield entry


def in_namespace(namespace: Any, name: Any) -> str:
    """Two namespaces of the Responses API may each have a tool of one name."""
    return f"{str(namespace).rstrip('_')}__{name}" if namespace else name


def _named(key: str, tool: Any) -> Any:
    """The Vercel AI SDK keeps a tool's name only as its key."""
    is_bare = isinstance(tool, dict) and "name" not in tool and tool.keys() & _FIELDS["schema"]
    return {"name": key, **tool} if is_bare else tool


def _read_tool(definition: dict[str, Any], repairs: set[str]) -> Tool | None:
    function = definition.get("function") or definition.get("toolSpec") or definition
    if not isinstance(function, dict):
        raise RecordError("bad_tools", "a tool definition is not an object")
    loose = next((function[key] for key in _FIELDS["schema"] if function.get(key)), None)
    if loose is None and _is_built_in(function):
        repairs.add("built_in_tools_dropped")
        return None
    name = function.get("name")
    if not name or not isinstance(name, str):
        raise RecordError("bad_tools", "a tool definition has no name")
    description = function.get("description") or function.get("doc") or ""
    if isinstance(loose, dict) and loose.keys() & _SCHEMA_WRAPPERS and len(loose) == 1:
        inner = next(iter(loose.values()))
        loose = inner if isinstance(inner, dict) and inner.get("type") == "object" else loose
    if isinstance(loose, str):
        loose = literals.parse(loose)
    elif isinstance(loose, list) and all(isinstance(p, dict) and "name" in p for p in loose):
        loose = {str(p["name"]): {k: v for k, v in p.items() if k != "name"} for p in loose}
    if not loose:
        free_text = function.get("type") == "custom"
        loose = _FREE_TEXT if free_text else {"type": "object", "properties": {}}
    if not isinstance(description, str) or not isinstance(loose, dict):
        raise RecordError("bad_tools", f"{name!r} needs a text description and object parameters")
    parameters = parameters_schema(loose, function.get("required"))
    if parameters != loose:
        repairs.add("schemas_tightened")
    if any(value for key, value in function.items() if key not in _ACCOUNTED_FOR):
        repairs.add("tool_fields_dropped")
    annotations = function.get("annotations") or definition.get("annotations")
    hint = annotations.get("readOnlyHint") if isinstance(annotations, dict) else None
    return Tool(name, description, parameters, hint if isinstance(hint, bool) else None)


def _is_built_in(function: dict[str, Any]) -> bool:
    """A provider's own tool has no schema: `{"type": "web_search"}`, `{"googleSearch": {}}`."""
    if function.get("type") not in (None, "function", "custom"):
        return not function.get("description")
    only = next(iter(function.items())) if len(function) == 1 else None
    return only is not None and only[0] not in _ACCOUNTED_FOR and isinstance(only[1], dict)


def infer_tool(name: str, calls: Sequence[ToolCall]) -> Tool:
    """The least definition that all `calls` fit. It has no description, as none is known."""
    return Tool(name, "", _infer_schema([call.arguments for call in calls]))


def _infer_schema(values: list[Any]) -> dict[str, Any]:
    types = sorted({_JSON_TYPES.get(type(value), "string") for value in values})
    if "number" in types and "integer" in types:
        types.remove("integer")
    schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    if objects := [value for value in values if isinstance(value, dict)]:
        keys = dict.fromkeys(key for item in objects for key in item)
        schema["properties"] = {
            key: _infer_schema([item[key] for item in objects if key in item]) for key in keys
        }
        if required := [key for key in keys if all(key in item for item in objects)]:
            schema["required"] = required
    if items := [item for value in values if isinstance(value, list) for item in value]:
        schema["items"] = _infer_schema(items)
    return schema


def read_tool_list(document: Any) -> tuple[Tool, ...] | None:
    """The tools of a document that is only a tool list, and None for any other document."""
    if isinstance(document, dict):
        if "jsonrpc" in document and isinstance(document.get("result"), dict):
            document = document["result"]  # an MCP server's answer to `tools/list`
        rest = [key for key in document if key not in _FIELDS["beside_a_list"]]
        if rest not in (["tools"], ["functions"]):
            return None
        document = document[rest[0]]
    if not isinstance(document, list) or not document or not all(map(_is_definition, document)):
        return None
    return read_tools(document)


def _is_definition(entry: Any) -> bool:
    if not isinstance(entry, dict) or any(key in entry for key in _FIELDS["signs_of_a_record"]):
        return False
    if "functionDeclarations" in entry or "function_declarations" in entry:
        return True
    function = entry.get("function", entry)
    return (
        isinstance(function, dict)
        and isinstance(function.get("name"), str)
        and any(key in entry for key in _SIGNS_OF_A_TOOL)
        and not any(
            isinstance(v, list) for key, v in function.items() if key not in _FIELDS["lists"]
        )
    )
