"""The messages of OpenTelemetry's GenAI conventions: a role and typed parts."""

from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_objects,
    dig,
    first_present,
)
from perturb.schemas.dialects.envelope import turn_objects
from perturb.schemas.dialects.layouts import blocks

_CALLS = ("tool_call", "server_tool_call")
_RESULTS = ("tool_call_response", "server_tool_call_response")
_MOST_PLAIN = 4


def matches(envelope: Envelope) -> bool:
    # A system prompt or a request may be plain among them.
    heads = (turn for turn in envelope.turns[:_MOST_PLAIN] if isinstance(turn, dict))
    part = dig(next(filter(None, (turn.get("parts") for turn in heads)), None), 0)
    kind = dig(part, "type")
    # Vercel's parts have the same types, with their text under `text`.
    return kind in _CALLS + _RESULTS or (
        kind in ("text", "reasoning", "thinking") and part.get("text") is None
    )


def read(envelope: Envelope) -> Draft:
    turns = []
    for message in turn_objects(envelope):
        if message.get("parts") is not None:
            parts = as_objects(message["parts"], "'parts'")
            content = [block for part in parts for block in _blocks(part)]
            message = blocks.turn(message.get("role"), content, message.get("finish_reason"))
        turns.append(message)
    return blocks.read_turns(envelope, turns)


def _blocks(part: Record) -> list[Record]:
    kind = part.get("type")
    if kind in ("text", "refusal"):
        return blocks.text(first_present(part, "content", "text"))
    if kind in ("reasoning", "thinking"):
        return blocks.thought(first_present(part, "content", "text"))
    if str(kind).endswith("ReasoningContent"):  # .NET gives its own class's name
        return blocks.thought(dig(part, "content", "text")) or blocks.hidden_thought()
    if str(kind).lower().endswith(("usage", "usagecontent")):
        return []
    if kind in _CALLS:
        return blocks.call(part.get("id"), part.get("name"), first_present(part, "arguments", kind))
    if kind in _RESULTS:
        result = first_present(part, "response", "result", "content", kind)
        return blocks.result(part.get("id"), _unwrapped(result))
    return blocks.unread(f"a part of type {kind!r}")


def _unwrapped(result: Any) -> Any:
    """Microsoft's Agent Framework logs its own object, of which the model saw the `result`."""
    is_wrapped = isinstance(result, str) and '"function_result"' in result[:40]
    fields = jsontext.container(result) if is_wrapped else result
    is_own = dig(fields, "type") == "function_result" and dig(fields, "call_id")
    return dig(fields, "result") if is_own and dig(fields, "result") is not None else result
