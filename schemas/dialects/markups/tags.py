"""Finds what tags mark in the assistant's text: calls, and a `<think>` block at its start."""

from collections.abc import Callable, Sequence

from perturb.schemas.dialects.base import Draft
from perturb.schemas.model import ToolCall

# Given a text and the index of an opening tag: the calls in that tag, and where they end.
TagReader = Callable[[str, int, Draft], tuple[Sequence[ToolCall], int]]
_THINK, _THINK_END = "<think>", "</think>"


def assistant_wrote(draft: Draft, marker: str) -> bool:
    """Whether an assistant turn holds `marker`, in a dialogue that has no structured call."""
    found = False
    for message in draft.messages:
        if message.tool_calls:
            return False
        found = found or (message.role == "assistant" and marker in message.content)
    return found


def split_at_tags(
    text: str, opening: str, read: TagReader, draft: Draft, tidy: Callable[[str], str] = str.strip
) -> tuple[str, tuple[ToolCall, ...]]:
    """A turn's prose, and the calls that were tagged in it."""
    prose, calls, position = [], list[ToolCall](), 0
    while (start := text.find(opening, position)) >= 0:
        prose.append(tidy(text[position:start]))
        found, position = read(text, start, draft)
        calls += found
    prose.append(tidy(text[position:]))
    return "\n\n".join(filter(None, prose)), tuple(calls)


def split_reasoning(text: str) -> tuple[str | None, str]:
    """The reasoning, or None where the text has no such block, and the rest of the text."""
    if _THINK_END not in text or not (opened := text.lstrip()).startswith(_THINK):
        return None, text
    reasoning, _, rest = opened.removeprefix(_THINK).partition(_THINK_END)
    return unframed(reasoning), rest.removeprefix("\n").removeprefix("\n")


def with_reasoning(reasoning: str | None, text: str) -> str:
    return f"{_THINK}\n{reasoning}\n{_THINK_END}\n\n{text}" if reasoning else text


def unframed(text: str) -> str:
    """What stands between two tags, without the line break that may follow or precede a tag."""
    return text.removeprefix("\n").removesuffix("\n")
