"""OpenAI Responses: a flat list of items, alone or as a logged request and its response."""

from typing import Any

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_objects, first_present
from perturb.schemas.dialects.calls import read_call
from perturb.schemas.dialects.content import as_error, optional_text, read_result, read_text
from perturb.schemas.dialects.envelope import begin, dialogue
from perturb.schemas.dialects.gaps import unreadable
from perturb.schemas.dialects.layouts.chat import add_messages
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_OWN_ITEMS = frozenset({"function_call_output", "custom_tool_call", "mcp_call"})


def matches(envelope: Envelope) -> bool:
    if _output(envelope) is not None:
        return envelope.key is not None or isinstance(envelope.body.get("input"), str)
    if not _OWN_ITEMS.isdisjoint(envelope.marks):
        return True
    # ShareGPT has a role of this name; here it is the type of an item.
    return "function_call" in envelope.marks and any(
        isinstance(item, dict) and item.get("type") == "function_call" for item in envelope.turns
    )


def _output(envelope: Envelope) -> list[Any] | None:
    holder = envelope.response if isinstance(envelope.response, dict) else envelope.record
    output = holder.get("output")
    is_listed = isinstance(output, list) and (holder is envelope.response or "input" in holder)
    return output if is_listed else None


def read(envelope: Envelope) -> Draft:
    body = envelope.body
    if body.get("previous_response_id") or (
        body.get("conversation") and envelope.key != "conversation"
    ):
        raise RecordError("missing_history", "the earlier turns are only on the provider's server")
    draft = begin(envelope, "input", "instructions", "output", reply="output")
    draft.itemised = True
    if instructions := read_text(body.get("instructions")):
        draft.messages.append(Message("system", instructions))
    if envelope.key is None and isinstance(body.get("input"), str):
        items = [{"role": "user", "content": body["input"]}]
    else:
        items = dialogue(envelope)
    for item in as_objects([*items, *(_output(envelope) or ())], "the dialogue"):
        _add_item(item, draft)
    return draft


def _add_item(item: Record, draft: Draft) -> None:
    kind, messages, repairs = item.get("type") or "message", draft.messages, draft.repairs
    if kind == "message":
        add_messages(draft, [item])
    elif kind == "reasoning":
        if reasoning := read_text(item.get("content")) or read_text(item.get("summary")):
            messages.append(Message("assistant", reasoning=reasoning))
        elif item.get("encrypted_content"):
            repairs.add("encrypted_reasoning_dropped")
    elif kind in ("function_call", "mcp_call", "custom_tool_call"):
        if kind == "custom_tool_call":
            item = {**item, "arguments": {"input": item.get("input")}}
        call = read_call(item, repairs)
        messages.append(Message("assistant", tool_calls=(call,)))
        if kind == "mcp_call":
            text = read_result(first_present(item, "error", "output"))
            text = as_error(text, repairs) if item.get("error") else text
            messages.append(Message("tool", text, tool_call_id=call.id))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        call_id = optional_text(item.get("call_id"))
        messages.append(Message("tool", read_result(item.get("output")), tool_call_id=call_id))
    elif kind == "mcp_list_tools":
        draft.declare(item.get("tools"))
    else:  # such as a hosted search, whose findings the log does not show
        messages.append(Message("assistant", unreadable(f"an item of type {kind!r}")))
