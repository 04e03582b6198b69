"""LlamaIndex chat messages: `blocks` or `content`, with calls under `additional_kwargs`."""

from typing import Any

from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_object,
    as_objects,
    dig,
    first_present,
)
from perturb.schemas.dialects.envelope import first_turn_has, turn_objects
from perturb.schemas.dialects.layouts import blocks


def split_store(document: Record) -> list[Record] | None:
    """The chats of a saved `SimpleChatStore`, alone or inside a memory buffer."""
    store = dig(document.get("chat_store", document), "store")
    if not isinstance(store, dict) or not store:
        return None
    if not all(chat == [] or dig(chat, 0, "role") for chat in store.values()):
        return None
    return [{"key": key, "messages": chat} for key, chat in store.items()]


def matches(envelope: Envelope) -> bool:
    if not first_turn_has(envelope, "role") or first_turn_has(envelope, "type"):
        return False
    return first_turn_has(envelope, "blocks") or first_turn_has(envelope, "additional_kwargs")


def read(envelope: Envelope) -> Draft:
    return blocks.read_turns(envelope, [_turn(message) for message in turn_objects(envelope)])


def _turn(message: Record) -> Record:
    role = str(message.get("role")).lower().removeprefix("messagerole.")
    extra = message | as_object(message.get("additional_kwargs") or {}, "'additional_kwargs'")
    given = message.get("blocks") or message.get("content")
    given = given if given or isinstance(given, list) else extra.get("refusal")
    content = blocks.respelt(given, "'blocks'", _blocks)
    if role in ("tool", "function"):
        return blocks.turn("tool", blocks.result(dig(extra, "tool_call_id"), content))
    turn = blocks.turn("assistant" if role == "chatbot" else role, content)
    if not any(block.get("type") == "tool_use" for block in content):  # else they repeat the blocks
        turn["tool_calls"] = _calls(dig(extra, "tool_calls"))
    return turn


def _calls(calls: Any) -> list[Record]:
    """Bedrock's own id is spelt otherwise."""
    listed = as_objects(calls, "'tool_calls'")
    return [{"id": call.get("toolUseId"), **call} for call in listed]


def _blocks(block: Record) -> list[Record]:
    match kind := first_present(block, "block_type", "type"):
        case "text" | None:
            return blocks.text(block.get("text"))
        case "thinking":
            return blocks.thought(first_present(block, "content", "thinking"))
        case "tool_call":
            fields = ("tool_call_id", "tool_name", "tool_kwargs")
            return blocks.call(*map(block.get, fields))
        case "cache":
            return []
    return blocks.unread(f"a block of type {kind!r}")
