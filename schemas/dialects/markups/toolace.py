"""ToolACE and BFCL: calls in Python syntax, `[Get Weather(city="Oslo")]`. Parsed, never run."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.markups.prompts import definitions_at, lift_tools, prompt_has, without
from perturb.schemas.dialects.markups.results import unfold_results
from perturb.schemas.errors import RecordError, rejecting
from perturb.schemas.model import Message, ToolCall

_TOOLS_MARKER = "that you can invoke"
_TOOLS = re.compile(rf"{_TOOLS_MARKER}[.:]?\s*+(?=\[\s*+[{{\]]|\{{)")
_CUE = re.compile(rf"{_TOOLS_MARKER}|return the function call|format of \[|no other text", re.I)
_UNDECLARED_NAME = re.compile(r"[^\W\d][\w. /-]{0,200}+(?=\((?:\)|[^=()\n]{1,100}=))")
_KEYWORD = re.compile(r"""([^=,()"'\n]{1,200}+)=""")


def matches(draft: Draft) -> bool:
    if any(message.tool_calls for message in draft.messages):
        return False
    if prompt_has(draft, "expert in composing functions") or (
        prompt_has(draft, _TOOLS_MARKER) and _TOOLS.search(draft.messages[0].content)
    ):
        return True
    lists = [m.content for m in draft.messages if m.role == "assistant" and m.content[:1] == "["]
    if lists and draft.tools is None:
        request = next((m.content for m in draft.messages if m.role == "user"), "")
        return bool(_TOOLS.search(request)) and any(_UNDECLARED_NAME.match(t, 1) for t in lists)
    return any(text.startswith(f"[{tool.name}(") for text in lists for tool in draft.tools or ())


def lift(draft: Draft) -> None:
    lift_tools(draft, _extract_tools)
    lift_tools(draft, _extract_tools, "user")  # as BFCL and Llama 3.2 prompt
    if draft.tools is None:
        raise RecordError("bad_tools", "the prompt does not list its functions as JSON")
    # Names hold spaces and even brackets, so the declared ones are tried first, longest first.
    names = sorted((tool.name for tool in draft.tools), key=len, reverse=True)
    draft.messages = [
        _with_calls(message, names) if message.role == "assistant" else message
        for message in draft.messages
    ]
    unfold_results(draft, single=True)


def _with_calls(message: Message, names: Sequence[str]) -> Message:
    text = message.content.strip()
    if not text.startswith("[") or not _name_at(text, literals.skip_space(text, 1), names):
        if _is_other_syntax(text, names):
            raise RecordError("bad_call", "a call is not written as [name(key=value)]")
        return message
    with rejecting("bad_call", "not a list of calls with literal values"):
        return replace(message, content="", tool_calls=_calls(text, names))


def _is_other_syntax(text: str, names: Sequence[str]) -> bool:
    """Some rows ask for a call syntax of their own. Read as prose, they would teach it."""
    is_bracketed = text[:1] in ("[", "{", "(", "<") and text[-1:] in ("]", "}", ")", ">")
    return any(text.startswith(f"{name}(") or (is_bracketed and name in text) for name in names)


def calls_a_line(text: str, names: Sequence[str]) -> tuple[ToolCall, ...]:
    """Calls that follow each other, with no list round them."""
    calls, position = [], literals.skip_space(text, 0)
    with rejecting("bad_call", "not calls with literal values"):
        while position < len(text):
            call, end = _call_at(text, position, names)
            calls.append(call)
            position = literals.skip_space(text, end)
    return tuple(calls)


def _calls(text: str, names: Sequence[str]) -> tuple[ToolCall, ...]:
    """The calls of a bracketed list, or ValueError."""
    calls, end = literals.items_at(text, 1, "]", lambda at: _call_at(text, at, names))
    if end < len(text):
        raise ValueError(f"unexpected text at character {end}")
    return tuple(calls)


def _call_at(text: str, position: int, names: Sequence[str]) -> tuple[ToolCall, int]:
    if not (name := _name_at(text, position, names)):
        raise ValueError(f"expected a call at character {position}")
    arguments, end = literals.keywords_at(text, position + len(name) + 1, _KEYWORD)
    return ToolCall("", name.strip(), arguments), end


def _name_at(text: str, position: int, names: Sequence[str]) -> str | None:
    if declared := next((name for name in names if text.startswith(f"{name}(", position)), None):
        return declared
    match = _UNDECLARED_NAME.match(text, position)
    return match[0] if match else None


def _extract_tools(prompt: str) -> tuple[str, str] | None:
    if not (opening := _TOOLS.search(prompt)):
        return None
    definitions, end = definitions_at(prompt, opening.end())
    end += prompt.startswith(".", end)
    return definitions, without(prompt, [(opening.end(), end)], _CUE)
