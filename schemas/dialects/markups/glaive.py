"""Glaive v2: functions listed in the prompt, and `<functioncall>` calls."""

import re
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.calls import read_call
from perturb.schemas.dialects.markups.prompts import definitions_at, lift_tools, prompt_has
from perturb.schemas.dialects.markups.tags import assistant_wrote, split_at_tags
from perturb.schemas.errors import rejecting
from perturb.schemas.model import ToolCall

END_OF_TURN = "<|endoftext|>"
_CALL_OPENING = "<functioncall>"
_TOOLS_MARKER = "with access to the following functions"
_TOOLS = re.compile(rf",? ?{_TOOLS_MARKER}[^{{\[]{{0,60}}(?=(?:\[\s*+)?\{{\s*+[\"'])")
_LIKELY_CALL = re.compile(rf"{_CALL_OPENING}\s*+\{{")
# The arguments are JSON between single quotes, and an apostrophe inside them is not escaped.
_QUOTED_CALL = re.compile(r"""\s*+\{\s*+"name":\s*+"([^"]++)",\s*+"arguments":\s*+'(?=\s*+\{)""")
_QUOTED_END = re.compile(r"\s*+'\s*+\}")


def matches(draft: Draft) -> bool:
    if prompt_has(draft, _TOOLS_MARKER) and _TOOLS.search(draft.messages[0].content):
        return True
    # Without tools or a brace after it, the tag is only being talked about.
    return assistant_wrote(draft, _CALL_OPENING) and (
        bool(draft.tools) or any(_LIKELY_CALL.search(m.content) for m in draft.messages)
    )


def lift(draft: Draft) -> None:
    lift_tools(draft, _extract_tools)
    for index, message in enumerate(draft.messages):
        if message.role == "assistant" and _CALL_OPENING in message.content:
            text, calls = split_at_tags(message.content, _CALL_OPENING, _read_tag, draft, _tidy)
            calls = message.tool_calls + calls
            draft.messages[index] = replace(message, content=text, tool_calls=calls)


def _tidy(prose: str) -> str:
    return prose.replace("</functioncall>", "").replace(END_OF_TURN, "").strip()


def _read_tag(text: str, start: int, draft: Draft) -> tuple[list[ToolCall], int]:
    with rejecting("bad_call", "a <functioncall> is not JSON"):
        call, end = _call_at(text, start + len(_CALL_OPENING))
    return [read_call(call, draft.repairs)], end


def _call_at(text: str, position: int) -> tuple[Any, int]:
    if not (quoted := _QUOTED_CALL.match(text, position)):
        return literals.parse_at(text, position)
    arguments, position = literals.parse_at(text, quoted.end())
    if not (closing := _QUOTED_END.match(text, position)):
        raise ValueError(f"the arguments do not end at character {position}")
    return {"name": quoted[1], "arguments": arguments}, closing.end()


def _extract_tools(prompt: str) -> tuple[str, str] | None:
    if not (opening := _TOOLS.search(prompt)):
        return None
    definitions, end = definitions_at(prompt, opening.end())
    before = prompt[: opening.start()].removeprefix("SYSTEM:").strip()
    kept = [before and f"{before}.", prompt[end:].strip()]
    return definitions, "\n\n".join(filter(None, kept))
