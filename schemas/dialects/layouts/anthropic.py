"""Anthropic Messages: typed content blocks, alone or as a logged request and its response."""

from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Draft, Envelope, Record, as_objects, as_text
from perturb.schemas.dialects.calls import read_call
from perturb.schemas.dialects.content import as_error, optional_text, read_result, read_text
from perturb.schemas.dialects.envelope import begin, turn_objects
from perturb.schemas.dialects.gaps import unreadable
from perturb.schemas.dialects.layouts.chat import add_messages, read_role, read_weight
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_OWN_BLOCKS = frozenset({*_CALLS, "tool_result", "thinking", "redacted_thinking"})


def matches(envelope: Envelope) -> bool:
    return not _OWN_BLOCKS.isdisjoint(envelope.marks) or _is_reply(envelope.response)


def _is_reply(response: Any) -> bool:
    return isinstance(response, dict) and isinstance(response.get("content"), list)


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, reply="content")
    draft.itemised = True
    turns = turn_objects(envelope)
    if _is_reply(envelope.response):
        turns = [*turns, {"role": "assistant", "content": envelope.response["content"]}]
    for turn in turns:
        if isinstance(turn.get("content"), list) and turn.get("role") != "tool":
            _add_turn(turn, draft)
        else:
            add_messages(draft, [turn])
    return draft


def _add_turn(turn: Record, draft: Draft) -> None:
    """A provider's own tool is answered inside the turn, which therefore splits at each result."""
    role = read_role(turn.get("role"))
    weight = read_weight(turn) if role == "assistant" else None
    texts: list[str] = []
    thoughts: list[str] = []
    calls = [read_call(c, draft.repairs) for c in as_objects(turn.get("tool_calls"), "tool_calls")]

    def flush() -> None:
        if (calls or thoughts) and role != "assistant":
            raise RecordError("bad_messages", f"a {role} message holds a call or reasoning")
        if texts or thoughts or calls:
            text, reasoning = "\n".join(texts), "\n".join(thoughts) or None
            draft.messages.append(Message(role, text, (*calls,), None, None, reasoning, weight))
        for collected in (texts, thoughts, calls):
            collected.clear()

    blocks = as_objects(turn["content"], "a message's content")
    if not blocks and not calls and role != "system":
        draft.messages.append(Message(role))
    is_cited = any(block.get("citations") for block in blocks)
    for block in blocks:
        kind = str(block.get("type"))
        if kind in _CALLS:
            calls.append(read_call(block, draft.repairs))
        elif kind.endswith("tool_result"):
            if role == "assistant":
                flush()
            draft.messages.append(_result(block, draft.repairs))
        elif kind == "thinking":
            thoughts.append(read_text(block.get("thinking")))
        elif kind == "redacted_thinking":
            draft.repairs.add("encrypted_reasoning_dropped")
        elif kind == "tool_addition":  # a row lists all its tools from the start
            draft.repairs.add("tool_additions_dropped")
        elif texts and kind == "text" and is_cited:  # citations cut one text, even mid-sentence
            texts[-1] += as_text(block.get("text"), "a text block")
        else:
            texts.append(read_text(block))
    flush()


def _result(block: Record, repairs: set[str]) -> Message:
    content = block.get("content")
    if block["type"] != "tool_result" and any(
        "encrypted_content" in path for path, _ in jsontext.leaves(content)
    ):
        # The model read what we cannot, so its answer would come from nowhere.
        content = unreadable("an encrypted result")
    text = read_result(content) if content != [] else ""
    if block.get("is_error"):
        text = as_error(text, repairs)
    return Message("tool", text, tool_call_id=optional_text(block.get("tool_use_id")))
