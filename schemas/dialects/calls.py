"""Reads one call, in any of the spellings that dialects share."""

from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import dig, first_present
from perturb.schemas.dialects.content import optional_text
from perturb.schemas.dialects.gaps import is_mask, marked_gap, masked
from perturb.schemas.dialects.tools.definitions import in_namespace
from perturb.schemas.errors import RecordError, rejecting
from perturb.schemas.model import ToolCall

_FIELDS = read_toml("dialects.toml")["call"]


def read_call(call: Any, repairs: set[str]) -> ToolCall:
    if isinstance(call, dict) and (free_text := call.get("custom")):  # of Chat Completions
        given = {"input": dig(free_text, "input")}
        call = call | {"function": {"name": dig(free_text, "name"), "arguments": given}}
    function = call.get("function") or call if isinstance(call, dict) else None
    name = first_present(function, *_FIELDS["name"]) if isinstance(function, dict) else None
    if not function or not name or not isinstance(name, str):
        raise RecordError("bad_call", "a tool call has no name")
    arguments = first_present(function, *_FIELDS["arguments"])
    if arguments is None:
        # Reading these as a call without arguments would lose them unnoticed.
        known = {*_FIELDS["name"], *_FIELDS["id"], *_FIELDS["bookkeeping"]}
        if stray := [key for key in function if key not in known and function[key] is not None]:
            raise RecordError("bad_arguments", f"call to {name!r}: {stray[0]!r} is not understood")
    call_id = optional_text(first_present(call, *_FIELDS["id"]))
    name = in_namespace(function.get("namespace"), name)
    return ToolCall(call_id or "", name, read_arguments(arguments, name, repairs))


def read_calls(value: Any, repairs: set[str]) -> tuple[ToolCall, ...]:
    """One call or a list of them, parsed or as text."""
    if isinstance(value, str):
        with rejecting("bad_call", "a call is not JSON"):
            value = literals.parse(value)
    calls = value if isinstance(value, list) else [value]
    return tuple(read_call(call, repairs) for call in calls)


def read_arguments(value: Any, tool_name: str, repairs: set[str]) -> dict[str, Any]:
    try:
        if isinstance(value, str):
            value = _decoded(value, repairs)
        if isinstance(value, str):
            repairs.add("arguments_decoded_twice")
            value = _decoded(value, repairs)
    except ValueError as error:
        raise RecordError("bad_arguments", f"call to {tool_name!r}: {error}") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise RecordError("bad_arguments", f"call to {tool_name!r}: arguments are not an object")
    return value


def _decoded(text: str, repairs: set[str]) -> Any:
    try:
        return jsontext.loads(text)
    except ValueError:
        if not text.strip():
            return None
        if error := marked_gap(text) or (is_mask(text) and masked("a call's input", text)):
            raise error from None
        repairs.add("arguments_not_json")
        return literals.parse(text)
