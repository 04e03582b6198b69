"""A dataset row, and how it is stored: the columns of docs/reference/dataset.md."""

from collections.abc import Callable, Mapping
from typing import Any

import orjson
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from perturb.schemas import jsontext
from perturb.schemas.caching import cached_on_object
from perturb.schemas.dialects.layouts.chat import read_message
from perturb.schemas.dialects.tools.definitions import read_tools
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, Perturbation, Tool, Trajectory
from perturb.schemas.numbers import loadable


class Row(Struct, frozen=True, kw_only=True):
    """`original` is the clean trajectory of a perturbed row, and None on a clean row."""

    id: str
    source_id: str
    trajectory: Trajectory
    original: Trajectory | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


def message_dict(message: Message, arguments: Callable[[Any], Any] = dict) -> dict[str, Any]:
    """A message in Hugging Face chat format."""
    stored: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning is not None:
        stored["reasoning_content"] = message.reasoning
    if message.tool_calls:
        stored["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments(call.arguments)},
            }
            for call in message.tool_calls
        ]
    if message.tool_call_id is not None:
        stored["tool_call_id"] = message.tool_call_id
    if message.name is not None:
        stored["name"] = message.name
    if message.weight is not None:
        stored["weight"] = message.weight
    return stored


def tool_dict(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def encode_row(row: Row) -> dict[str, Any]:
    """The row's cells, with JSON as UTF-8 text. Raises `RecordError` if it cannot be stored."""
    trajectory = row.trajectory
    try:
        return {
            "id": row.id,
            "source_id": row.source_id,
            "messages": _changed_json(trajectory, row.original)
            if row.original
            else _messages_json(trajectory),
            "tools": [_tool_json(tool) for tool in trajectory.tools],
            "perturbations": [
                asdict(label) | {"detail": jsontext.dumps(label.detail)}
                for label in trajectory.perturbations
            ],
            "outcome": trajectory.outcome,
            "original": _original_json(row.original) if row.original else b"",
            "metadata": jsontext.dumps(row.metadata),
        }
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise RecordError("not_storable", str(error)) from None


def decode_row(cells: Mapping[str, Any]) -> Row:
    """The inverse of `encode_row`. JSON cells may be text or already parsed."""
    labels = tuple(
        Perturbation(**label | {"detail": _parsed(label["detail"])})
        for label in cells["perturbations"]
    )
    trajectory = replace(_trajectory(cells), perturbations=labels, outcome=cells["outcome"])
    return Row(
        id=cells["id"],
        source_id=cells["source_id"],
        trajectory=trajectory,
        original=_trajectory(_parsed(cells["original"])) if cells["original"] else None,
        metadata=_parsed(cells["metadata"]),
    )


@cached_on_object
def _messages_json(trajectory: Trajectory) -> list[bytes]:
    return list(map(_message_json, trajectory.messages))


def _changed_json(trajectory: Trajectory, original: Trajectory) -> list[bytes]:
    """Most messages of a perturbed row are the original's own objects, and are encoded once."""
    known = dict(zip(map(id, original.messages), _messages_json(original), strict=True))
    return [known.get(id(message)) or _message_json(message) for message in trajectory.messages]


def _message_json(message: Message) -> bytes:
    return jsontext.utf8(message_dict(message, loadable))


@cached_on_object
def _tool_json(tool: Tool) -> bytes:
    return jsontext.utf8(loadable(tool_dict(tool)))


def _original_json(original: Trajectory) -> bytes:
    stored: dict[str, Any] = {
        "messages": list(map(orjson.Fragment, _messages_json(original))),
        "tools": [orjson.Fragment(_tool_json(tool)) for tool in original.tools],
    }
    # The validator needs these marks to check the row again.
    if marks := {t.name: t.read_only for t in original.tools if t.read_only is not None}:
        stored["read_only"] = marks
    return jsontext.utf8(stored)


def _trajectory(stored: Mapping[str, Any]) -> Trajectory:
    tools = read_tools([_parsed(tool) for tool in stored["tools"]]) or ()
    if marks := stored.get("read_only"):
        tools = tuple(replace(tool, read_only=marks.get(tool.name)) for tool in tools)
    return Trajectory(tuple(read_message(_parsed(cell)) for cell in stored["messages"]), tools)


def _parsed(cell: Any) -> Any:
    return jsontext.loads(cell) if isinstance(cell, str | bytes) else cell
