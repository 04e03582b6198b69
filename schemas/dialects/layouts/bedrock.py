"""Bedrock Converse: blocks that their one key names. Strands agents store the same messages."""

from typing import Any

from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_object,
    as_objects,
    dig,
    other_fields,
)
from perturb.schemas.dialects.content import json_text
from perturb.schemas.dialects.envelope import locate, turn_objects, with_body
from perturb.schemas.dialects.layouts import blocks
from perturb.schemas.errors import RecordError

BLOCK_KEYS = frozenset({"text", "toolUse", "toolResult", "reasoningContent", "guardContent"})
_LOG = "ModelInvocationLog"


def matches(envelope: Envelope) -> bool:
    if "toolConfig" in envelope.body or envelope.record.get("schemaType") == _LOG:
        return "contents" not in envelope.body  # Gemini has a `toolConfig` too
    for turn in envelope.turns[:2]:
        block = dig(turn, "content", 0)
        if isinstance(block, dict) and "type" not in block and not BLOCK_KEYS.isdisjoint(block):
            return True
    return False


def read(envelope: Envelope) -> Draft:
    if envelope.record.get("schemaType") == _LOG:
        envelope = _logged(envelope.record)
    body, response = envelope.body, envelope.response
    turns = [_turn(turn.get("role"), turn) for turn in turn_objects(envelope)]
    # InvokeModel logs the model's own response, and Claude's is one message.
    if reply := dig(response, "output", "message") or (dig(response, "role") and response):
        reason = response.get("stopReason") or response.get("stop_reason")
        turns.append(_turn("assistant", as_object(reply, "the reply"), reason))
    fields: Record = {"toolConfig": None}
    if isinstance(body.get("system"), list):
        fields["system"] = _blocks(body["system"])
    draft = blocks.read_turns(with_body(envelope, fields), turns)
    draft.declare(dig(body, "toolConfig", "tools"))
    if reply:
        draft.metadata["response"] = other_fields(response, "output", "content")
    return draft


def _logged(record: Record) -> Envelope:
    request = dig(record, "input", "inputBodyJson")
    response = dig(record, "output", "outputBodyJson")
    if not isinstance(request, dict) or isinstance(response, list):
        reason = "Bedrock logged this call in S3 or as a stream; put its whole bodies in the record"
        raise RecordError("missing_history", reason)
    rest = other_fields(record, "input", "output")
    return locate({**rest, "request": request, "response": response})


def _turn(role: Any, message: Record, finish_reason: Any = None) -> Record:
    if not isinstance(message.get("content"), list):
        return message
    return message | blocks.turn(role, _blocks(message["content"]), finish_reason)


def _blocks(content: Any) -> list[Record]:
    return [new for block in as_objects(content, "a message's content") for new in _block(block)]


def _block(block: Record) -> list[Record]:
    if block.get("type"):
        return [block]
    kind = next((key for key, value in block.items() if value is not None), None)
    value = block.get(kind or "")
    match kind:
        case "text":
            return blocks.text(value)
        case "toolUse":
            return blocks.call(dig(value, "toolUseId"), dig(value, "name"), dig(value, "input"))
        case "toolResult":
            content = dig(value, "content")
            content = content if isinstance(content, str) else _blocks(content)
            return blocks.result(dig(value, "toolUseId"), content, dig(value, "status") == "error")
        case "json":
            return blocks.text(json_text(value))
        case "reasoningContent":
            return blocks.thought(dig(value, "reasoningText", "text")) or blocks.hidden_thought()
        case "guardContent" if dig(value, "text"):
            return blocks.text(dig(value, "text", "text"))
        case "citationsContent":
            return _blocks(dig(value, "content"))
        case "cachePoint" | None:
            return []
    return blocks.unread(f"a block of type {kind!r}")
