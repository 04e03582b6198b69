"""OpenAI and Hugging Face chat, current or legacy. Most other readers build on its messages."""

import math
from typing import Any

from msgspec.structs import replace

from perturb.data import read_toml
from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_object,
    as_objects,
    dig,
    first_present,
)
from perturb.schemas.dialects.calls import read_calls
from perturb.schemas.dialects.content import as_error, optional_text, read_result, read_text
from perturb.schemas.dialects.envelope import begin, dialogue
from perturb.schemas.dialects.gaps import marked_gap, unreadable
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, Role, ToolCall

_SPELLINGS: dict[Role, list[str]] = read_toml("dialects.toml")["roles"]
_ROLES = {word: role for role, words in _SPELLINGS.items() for word in words}
_COMMON_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name"}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "tool_plan")
# Fields that carry part of the dialogue in a form that is not read.
_UNREAD_FIELDS = ("function_calls", "toolCalls", "tool_call", "audio", "images", "parts")


def matches(envelope: Envelope) -> bool:
    return bool(envelope.marks) or envelope.key == "messages" or "messages" in envelope.body


def read(envelope: Envelope) -> Draft:
    is_pair = envelope.key == "prompt"
    draft = begin(envelope, *(["completion"] if is_pair else []), reply="choices")
    add_messages(draft, dialogue(envelope))
    if is_pair:
        draft.messages = [unlearned(message) for message in draft.messages]
        add_messages(draft, as_objects(envelope.body.get("completion"), "'completion'"))
    if isinstance(response := envelope.response, dict):
        choices = as_objects(response.get("choices"), "'choices'")
        if len(choices) > 1:
            draft.repairs.add("other_replies_dropped")
        if choices:
            add_messages(draft, [choices[0].get("message")])
        elif response.get("role") == "assistant":
            add_messages(draft, [draft.metadata.pop("response")])
    elif isinstance(response, str) and draft.messages and draft.messages[-1].role != "assistant":
        draft.metadata.pop("response", None)
        draft.messages.append(Message("assistant", response))
    return draft


def add_messages(draft: Draft, messages: list[Any]) -> None:
    for raw in messages:
        message = read_message(_with_known_role(raw, draft.messages), draft.repairs)
        if message.role == "system":
            draft.declare(first_present(raw, "tools", "functions"))
        draft.messages.append(message)


def _with_known_role(message: Any, earlier: list[Message]) -> Any:
    """LangChain's handlers give a result its tool's name for a role."""
    role = dig(message, "role")
    if not isinstance(role, str) or role.lower() in _ROLES:
        return message
    asked = next((one for one in reversed(earlier) if one.role != "tool"), None)
    is_called = asked and any(call.name == role for call in asked.tool_calls)
    return message | {"role": "tool", "name": role} if is_called else message


def unlearned(message: Message) -> Message:
    return replace(message, weight=0) if message.role == "assistant" else message


def read_message(message: Any, repairs: set[str] | None = None) -> Message:
    """With no `repairs` to fill, it is a stored row's, which no later check would cut."""
    if repairs is None:
        if error := marked_gap((stored := read_message(message, set())).text):
            raise error
        return stored
    message = as_object(message, "a message")
    role = read_role(message.get("role"))
    content, thoughts = message.get("content"), ""
    if role == "assistant" and isinstance(content, list):
        content, thoughts = _without_thoughts(content)
    listed = _given(message.get("tool_calls"))
    found = Message(
        role,
        read_result(content) if role == "tool" else read_text(content),
        read_calls(listed, repairs) if listed else (),
        optional_text(message.get("tool_call_id")) if role == "tool" else None,
        optional_text(message.get("name")),
        thoughts or None,
    )
    if not message.keys() <= _COMMON_FIELDS:
        found = _with_rare_fields(found, message, repairs)
    elif "content" not in message and not listed:
        raise RecordError("bad_messages", f"a {role} message has no content")
    if found.tool_calls and role != "assistant":
        raise RecordError("bad_messages", f"a {role} message makes a tool call")
    return found


def _given(calls: Any) -> Any:
    """A table's text column spells the absence of calls."""
    return None if calls in ("null", "None", "[]") else calls


def _without_thoughts(blocks: list[Any]) -> tuple[list[Any], str]:
    rest, thoughts = [], []
    for block in blocks:
        if isinstance(block, dict) and block.get("type") in ("thinking", "reasoning"):
            text = first_present(block, "thinking", "reasoning", "text", "summary")
            thoughts.append(read_text(text))
        else:
            rest.append(block)
    return rest, "\n".join(filter(None, thoughts))


def _with_rare_fields(found: Message, message: Record, repairs: set[str]) -> Message:
    if unread := next((key for key in _UNREAD_FIELDS if message.get(key)), None):
        return replace(found, content=unreadable(f"a message's {unread!r}"))
    if isinstance(extra := message.get("additional_kwargs"), dict):  # LangChain's
        message = extra | {key: item for key, item in message.items() if item or key not in extra}
    content = found.content or read_text(message.get("refusal"))
    if found.role == "tool" and (message.get("is_error") is True or message.get("error") is True):
        content = as_error(content, repairs)
    if found.role == "tool" and not found.tool_call_id:
        found = replace(found, tool_call_id=optional_text(message.get("tool_call_id")))
    calls: tuple[ToolCall, ...] = found.tool_calls
    if not calls and (
        given := _given(message.get("tool_calls")) or _given(message.get("function_call"))
    ):
        calls = read_calls(given, repairs)
    reasoning = read_text(next(filter(None, map(message.get, _REASONING_FIELDS)), found.reasoning))
    if not reasoning and isinstance(blocks := message.get("thinking_blocks"), list):
        reasoning = _without_thoughts(blocks)[1]
    if "content" not in message and not (content or calls or reasoning):
        raise RecordError("bad_messages", f"a {found.role} message has no content")
    weight = read_weight(message) if found.role == "assistant" else None
    return replace(
        found, content=content, tool_calls=calls, reasoning=reasoning or None, weight=weight
    )


def read_role(spelling: Any) -> Role:
    role = (
        _ROLES.get(spelling.strip().lower().replace("-", "_"))
        if isinstance(spelling, str)
        else None
    )
    if role is None:
        raise RecordError("bad_messages", f"unknown role {str(spelling)[:40]!r}")
    return role


def read_weight(message: Record) -> float | None:
    """A turn's loss weight, as OpenAI, LLaMA-Factory, ms-swift or Axolotl spell it."""
    if message.get("loss") is False:  # whatever its `loss_scale`
        return 0
    weight = first_present(message, "weight", "loss_weight", "loss_scale", "loss", "train")
    if weight is None:
        return None
    if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
        raise RecordError("bad_messages", f"weight {weight!r} is not a number from 0 up")
    return int(weight) if isinstance(weight, bool) else weight
