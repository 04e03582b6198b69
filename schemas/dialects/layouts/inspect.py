"""Inspect's chat messages, whose calls give the tool's name as `function`."""

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_objects, dig
from perturb.schemas.dialects.envelope import turn_objects
from perturb.schemas.dialects.layouts import blocks


def matches(envelope: Envelope) -> bool:
    if "tool" not in envelope.marks and dig(envelope.turns, -1, "source") is None:
        return False
    for turn in envelope.turns:
        if calls := dig(turn, "tool_calls"):
            return isinstance(dig(calls, 0, "function"), str)
    return bool(dig(envelope.turns, -1, "source") == "generate")


def read(envelope: Envelope) -> Draft:
    return blocks.read_turns(envelope, [_turn(message) for message in turn_objects(envelope)])


def _turn(message: Record) -> Record:
    content = blocks.respelt(message.get("content"), "'content'", _blocks)
    if str(message.get("role")).lower() == "tool":
        error = dig(message, "error", "message") or message.get("tool_error")
        content = blocks.result(message.get("tool_call_id"), error or content, bool(error))
    for call in as_objects(message.get("tool_calls"), "'tool_calls'"):
        content += blocks.call(call.get("id"), call.get("function"), call.get("arguments"))
    return blocks.turn(message.get("role"), content, message.get("finish_reason"))


def _blocks(part: Record) -> list[Record]:
    match kind := part.get("type"):
        case "text":
            return blocks.text(part.get("text"))
        case "reasoning":
            readable = part.get("summary") if part.get("redacted") else part.get("reasoning")
            return blocks.thought(readable) or blocks.hidden_thought()
        case "tool_use" if outcome := part.get("error") or part.get("result"):  # a hosted tool
            return [
                *blocks.call(part.get("id"), part.get("name"), part.get("arguments")),
                *blocks.result(part.get("id"), outcome, bool(part.get("error"))),
            ]
    return blocks.unread(f"content of type {kind!r}")
