"""Takes apart results that a corpus folds into one text, or wraps with their tool's name."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from perturb.schemas import jsontext
from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft
from perturb.schemas.model import Message, ToolCall

_PAYLOAD_FIELDS = {"content", "results", "result", "response", "output"}
_TAG_JOINT = "\n</tool_response>\n<tool_response>\n"  # LLaMA-Factory's own converter writes this
# Raw slices keep each result's spelling, which a parse and a dump would change.
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def unfold_results(draft: Draft, *, single: bool = False) -> None:
    """Give each parallel call its own result message. `single` unwraps a list of one as well."""
    messages = draft.messages
    unfolded: list[Message] = []
    for index, message in enumerate(messages):
        calls = messages[index - 1].tool_calls if index and message.role == "tool" else ()
        is_alone = index + 1 == len(messages) or messages[index + 1].role != "tool"
        parts = None
        if calls and is_alone and message.tool_call_id is None and (single or len(calls) > 1):
            parts = _parts(message.content, calls)
        unfolded += parts or [message]
    draft.messages = unfolded


def _parts(text: str, calls: tuple[ToolCall, ...]) -> list[Message] | None:
    names = {call.name for call in calls}
    items = _spelt(text, _ITEMS) if text.lstrip().startswith("[") else None
    if items is None or len(items) != len(calls):
        lines = [line for line in text.split("\n") if line.strip()]
        are_values = all(jsontext.container(line) is not None for line in lines)
        texts = lines if are_values else text.split(_TAG_JOINT)
        return [unwrapped(text, names) for text in texts] if len(texts) == len(calls) > 1 else None
    parts = [
        Message("tool", _as_text(item)) if item.startswith('"') else unwrapped(item, names)
        for item in (bytes(raw).decode() for raw in items)
    ]
    # A bare list of one may well be the result itself.
    return parts if len(parts) > 1 or parts[0].name else None


def _spelt(text: str, decoder: msgspec.json.Decoder[Any]) -> Any:
    """The members of a JSON or Python literal, each as JSON text; None if it is neither."""
    with suppress(ValueError, RecursionError):
        return decoder.decode(text)
    with suppress(ValueError):
        return decoder.decode(literals.spaced_json(literals.parse(text)))
    return None


def unwrapped(text: str, names: Collection[str]) -> Message:
    """A result message. `{"name": <one of names>, "content": ...}` gives up what it wraps."""
    found = _spelt(text, _FIELDS) if "name" in text and text.lstrip().startswith("{") else None
    fields = {key: bytes(raw).decode() for key, raw in (found or {}).items()}
    payloads = fields.keys() - {"name", "tool_call_id"}
    if "name" in fields and len(payloads) == 1 and payloads <= _PAYLOAD_FIELDS:
        name = _as_text(fields["name"])
        if name in names:
            call_id = _as_text(fields.get("tool_call_id", "")) or None
            return Message("tool", _as_text(fields[payloads.pop()]), (), call_id, name)
    return Message("tool", text)


def _as_text(json_value: str) -> str:
    """A JSON string's own text; any other value as it is spelt."""
    try:
        return str(jsontext.loads(json_value)) if json_value.startswith('"') else json_value
    except ValueError:
        return json_value
