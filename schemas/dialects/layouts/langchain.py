"""LangChain messages, as `messages_to_dict`, `dumpd` or `model_dump` writes them."""

from typing import Any

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_object
from perturb.schemas.dialects.envelope import begin, first_turn_has, turn_objects
from perturb.schemas.dialects.layouts.chat import read_message
from perturb.schemas.errors import RecordError

_OWN_TYPES = frozenset({"human", "ai", "constructor"})
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def matches(envelope: Envelope) -> bool:
    return not _OWN_TYPES.isdisjoint(envelope.marks) and not first_turn_has(envelope, "role")


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope)
    for turn in turn_objects(envelope):
        draft.messages.append(read_message(_as_chat(turn), draft.repairs))
    return draft


def _as_chat(turn: Record) -> Record:
    path = turn.get("id")
    kind = path[-1] if isinstance(path, list) and path else turn.get("type")
    fields = as_object(turn.get("kwargs") or turn.get("data") or turn, "a message")
    if fields.get("invalid_tool_calls"):
        raise RecordError("bad_call", "LangChain could not parse a call")
    extra = as_object(fields.get("additional_kwargs") or {}, "'additional_kwargs'")
    content: Any = fields.get("content")
    calls = fields.get("tool_calls") or extra.get("tool_calls")
    if calls and isinstance(content, list):  # the provider's own blocks repeat the calls
        content = [
            b for b in content if not isinstance(b, dict) or b.get("type") not in _CALL_BLOCKS
        ]
    return {
        "role": fields.get("role") or str(kind).removesuffix("Chunk").removesuffix("Message"),
        "content": content,
        "tool_calls": calls,
        "function_call": extra.get("function_call"),
        "reasoning_content": extra.get("reasoning_content"),
        "refusal": extra.get("refusal"),
        "tool_call_id": fields.get("tool_call_id"),
        "name": fields.get("name"),
        "is_error": fields.get("status") == "error",
    }
