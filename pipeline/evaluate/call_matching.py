"""Whether an agent's calls are the ones that a row expects."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.model import Tool, ToolCall, Trajectory
from perturb.transforms.editing.toolbox import call_of_twin


def working_twins(row: Trajectory, turn: int) -> dict[str, str]:
    """Each tool that has an equivalent and still works at `turn`, to the first of its kind."""
    twins: dict[str, str] = {}
    dead = set()
    for label in row.perturbations:
        claims = label.claims
        twins |= claims.twins
        is_lasting = claims.fault in ("retired", "broken", "fatal")
        if is_lasting and min(claims.failed or [turn]) < turn:
            dead.add(claims.tool)

    def first(name: str) -> str:
        for _ in twins:
            name = twins.get(name, name)
        return name

    return {name: first(name) for name in (*twins, *twins.values()) if name not in dead}


def are_expected(
    calls: Sequence[ToolCall],
    expected: Sequence[ToolCall],
    tools: Mapping[str, Tool],
    twins: Mapping[str, str],
) -> bool:
    """In any order. Some of them will do, since an agent may make parallel calls one by one."""
    left = list(expected)
    for call in calls:
        at = next((at for at, own in enumerate(left) if _matches(call, own, tools, twins)), None)
        if at is None:
            return False
        del left[at]
    return bool(calls)


def is_valid(call: ToolCall, tools: Mapping[str, Tool]) -> bool:
    return call.name in tools and fits_schema(tools[call.name], call.arguments)


def _matches(
    call: ToolCall, expected: ToolCall, tools: Mapping[str, Tool], twins: Mapping[str, str]
) -> bool:
    if not is_valid(call, tools):  # the source's own call may be invalid too
        return call.name == expected.name and _same(call.arguments, expected.arguments)
    if call.name != expected.name and twins.get(call.name, call) != twins.get(expected.name):
        return False
    call, used = _unwrapped(call, tools[call.name])
    expected, tool = _unwrapped(expected, tools[expected.name])
    defaults = {
        name: schema["default"]
        for name, schema in tool.properties.items()
        if isinstance(schema, dict) and "default" in schema and name not in tool.required
    }
    return _same(defaults | call_of_twin(call, used, tool).arguments, defaults | expected.arguments)


def _unwrapped(call: ToolCall, tool: Tool) -> tuple[ToolCall, Tool]:
    """Both without the one object that holds all arguments, where there is such an object."""
    key, *others = [*tool.properties] or [""]
    inner, schema = call.arguments.get(key), tool.properties.get(key)
    is_alone = not others and len(call.arguments) == 1
    if is_alone and isinstance(inner, dict) and isinstance(schema, dict):
        return replace(call, arguments=inner), replace(tool, parameters=schema)
    return call, tool


def _same(first: Any, second: Any) -> bool:
    """Equality as in JSON, where 1 is 1.0 but is not true."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_same, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)
