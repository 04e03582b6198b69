"""A dialogue as a chat completions request, and a completion as the agent's turn."""

import json
import re
from itertools import count
from typing import Any

from msgspec.structs import replace

from perturb.pipeline.models.endpoint.responses import ITEMS
from perturb.pipeline.models.turns import LiveTurn, read_call
from perturb.schemas import jsontext
from perturb.schemas.dialects.writers.openai import api_tool
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory

_ECHOED = (
    "extra_content",
    "thought_signature",
    "provider_specific_fields",
    "reasoning_details",
    "thinking_blocks",
    "reasoning",
    ITEMS,
)
_LONGEST = 64
_LEGAL = re.compile(rf"[a-zA-Z_][a-zA-Z0-9_-]{{0,{_LONGEST - 1}}}")
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]+|^(?=[0-9-])")


def request_body(dialogue: Trajectory) -> dict[str, Any]:
    """Calls are numbered afresh, with the nine letters and digits that every server takes."""
    ids = (f"call{number:05}" for number in count(1))
    unanswered: list[tuple[ToolCall, str]] = []
    messages = []
    for message in dialogue.messages:
        written: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.reasoning:
            written["reasoning_content"] = message.reasoning
        if message.tool_calls:
            unanswered = [(call, next(ids)) for call in message.tool_calls]
            written["content"] = message.content or None
            written["tool_calls"] = [_written_call(*pair) for pair in unanswered]
        elif message.role == "tool" and unanswered:
            own = (at for at, (call, _) in enumerate(unanswered) if call.id == message.tool_call_id)
            written["tool_call_id"] = unanswered.pop(next(own, 0))[1]
        if isinstance(message, LiveTurn) and message.echoes:
            written |= message.echoes[0]
            sent = written.get("tool_calls", ())
            for call, echo in zip(sent, message.echoes[1:], strict=False):
                call.update(echo)
            unanswered = [(pair[0], c["id"]) for pair, c in zip(unanswered, sent, strict=False)]
        messages.append(written)
    tools = [api_tool(tool) for tool in dialogue.tools]
    return {"messages": messages, "tools": tools} if tools else {"messages": messages}


def read_turn(message: dict[str, Any]) -> Message:
    """Call ids are left empty: servers repeat and omit them."""
    calls = message.get("tool_calls") or message.get("function_call") or []
    return Message(
        "assistant",
        text_of(message.get("content") or message.get("refusal")),
        tuple(map(_read_call, calls if isinstance(calls, list) else [calls])),
        reasoning=text_of(message.get("reasoning_content") or message.get("reasoning")) or None,
    )


def echoes_of(message: dict[str, Any]) -> tuple[dict[str, Any], ...]:
    """Signatures of the model's thoughts, without which its provider refuses the next request."""

    def echo(holder: Any) -> dict[str, Any]:
        fields = holder if isinstance(holder, dict) else {}
        kept = {name: fields[name] for name in _ECHOED if fields.get(name)}
        # LiteLLM puts Gemini's into the id.
        return kept | ({"id": fields["id"]} if "__thought__" in str(fields.get("id")) else {})

    calls = message.get("tool_calls")
    return tuple(map(echo, [message, *(calls if isinstance(calls, list) else ())]))


def _written_call(call: ToolCall, call_id: str) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call_id, "type": "function", "function": function}


def _read_call(entry: Any) -> ToolCall:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    text = text_of(json.dumps(function or entry, ensure_ascii=False))
    if isinstance(function, dict) and isinstance(given := function.get("arguments"), str | None):
        # Servers send nothing at all for a tool that takes no arguments.
        function = function | {"arguments": jsontext.container((given or "").strip() or "{}")}
    return read_call(function, text)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in content if isinstance(part, dict))
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


class ToolNames:
    """The names of one dialogue. A legal one stays, and no two become the same."""

    def __init__(self, dialogue: Trajectory) -> None:
        called = (call.name for message in dialogue.messages for call in message.tool_calls)
        names = dict.fromkeys([*(tool.name for tool in dialogue.tools), *called])
        self._real = {name: name for name in names if _LEGAL.fullmatch(name)}
        for name in [name for name in names if name not in self._real]:
            legal, tries = _ILLEGAL.sub("_", name), count()
            stem = legal[9 - _LONGEST :].strip("_-0123456789") or "tool"  # a prefix says least
            while legal in self._real or not _LEGAL.fullmatch(legal) or not legal.strip("_"):
                legal = f"{stem}_{stable_hash(name, next(tries)) % 16**8:08x}"
            self._real[legal] = name
        self._legal = {name: legal for legal, name in self._real.items()}

    def sent(self, dialogue: Trajectory) -> Trajectory:
        messages = tuple(_renamed(message, self._legal) for message in dialogue.messages)
        return replace(dialogue, messages=messages, tools=tuple(map(self._tool, dialogue.tools)))

    def received(self, turn: Message) -> Message:
        return _renamed(turn, self._real)

    def _tool(self, tool: Tool) -> Tool:
        # A name in another script loses its meaning, so the description tells it.
        lead = "" if tool.name.isascii() else f"{tool.name}: "
        return replace(tool, name=self._legal[tool.name], description=lead + tool.description)


def _renamed(message: Message, names: dict[str, str]) -> Message:
    calls = (replace(call, name=names.get(call.name, call.name)) for call in message.tool_calls)
    return replace(message, tool_calls=tuple(calls))
