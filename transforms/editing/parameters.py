"""Edits a tool's parameters together with the arguments of its calls."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.references import documentation
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.language.wording import LANGUAGES

Schema = dict[str, Any]

# These keywords name properties in ways that an edit would have to follow, and does not.
_INDIRECT = frozenset(
    {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependencies", "dependentRequired"}
    | {"dependentSchemas", "patternProperties", "propertyNames", "prefixItems", "maxProperties"}
)
_EXAMPLES = ("default", "const", "enum", "example", "examples")


def is_editable(schema: Any) -> bool:
    """Whether every property's name is found under `properties` and `required` alone."""
    if not isinstance(schema, dict):
        return isinstance(schema, bool)
    for key in _INDIRECT.intersection(schema):
        # An optional scalar is commonly spelt as `anyOf`, and names no property.
        if key not in ("anyOf", "oneOf") or any(
            k in str(schema[key]) for k in ("properties", "required", "$ref")
        ):
            return False
    if any("{" in str(schema.get(key)) for key in _EXAMPLES):
        return False
    properties = schema.get("properties", {})
    return (
        isinstance(properties, dict)
        and isinstance(schema.get("required", []), list)
        and all(map(is_editable, [*properties.values(), schema.get("items", True)]))
    )


def properties_of(schema: Any) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Each property at any depth: its name, its schema, and its siblings' schemas."""
    if isinstance(schema, dict):
        siblings = schema.get("properties")
        for name, inner in siblings.items() if isinstance(siblings, dict) else ():
            yield name, inner, siblings or {}
            yield from properties_of(inner)
        yield from properties_of(schema.get("items"))


def rename_in_schema(schema: Any, names: Mapping[str, str]) -> Any:
    if not isinstance(schema, dict):
        return schema
    renamed = dict(schema)
    if properties := schema.get("properties"):
        renamed["properties"] = {
            names.get(name, name): _without_title(rename_in_schema(inner, names), name in names)
            for name, inner in properties.items()
        }
        if "required" in schema:
            required = schema["required"]
            renamed["required"] = [names.get(n, n) if n in properties else n for n in required]
    if "items" in schema:
        renamed["items"] = rename_in_schema(schema["items"], names)
    return renamed


def rename_in_arguments(value: Any, schema: Any, names: Mapping[str, str]) -> Any:
    """Rename declared keys only: those of a free-form object are the user's data."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, list):
        return [rename_in_arguments(item, schema.get("items"), names) for item in value]
    if not isinstance(value, dict):
        return value
    declared = schema.get("properties") or {}
    return {
        (names.get(key, key) if key in declared else key): rename_in_arguments(
            item, declared.get(key), names
        )
        for key, item in value.items()
    }


def replace_value(value: Any, keys: tuple[str, ...], old: Any, new: Any) -> Any:
    """Replace `old` wherever it stands under `keys`, in any list on the way."""
    if isinstance(value, list):
        return [replace_value(item, keys, old, new) for item in value]
    if not keys:
        return new if value == old else value
    if not isinstance(value, dict) or keys[0] not in value:
        return value
    return value | {keys[0]: replace_value(value[keys[0]], keys[1:], old, new)}


def with_enum_values(tool: Tool, members: Sequence[str], added: Collection[str]) -> Tool:
    """Let every enum that has exactly these `members` take the `added` values too."""

    def widened(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        if schema.get("enum") == list(members):
            return schema | {"enum": [*members, *added]}
        return {key: widened(inner) for key, inner in schema.items()}

    return replace(tool, parameters=widened(tool.parameters))


def with_alias(tool: Tool, old: str, new: str, situation: Situation) -> Tool:
    """Let the tool take its parameter `old` under the name `new` too, listed anywhere.

    If `old` was required, one of the two is. Either may be the one that is called the alias.
    """
    schemas = {old: tool.properties[old], new: _without_title(tool.properties[old], True)}
    alias, other = situation.rng.sample([old, new], 2)
    language = language_of(documentation(tool))
    if isinstance(schemas[alias], dict) and language in LANGUAGES:
        text = situation.line("doc.alias", language, other=f"`{other}`")
        schemas[alias] = schemas[alias] | {"description": text}
    names = list(tool.properties)
    names.insert(situation.rng.randint(0, len(names)), new)
    parameters = tool.parameters | {
        "properties": {name: (tool.properties | schemas)[name] for name in names}
    }
    if old in tool.required:
        parameters["required"] = [name for name in tool.required if name != old]
        parameters["anyOf"] = [{"required": [name]} for name in names if name in schemas]
    return replace(tool, parameters=parameters)


def replace_tool(trajectory: Trajectory, tool: Tool) -> Trajectory:
    tools = tuple(tool if own.name == tool.name else own for own in trajectory.tools)
    return replace(trajectory, tools=tools)


def _without_title(schema: Any, is_renamed: bool) -> Any:
    """Generated schemas repeat a property's name as its `title`."""
    if not is_renamed or not isinstance(schema, dict):
        return schema
    return {key: value for key, value in schema.items() if key != "title"}
