"""ShareGPT (`from` and `value`) and ms-swift, which both give calls a role of their own."""

from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft, Envelope, as_object, other_fields
from perturb.schemas.dialects.calls import read_calls
from perturb.schemas.dialects.envelope import begin, dialogue, first_turn_has
from perturb.schemas.dialects.layouts.chat import add_messages, read_message
from perturb.schemas.dialects.markups import function_tags, hermes
from perturb.schemas.dialects.markups.results import unfold_results
from perturb.schemas.dialects.markups.tags import split_reasoning
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_CALL_ROLES = frozenset({"function_call", "function-call", "tool_call"})


def is_sharegpt(envelope: Envelope) -> bool:
    return first_turn_has(envelope, "from") or (
        "conversations" in envelope.body and not envelope.marks
    )


def is_swift(envelope: Envelope) -> bool:
    return not _CALL_ROLES.isdisjoint(envelope.marks)


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope)
    draft.itemised = not first_turn_has(envelope, "from")
    for turn in dialogue(envelope):
        turn = as_object(turn, "a turn")
        if turn.get("from") is not None:
            if "value" not in turn:
                raise RecordError("bad_messages", "a turn has no 'value'")
            rest = other_fields(turn, "from", "value")
            turn = {**rest, "role": turn["from"], "content": turn["value"]}
        if str(turn.get("role")).lower() in _CALL_ROLES:
            draft.messages.append(_call_turn(turn, draft))
        else:
            add_messages(draft, [turn])
    unfold_results(draft)
    return draft


def _call_turn(turn: dict[str, Any], draft: Draft) -> Message:
    message = read_message({**turn, "role": "assistant", "content": ""}, draft.repairs)
    value, text, reasoning = turn.get("content"), "", None
    if isinstance(value, str):
        reasoning, value = split_reasoning(value)
    if isinstance(value, str) and _is_tagged(value.strip(), hermes.CALL_OPENING):
        text, calls = hermes.split_calls(value, draft)
    elif isinstance(value, str) and _is_tagged(value.strip(), function_tags.CALL_OPENING):
        # The markup reads it, once the prompt has given the parameters' types.
        return replace(message, content=value, reasoning=reasoning or message.reasoning)
    else:
        calls = read_calls(value, draft.repairs)
    if not calls:
        raise RecordError("bad_call", "a call turn holds no call")
    return replace(
        message, content=text, tool_calls=calls, reasoning=reasoning or message.reasoning
    )


def _is_tagged(text: str, opening: str) -> bool:
    return opening in text and not (text[0] in "{[" and text[-1] in "}]")
