"""Calls inside a wrapper: DeepSeek's tokens, `<tool_use>` round JSON, `<function name="...">`."""

import html
import re
from functools import partial

from msgspec.structs import replace

from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.calls import read_call, read_calls
from perturb.schemas.dialects.markups.function_tags import typed
from perturb.schemas.dialects.markups.tags import TagReader, split_at_tags, unframed
from perturb.schemas.errors import rejecting
from perturb.schemas.model import Message, ToolCall

_BAR = "\uff5c"
_CALLS, _CALL, _SEPARATOR, _OUTPUT = (
    f"<{_BAR}tool▁{name}" for name in ("calls▁", "call▁", f"sep{_BAR}>", "output")
)
_TOKEN_HEAD = re.compile(
    rf"\s*+{_CALL}begin{_BAR}>(?:function{_SEPARATOR}([^\n<]++)\s*+```json|([^\n<]++){_SEPARATOR})"
)
_TOKEN_TAIL = re.compile(rf"\s*+(?:```)?\s*+{_CALL}end{_BAR}>")
_TOKENS_END = re.compile(rf"\s*+(?:{_CALLS}end{_BAR}>(?:<{_BAR}end▁of▁sentence{_BAR}>)?|\Z)")
_ELEMENT = re.compile(r'<function name="([^"<>]++)">(.*?)</function>', re.DOTALL)
_PARAMETER = re.compile(r'\s*+<(param|parameter) name="([^"<>]++)">(.*?)</\1>\s*+', re.DOTALL)
_TAG_END = re.compile(r"\s*+(?:</tool_use>|\Z)")
_RESULT = re.compile(
    rf"\s*+(?:<(tool_result|function_result)\b[^<>]*+>(.*?)</\1>"
    rf"|(?:{_OUTPUT}s▁begin{_BAR}>)?{_OUTPUT}▁begin{_BAR}>(.*?){_OUTPUT}▁end{_BAR}>"
    rf"(?:{_OUTPUT}s▁end{_BAR}>)?)",
    re.DOTALL,
)


def _tokens(text: str, start: int, draft: Draft) -> tuple[list[ToolCall], int]:
    calls, position = [], text.index(">", start) + 1
    while head := _TOKEN_HEAD.match(text, position):
        arguments, end = literals.parse_at(text, head.end())
        call = {"name": (head[1] or head[2]).strip(), "arguments": arguments}
        calls.append(read_call(call, draft.repairs))
        position = _past(_TOKEN_TAIL, text, end)
    return calls, _past(_TOKENS_END, text, position)


def _json_tag(text: str, start: int, draft: Draft) -> tuple[list[ToolCall], int]:
    call, end = literals.parse_at(text, start + len("<tool_use>"))
    return [*read_calls(call, draft.repairs)], _past(_TAG_END, text, end)


def _element(text: str, start: int, draft: Draft) -> tuple[list[ToolCall], int]:
    element = _ELEMENT.match(text, start)
    if not element or _PARAMETER.sub("", element[2]).strip():
        raise ValueError("it is unclosed, or holds text outside its parameters")
    declared = next((t.properties for t in draft.tools or () if t.name == element[1]), {})
    arguments = {
        key: typed(html.unescape(unframed(value)), declared.get(key))
        for _, key, value in _PARAMETER.findall(element[2])
    }
    return [ToolCall("", element[1], arguments)], element.end()


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    if not (match := pattern.match(text, position)):
        raise ValueError(f"unexpected text at character {position}")
    return match.end()


_READERS: dict[str, TagReader] = {
    f"{_CALLS}begin{_BAR}>": _tokens,
    "<tool_use>": _json_tag,
    '<function name="': _element,
}


def _opening_in(message: Message) -> str | None:
    """Not one in backticks, where the assistant only talks about it."""
    if message.role != "assistant" or message.tool_calls or "<" not in message.content:
        return None
    before = partial(str.partition, message.content)
    found = (opening for opening in _READERS if opening in message.content)
    return next((opening for opening in found if before(opening)[0].count("`") % 2 == 0), None)


def matches(draft: Draft) -> bool:
    return any(map(_opening_in, draft.messages))


def lift(draft: Draft) -> None:
    messages: list[Message] = []
    for message in draft.messages:
        if opening := _opening_in(message):
            with rejecting("bad_call", f"a call after {opening!r}"):
                text, calls = split_at_tags(message.content, opening, _READERS[opening], draft)
            messages.append(replace(message, content=text, tool_calls=calls))
        elif messages and messages[-1].tool_calls and message.role in ("user", "tool"):
            messages += _results(message)
        else:
            messages.append(message)
    draft.messages = messages


def _results(message: Message) -> list[Message]:
    results, position = [], 0
    while found := _RESULT.match(message.content, position):
        results.append(Message("tool", unframed(found[2] or found[3] or "")))
        position = found.end()
    rest = message.content[position:].strip()
    return [*results, *[Message("user", rest)] * bool(rest)] if results else [message]
