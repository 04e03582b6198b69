"""Hermes and Qwen tags: `<tools>` in the prompt, `<tool_call>` and `<tool_response>` in turns."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft, other_fields
from perturb.schemas.dialects.calls import read_calls
from perturb.schemas.dialects.markups import function_tags
from perturb.schemas.dialects.markups.prompts import (
    Stretch,
    between,
    definitions_at,
    lift_tools,
    prompt_has,
    without,
)
from perturb.schemas.dialects.markups.results import unfold_results, unwrapped
from perturb.schemas.dialects.markups.tags import assistant_wrote, split_at_tags, unframed
from perturb.schemas.errors import RecordError, rejecting
from perturb.schemas.model import Message, ToolCall

CALL_OPENING = "<tool_call>"
RESULT_OPENING = "<tool_response>"
_GAP = r"(?:\s|\\n)*+"  # some published rows spell the line break as a backslash and an n
_TOOLS = re.compile(rf"<tools>(?={_GAP}[\[{{]|\n\s*+</tools>)")
_TOOLS_END = re.compile(rf"{_GAP}</tools>")
_CALL = re.compile(rf"<tool_call>{_GAP}")
_LIKELY_CALL = re.compile(rf"<tool_call>{_GAP}(?:\[?\s*+\{{\s*+[\"']|<function=)")
_CALL_END = re.compile(rf"{_GAP}(?:</tool_call>|\Z)")
_RESULT_END = re.compile(r"</tool_response>\s*+(?:<tool_response>|\Z)")
_HEADING = re.compile(r"^#{1,3} (?:Tools|工具)[ \t]*$", re.MULTILINE)
_CALL_SCHEMA = re.compile(r"[^.\n]{0,40}pydantic model json schema[^{\n]{0,80}(?=\{)", re.I)
_CUE = re.compile(
    r"</?tool(?:s|_call|_response)>|call one or more functions|available tools:|^Example:$"
    r"|调用一个或多个",
    re.IGNORECASE,
)


def matches(draft: Draft) -> bool:
    if prompt_has(draft, "<tools>") and any(
        _TOOLS.search(message.content) for message in draft.messages if message.role == "system"
    ):
        return True
    # Without tools or something call-like after it, the tag is only being talked about.
    return assistant_wrote(draft, CALL_OPENING) and (
        bool(draft.tools) or any(_LIKELY_CALL.search(m.content) for m in draft.messages)
    )


def lift(draft: Draft) -> None:
    lift_tools(draft, _extract_tools)
    lift_tools(draft, _extract_tools, "user")  # for models that have no system role
    messages: list[Message] = []
    names: set[str] = set()
    for message in draft.messages:
        if message.role == "assistant":
            if CALL_OPENING in message.content and not message.tool_calls:
                text, calls = split_calls(message.content, draft)
                message = replace(message, content=text, tool_calls=calls)
            if RESULT_OPENING in message.content and message.tool_calls:
                raise RecordError("bad_call", "the assistant writes the result of its own call")
            names.update(call.name for call in message.tool_calls)
            messages.append(message)
        elif message.role != "system" and message.content.lstrip().startswith(RESULT_OPENING):
            messages += _results(message, names)
        else:
            messages.append(message)
    draft.messages = messages
    unfold_results(draft)


def split_calls(text: str, draft: Draft) -> tuple[str, tuple[ToolCall, ...]]:
    return split_at_tags(text, CALL_OPENING, _read_tag, draft)


def _read_tag(text: str, start: int, draft: Draft) -> tuple[list[ToolCall], int]:
    start = literals.end_of(_CALL, text, start)
    is_nested = text.startswith(function_tags.CALL_OPENING, start)  # as Qwen3-Coder writes it
    calls, end = (function_tags.read_tag if is_nested else _json_calls)(text, start, draft)
    if not (closing := _CALL_END.match(text, end)):
        raise RecordError("bad_call", "a <tool_call> holds text after its call")
    return calls, closing.end()


def _json_calls(text: str, position: int, draft: Draft) -> tuple[list[ToolCall], int]:
    """The calls in one tag, which may hold several a line, and where they end."""
    calls: list[ToolCall] = []
    while not calls or text.startswith("{", literals.skip_space(text, position)):
        with rejecting("bad_call", "a <tool_call> is not JSON"):
            value, position = literals.parse_at(text, position)
        if not (found := read_calls(_named(value, draft.repairs), draft.repairs)):
            raise RecordError("bad_call", "a <tool_call> is empty")
        calls += found
    return calls, position


def _named(call: Any, repairs: set[str]) -> Any:
    """Hundreds of hermes-function-calling-v1 rows close `arguments` only after the name."""
    arguments = call.get("arguments") if isinstance(call, dict) and len(call) == 1 else None
    if not isinstance(arguments, dict) or list(arguments)[-1:] != ["name"]:
        return call
    repairs.add("name_taken_from_arguments")
    return {"name": arguments["name"], "arguments": other_fields(arguments, "name")}


def drop_repeated_calls(message: Message, draft: Draft) -> Message:
    """Some servers leave a call's tags in the text beside the call that they parsed from them."""
    try:
        text, tagged = split_calls(message.content, draft)
    except RecordError:
        return message
    if [(c.name, c.arguments) for c in tagged] != [
        (c.name, c.arguments) for c in message.tool_calls
    ]:
        return message
    draft.repairs.add("repeated_calls_dropped")
    return replace(message, content=text)


def _results(message: Message, names: Collection[str]) -> list[Message]:
    """One message for each tagged result, and one for what a user says after them."""
    tagged, closing, rest = message.content.lstrip().rpartition("</tool_response>")
    if not closing:
        raise RecordError("bad_messages", "a <tool_response> is not closed")
    bodies = _RESULT_END.split(tagged.removeprefix(RESULT_OPENING) + closing)[:-1]
    results = [unwrapped(unframed(body), names) for body in bodies]
    if len(results) == 1 and message.role == "tool":
        name = results[0].name or message.name
        results = [replace(results[0], tool_call_id=message.tool_call_id, name=name)]
    if rest.strip() and message.role == "tool":
        raise RecordError("bad_messages", "a tool turn holds text outside <tool_response>")
    return [*results, Message("user", rest.strip())] if rest.strip() else results


def _extract_tools(prompt: str) -> tuple[str, str] | None:
    if not (opening := _TOOLS.search(prompt)):
        return None
    definitions, end = definitions_at(prompt, opening.end())
    if not (closing := _TOOLS_END.match(prompt, end)):
        raise RecordError("bad_tools", "<tools> holds something other than definitions")
    blocks: list[Stretch] = [(opening.start(), closing.end())]
    # What comes before a heading is the prompt's own text, whatever it mentions.
    headings = list(_HEADING.finditer(prompt, 0, opening.start()))
    start = headings[-1].start() if headings else 0
    blocks += [heading.span() for heading in headings[-1:]]
    if "ydantic" in prompt and (schema := _CALL_SCHEMA.search(prompt, start)):
        last = schema.end()
        with suppress(ValueError):
            last = literals.parse_at(prompt, last)[1]
        blocks.append((literals.skip_space(prompt, schema.start()), last))
    for first, last in between(prompt, CALL_OPENING, "</tool_call>"):
        # An empty pair of tags is part of a sentence, which the cue removes whole.
        if first >= start and "{" in prompt[first:last]:
            blocks.append((prompt.rindex(CALL_OPENING, first, last), last))
    return definitions, without(prompt, blocks, _CUE, start)
