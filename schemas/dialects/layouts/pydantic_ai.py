"""pydantic-ai message histories: requests and responses, made of parts with a `part_kind`."""

from typing import Any

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_objects, dig
from perturb.schemas.dialects.content import json_text, read_text
from perturb.schemas.dialects.envelope import turn_objects, with_body
from perturb.schemas.dialects.layouts import blocks


def matches(envelope: Envelope) -> bool:
    return dig(envelope.turns, 0, "parts", 0, "part_kind") is not None


def read(envelope: Envelope) -> Draft:
    messages = turn_objects(envelope)
    prompts, turns = [], []
    for message in messages:
        content = []
        for part in as_objects(message.get("parts"), "'parts'"):
            if part.get("part_kind") == "system-prompt":
                prompts.append(read_text(part.get("content")))
            else:
                content += _blocks(part)
        role = "assistant" if message.get("kind") == "response" else "user"
        if content or dig(message, "parts", -1, "part_kind") != "system-prompt":
            turns.append(blocks.turn(role, content, message.get("finish_reason")))
    # Each request repeats the instructions, and the model is sent only the latest.
    prompts += [read_text(m["instructions"]) for m in messages if m.get("instructions")][-1:]
    fields: Record = {}
    if prompts:
        fields = {"system": "\n\n".join(dict.fromkeys(prompts)), "system_prompt": None}
    if isinstance(name := dig(envelope.body, "tools", 0), str) and name.isidentifier():
        fields |= {"tools": None, "tool_names": envelope.body["tools"]}  # they define nothing
    return blocks.read_turns(with_body(envelope, fields), turns)


def _blocks(part: Record) -> list[Record]:
    content, call_id = part.get("content"), part.get("tool_call_id")
    match kind := part.get("part_kind"):
        case "text" | "user-prompt":
            items = content if isinstance(content, list) else [content]
            return [block for item in items for block in _passage(item)]
        case "thinking":
            return blocks.thought(content) or blocks.hidden_thought()
        case "tool-call" | "builtin-tool-call":
            return blocks.call(call_id, part.get("tool_name"), _arguments(part.get("args")))
        case "tool-return" | "builtin-tool-return":
            return blocks.result(call_id, content, part.get("outcome") in ("failed", "denied"))
        case "retry-prompt":
            text = content if isinstance(content, str) else json_text(content)
            return blocks.result(call_id, text, True) if part.get("tool_name") else _passage(text)
    return blocks.unread(f"a part of type {kind!r}")


def _passage(item: Any) -> list[Record]:
    if not isinstance(item, dict):
        return blocks.text(item)
    if item.get("kind") in ("cache-point", "text-content"):
        return blocks.text(item.get("content"))
    return blocks.unread(f"content of type {item.get('kind')!r}")


def _arguments(arguments: Any) -> Any:
    """The earliest versions wrap them."""
    return dig(arguments, "args_json") or dig(arguments, "args_dict") or arguments
