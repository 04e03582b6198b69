"""What the layouts with typed parts share: each respells its parts as Anthropic's blocks."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_objects
from perturb.schemas.dialects.cut_replies import read_uncut
from perturb.schemas.dialects.gaps import unreadable
from perturb.schemas.dialects.layouts import anthropic


def read_turns(envelope: Envelope, turns: list[Record]) -> Draft:
    """Reads the record with `turns` in place of its own turns and its response."""
    key = envelope.key or "messages"
    return read_uncut(anthropic.read, replace(envelope, key=key, turns=turns, response=None))


def respelt(content: Any, what: str, respell: Callable[[Record], list[Record]]) -> list[Record]:
    """The blocks of a message's content, which is a list of parts or a text."""
    if not isinstance(content, list):
        return text(content)
    return [block for part in as_objects(content, what) for block in respell(part)]


def turn(role: Any, blocks: list[Record], finish_reason: Any = None) -> Record:
    role = "user" if str(role).lower() == "tool" else role  # each result is a block of its own
    return {"role": role, "content": blocks, "finish_reason": finish_reason}


def text(content: Any) -> list[Record]:
    return [{"type": "text", "text": content}] if content else []


def unread(what: str) -> list[Record]:
    return text(unreadable(what))


def thought(content: Any) -> list[Record]:
    return [{"type": "thinking", "thinking": content}] if content else []


def hidden_thought() -> list[Record]:
    return [{"type": "redacted_thinking"}]


def call(call_id: Any, name: Any, arguments: Any) -> list[Record]:
    return [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]


def result(call_id: Any, content: Any, failed: bool = False) -> list[Record]:
    return [{"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}]
