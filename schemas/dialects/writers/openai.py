"""OpenAI's fine-tuning format, which Mistral's follows."""

import re
from typing import Any

from perturb.schemas.analysis.names import VALID_NAME
from perturb.schemas.dialects.literals import spaced_json
from perturb.schemas.dialects.writers.base import Loss, UnfitError, up_to_last_reply
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message, Tool, Trajectory
from perturb.schemas.rows import message_dict, tool_dict

_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]+")
_LONGEST_NAME = 64
_LONGEST_ID = 40
_VALUES = ("default", "const", "enum", "examples")


def write_openai(trajectory: Trajectory, losses: set[Loss]) -> dict[str, Any]:
    messages = up_to_last_reply(trajectory.messages, losses)
    record: dict[str, Any] = {"messages": [_message(message, losses) for message in messages]}
    tools = [api_tool(tool) for tool in trajectory.tools]
    for tool in tools:
        tool["function"]["name"] = _legal(tool["function"]["name"], losses)
    if len({tool["function"]["name"] for tool in tools}) < len(tools):
        raise UnfitError("two tools differ only in characters that the API forbids in a name")
    return {**record, "tools": tools} if tools else record


def api_tool(tool: Tool) -> dict[str, Any]:
    written = tool_dict(tool)
    written["function"]["parameters"] = _with_items(written["function"]["parameters"])
    return written


def _message(message: Message, losses: set[Loss]) -> dict[str, Any]:
    written = message_dict(message, spaced_json)
    if message.tool_calls and not message.content:
        del written["content"]
    for call in written.get("tool_calls", ()):
        call["function"]["name"] = _legal(call["function"]["name"], losses)
        call["id"] = _short(call["id"], losses)
    if message.tool_call_id:
        written["tool_call_id"] = _short(message.tool_call_id, losses)
    if message.name is not None and message.role == "tool":
        written["name"] = _legal(message.name, losses)
    elif message.name is not None and not VALID_NAME.fullmatch(message.name):
        del written["name"]
        losses.add(Loss.names)
    if message.weight is not None:
        written["weight"] = int(message.weight != 0)
        if message.weight != 1:
            losses.add(Loss.weights if message.weight else Loss.unlearned_turns)
    if written.pop("reasoning_content", None):
        losses.add(Loss.reasoning)
    return written


def _short(call_id: str, losses: set[Loss]) -> str:
    if len(call_id) <= _LONGEST_ID:
        return call_id
    losses.add(Loss.long_call_ids)
    return f"call_{stable_hash(call_id):016x}"


def _with_items(schema: Any, is_map: bool = False) -> Any:
    """The API refuses an array that does not say what it holds. `{}` allows anything."""
    if isinstance(schema, list):
        return [_with_items(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    whole = {
        key: inner
        if key in _VALUES and not is_map
        else _with_items(inner, key == "properties" and not is_map)
        for key, inner in schema.items()
    }
    is_array = not is_map and "array" in str(schema.get("type"))
    return whole | {"items": {}} if is_array and "items" not in schema else whole


def _legal(name: str, losses: set[Loss]) -> str:
    legal = _ILLEGAL.sub("_", name)[:_LONGEST_NAME]
    if legal != name:
        if not legal.strip("_"):
            raise UnfitError("a tool's name has no character that the API allows")
        losses.add(Loss.tool_names)
    return legal
