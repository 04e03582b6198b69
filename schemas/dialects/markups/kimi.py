"""Kimi's rendered tool declaration, which Toucan keeps as its system prompt."""

import re

from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.markups.prompts import definitions_at, lift_tools
from perturb.schemas.errors import RecordError

_DECLARATION = "<|im_system|>tool_declare<|im_middle|>"
_FRAME = re.compile(r"<\|im_system\|>system<\|im_middle\|>|<\|im_end\|>")


def matches(draft: Draft) -> bool:
    return bool(draft.messages) and draft.messages[0].content.startswith(_DECLARATION)


def lift(draft: Draft) -> None:
    lift_tools(draft, _extract_tools)


def _extract_tools(prompt: str) -> tuple[str, str] | None:
    if not prompt.startswith(_DECLARATION):
        return None
    definitions, end = definitions_at(prompt, len(_DECLARATION))
    if end == len(_DECLARATION):
        raise RecordError("bad_tools", "the prompt does not declare its tools as JSON")
    return definitions, _FRAME.sub("", prompt[end:]).strip()
