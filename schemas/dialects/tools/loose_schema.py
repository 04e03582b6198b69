"""Turns the loose parameter schemas of real corpora into JSON Schema. Valid ones pass unchanged."""

import re
from typing import Any

from perturb.data import read_toml

Schema = dict[str, Any]

_SPELLINGS = read_toml("dialects.toml")["types"]
_TYPES = {word: name for name, words in _SPELLINGS.items() for word in words}
_GENERIC = re.compile(r"(?:typing\.)?(\w+)\s*[\[<](.*)[\]>]", re.DOTALL)
_OPTIONAL = re.compile(r"\b(?:optional|default)\b", re.IGNORECASE)
_GOOGLE_SIGNS = frozenset({"type_", "any_of", "min_items", "max_items", "property_ordering"})
_GOOGLE_TYPES = dict(enumerate(("string", "number", "integer", "boolean", "array", "object"), 1))
_LONGEST_TYPE = 200
_ONE_SCHEMA = ("items", "additionalProperties", "not")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")


def parameters_schema(parameters: Schema, required: Any = None) -> Schema:
    """`required` is a list that the definition gives beside its parameters, not inside them."""
    parameters = {key: value for key, value in parameters.items() if value is not None}
    if _is_parameter_map(parameters):
        properties = {name: _spelt_out(entry) for name, entry in parameters.items()}
        needed = [name for name, entry in properties.items() if _is_required(entry)]
        parameters = {"type": "object", "properties": properties}
        required = required or needed
    if required and isinstance(required, list) and not parameters.get("required"):
        parameters = {**parameters, "required": required}
    schema: Schema = _strict(parameters)
    # Shards are read by this code too, so what it returns must not change on a second pass.
    return {"type": "object", **schema} if _is_parameter_map(schema) else schema


def _is_parameter_map(parameters: Schema) -> bool:
    """xLAM lists parameters by name, with no schema round them. One may be called `type`."""
    if isinstance(parameters.get("type", parameters.get("type_")), str | list | int):
        return False
    properties = parameters.get("properties")
    if isinstance(properties, dict) and not isinstance(properties.get("type"), str):
        return False
    return all(
        isinstance(entry, dict) or (isinstance(entry, str) and bool(_typed(entry)))
        for entry in parameters.values()
    )


def _spelt_out(entry: Any) -> Any:
    return {"type": entry} if isinstance(entry, str) else entry


def _is_required(entry: Schema) -> bool:
    if isinstance(entry.get("required"), bool):
        return bool(entry["required"])
    return "default" not in entry and not _OPTIONAL.search(str(entry.get("type")))


def _strict(loose: Any) -> Any:
    if not isinstance(loose, dict):
        return _typed(loose) if isinstance(loose, str) else loose
    schema: Schema = {}
    loose = loose if _GOOGLE_SIGNS.isdisjoint(loose) else _from_google(loose)
    for key, value in loose.items():
        if type(value) is str and (key == "description" or (key == "type" and value in _SPELLINGS)):
            schema[key] = value  # the commonest case first
        elif key == "type":
            value = _GOOGLE_TYPES.get(value) if isinstance(value, int) else value
            schema |= {k: v for k, v in _typed(value).items() if k == "type" or k not in loose}
        elif key in _SCHEMA_MAPS and isinstance(value, dict):
            schema[key] = {name: _strict(item) for name, item in value.items() if item is not None}
        elif key in (*_SCHEMA_LISTS, "items") and isinstance(value, list):
            schema["prefixItems" if key == "items" else key] = [_strict(item) for item in value]
        elif key in _ONE_SCHEMA and value is not None:
            schema[key] = _strict(value)
        elif key == "required":
            if isinstance(value, list):
                schema[key] = [name for name in value if isinstance(name, str)]
        elif key == "optional" and isinstance(value, list):
            continue  # ToolBench repeats parameter names here, where a rename would not find them
        elif value is not None or key in ("default", "const"):
            schema[key] = value
    if isinstance(properties := loose.get("properties"), dict):
        listed = schema.get("required", [])
        flagged = [n for n, item in properties.items() if _is_flagged(item) and n not in listed]
        if flagged:
            schema["required"] = listed + flagged
    if schema.get("type") in ("integer", "number") and isinstance(schema.get("enum"), list):
        schema["enum"] = [_number(member) for member in schema["enum"]]
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        del schema["nullable"]
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    return schema


def _from_google(loose: Schema) -> Schema:
    """Its SDKs dump every key, in Python's spelling, and write "not given" as null or empty."""
    given = {key: value for key, value in loose.items() if value not in (None, "", [])}
    is_dumped = "type_" in loose  # where counts are text, and 0 or false unless they were set
    return {
        re.sub(r"_(\w?)", lambda found: found[1].upper(), key): value
        for key, value in given.items()
        if key != "property_ordering" and not (is_dumped and value in ("0", False, {}))
    }


def _number(member: Any) -> Any:
    """Gemini's enums hold only text, whatever their type."""
    if isinstance(member, str) and re.fullmatch(r"-?\d{1,18}(?:\.\d+)?", member):
        return float(member) if "." in member else int(member)
    return member


def _is_flagged(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.get("required") is True


def _typed(spelling: Any) -> Schema:
    """The schema that a type's name stands for. An unknown name constrains nothing."""
    if isinstance(spelling, list):
        if spelling and all(isinstance(name, str) and name in _SPELLINGS for name in spelling):
            return {"type": spelling}
        return _union([_typed(name) for name in spelling])
    if not isinstance(spelling, str) or len(spelling) > _LONGEST_TYPE:
        return {}
    if spelling in _SPELLINGS:
        return {"type": spelling}
    name = _outside_brackets(spelling, ",")[0].removesuffix("(optional)").strip()
    if len(options := _outside_brackets(name.replace(" or ", "|"), "|")) > 1:
        return _union([_typed(option) for option in options])
    if name.endswith("[]"):
        return _array_of([_typed(name[:-2])])
    if not (generic := _GENERIC.fullmatch(name)):
        return {"type": _TYPES[name.lower()]} if name.lower() in _TYPES else {}
    outer = generic[1].lower()
    inner = [_typed(part) for part in _outside_brackets(generic[2], ",") if part != "..."]
    if outer in ("optional", "union"):
        return _union([*inner, {"type": "null"}] if outer == "optional" else inner)
    return _array_of(inner) if _TYPES.get(outer) == "array" else _typed(outer)


def _array_of(members: list[Schema]) -> Schema:
    items = _union(members)
    return {"type": "array", "items": items} if items else {"type": "array"}


def _union(options: list[Schema]) -> Schema:
    if not options or not all(options):
        return {}
    if all(option == options[0] for option in options):
        return options[0]
    if all(list(option) == ["type"] and isinstance(option["type"], str) for option in options):
        return {"type": list(dict.fromkeys(option["type"] for option in options))}
    return {"anyOf": options}


def _outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "[<(") - (character in "]>)")
        if character == separator and depth == 0:
            parts.append(text[start:index].strip())
            start = index + 1
    return [*parts, text[start:].strip()]
