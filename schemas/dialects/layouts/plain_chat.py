"""Reads chat messages in their commonest form, several times faster than `read_message` can."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from perturb.schemas.dialects.calls import read_arguments
from perturb.schemas.model import Message, Role, ToolCall


class _Function(Struct, forbid_unknown_fields=True, gc=False):
    name: Annotated[str, Meta(min_length=1)]
    arguments: str | dict[str, Any]


class _Call(Struct, forbid_unknown_fields=True, gc=False):
    function: _Function
    id: str = ""
    type: str = ""


class _Message(Struct, forbid_unknown_fields=True, gc=False):
    role: Role
    content: str | UnsetType | None = UNSET
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    # An SDK's dump has these, mostly empty.
    function_call: None = None
    refusal: None = None
    audio: None = None


def read_plain(turns: list[Any], repairs: set[str]) -> list[Message] | None:
    """None unless every turn is plain and sound, so that only `read_message` words an error."""
    if not all(isinstance(turn, dict) for turn in turns):
        return None  # msgspec would drop the unknown keys of another mapping
    try:
        typed = msgspec.convert(turns, list[_Message])
    except (msgspec.ValidationError, UnicodeEncodeError):
        return None
    messages = []
    for turn in typed:
        role, content, name = turn.role, turn.content or "", turn.name or None
        if turn.tool_calls and role == "assistant":
            calls = tuple([_read_call(call, repairs) for call in turn.tool_calls])
            messages.append(Message(role, content, calls, None, name))
        elif turn.tool_calls or turn.content is UNSET:
            return None
        else:
            call_id = (turn.tool_call_id or None) if role == "tool" else None
            messages.append(Message(role, content, (), call_id, name))
    return messages


def _read_call(call: _Call, repairs: set[str]) -> ToolCall:
    name = call.function.name
    return ToolCall(call.id, name, read_arguments(call.function.arguments, name, repairs))
