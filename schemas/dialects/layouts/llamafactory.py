"""LLaMA-Factory v1: messages whose content is a list of `{type, value}` blocks."""

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_text, unsupported
from perturb.schemas.dialects.calls import read_calls
from perturb.schemas.dialects.envelope import begin, turn_objects
from perturb.schemas.dialects.layouts.chat import read_message
from perturb.schemas.dialects.markups.results import unfold_results
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, ToolCall


def matches(envelope: Envelope) -> bool:
    return "value" in envelope.marks


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope)
    for turn in turn_objects(envelope):
        draft.messages += _read_turn(turn, draft)
    unfold_results(draft, single=True)
    return draft


def _read_turn(turn: Record, draft: Draft) -> list[Message]:
    blocks = turn.get("content")
    if not isinstance(blocks, list) or not all(
        isinstance(b, dict) and "value" in b for b in blocks
    ):
        return [read_message(turn, draft.repairs)]
    message = read_message({**turn, "content": ""}, draft.repairs)
    texts: list[str] = []
    thoughts = [message.reasoning] if message.reasoning else []
    calls: list[ToolCall] = [*message.tool_calls]
    for block in blocks:
        kind, value = block.get("type"), block["value"]
        if kind in ("text", "reasoning"):
            (texts if kind == "text" else thoughts).append(as_text(value, f"a {kind} block"))
        elif kind in ("tool_call", "tool_calls"):
            calls += read_calls(value, draft.repairs)
        elif kind == "tools":
            draft.declare(value)
        else:
            raise unsupported(f"a block of type {kind!r}")
    if (calls or thoughts) and message.role != "assistant":
        raise RecordError("bad_messages", f"a {message.role} message holds a call or reasoning")
    before = draft.messages[-1].tool_calls if draft.messages else ()
    if message.role == "tool" and len(texts) == len(before) > 1:
        return [replace(message, content=text) for text in texts]
    reasoning = "\n".join(thoughts) or None
    return [replace(message, content="\n".join(texts), tool_calls=(*calls,), reasoning=reasoning)]
