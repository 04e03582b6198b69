"""The Responses API, translated from and to the chat completions that the other modules speak."""

from collections.abc import Iterator
from typing import Any

ITEMS = "response_items"  # the field of a message that holds the output as it came
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_TRANSLATED = ("messages", "tools", "seed", "reasoning_effort", "response_format")


def as_request(chat: dict[str, Any]) -> dict[str, Any]:
    """The server stores nothing, so the model's reasoning travels to and fro, encrypted."""
    body: dict[str, Any] = {"store": False, "include": ["reasoning.encrypted_content"]}
    body["input"] = list(_items(chat["messages"]))
    if tools := chat.get("tools"):
        # Left to itself, this API makes a schema strict, and so every parameter required.
        body["tools"] = [{"type": "function", "strict": False} | t["function"] for t in tools]
    if effort := chat.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if isinstance(form := chat.get("response_format"), dict):
        body["text"] = {"format": {"type": form.get("type")} | form.get("json_schema", {})}
    return body | {_RENAMED.get(k, k): v for k, v in chat.items() if k not in _TRANSLATED}


def _items(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    ids: dict[str, str] = {}
    for message in messages:
        calls = message.get("tool_calls", ())
        if message["role"] == "tool":
            call_id = ids.get(message["tool_call_id"], message["tool_call_id"])
            yield {"type": "function_call_output", "call_id": call_id, "output": message["content"]}
        elif items := message.get(ITEMS):
            own = _of_type(items, "function_call")
            ids |= {call["id"]: item["call_id"] for call, item in zip(calls, own, strict=False)}
            yield from items
        else:
            if message["content"] or not calls:
                yield {"role": message["role"], "content": message["content"]}
            for call in calls:
                yield {"type": "function_call", "call_id": call["id"]} | call["function"]


def as_completion(response: dict[str, Any]) -> dict[str, Any]:
    """Raises `LookupError`, `TypeError` or `AttributeError` if this is no response."""
    items = response["output"]
    said = _of_type(items, "message")
    answers = [item for item in said if item.get("phase") != "commentary"] or said
    thoughts = _of_type(items, "reasoning")
    message = {
        "content": _text(answers, "content"),
        "reasoning_content": _text(thoughts, "content") or _text(thoughts, "summary"),
        "tool_calls": [
            {"id": item["call_id"], "function": item} for item in _of_type(items, "function_call")
        ],
        ITEMS: items,
    }
    reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    reason = "length" if reason == "max_output_tokens" else reason
    usage = response.get("usage") or {}
    return {
        "choices": [{"message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
        },
    }


def _of_type(items: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [item for item in items if item.get("type") == kind]


def _text(items: list[dict[str, Any]], field: str) -> str:
    parts = (item.get(field) or () for item in items)
    return "\n\n".join("".join(p.get("text") or p.get("refusal", "") for p in own) for own in parts)
