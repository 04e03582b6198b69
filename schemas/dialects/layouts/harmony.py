"""Harmony (gpt-oss): a whole conversation as rendered `text`, or its messages as JSON."""

from typing import Any

from perturb.schemas.dialects.base import Draft, Envelope, Record, dig
from perturb.schemas.dialects.content import optional_text, read_text
from perturb.schemas.dialects.envelope import begin, turn_objects
from perturb.schemas.dialects.markups import harmony
from perturb.schemas.model import Message

_OWN_PARTS = ("system_content", "developer_content")


def matches(envelope: Envelope) -> bool:
    if envelope.key is None:
        text = envelope.record.get("text")
        return isinstance(text, str) and text.lstrip().startswith(harmony.START)
    if not envelope.marks.isdisjoint(_OWN_PARTS):
        return True
    has_channel = any(dig(turn, "channel") in harmony.CHANNELS for turn in envelope.turns[-2:])
    return has_channel and not any(dig(turn, "tool_calls") for turn in envelope.turns)


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "text")
    draft.itemised = True
    if envelope.key is None:
        draft.messages += harmony.read_rendered(read_text(envelope.record.get("text")), draft)
        return draft
    for turn in turn_objects(envelope):
        draft.messages += _messages(turn, draft)
    return draft


def _messages(turn: Record, draft: Draft) -> list[Message]:
    author = turn.get("author") or turn
    role, content = str(dig(author, "role")).lower(), turn.get("content")
    if isinstance(content, list):
        content = [_text(part, draft) for part in content]
    speaker = optional_text(dig(author, "name")) if role == "tool" else role
    channel, recipient = optional_text(turn.get("channel")), optional_text(turn.get("recipient"))
    return harmony.read_message(speaker or role, channel, recipient, read_text(content), draft)


def _text(part: Any, draft: Draft) -> Any:
    if dig(part, "type") not in _OWN_PARTS:
        return dig(part, "text") or part
    draft.declare(dig(part, "tools", "functions", "tools"))
    return part.get("instructions") or part.get("model_identity") or ""
