"""Cuts a tool list and the instructions for its call syntax out of a system prompt."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft
from perturb.schemas.errors import rejecting
from perturb.schemas.model import Role

Stretch = tuple[int, int]
# Given a prompt: the definitions in it and the prompt without them, or None where it has none.
Extractor = Callable[[str], tuple[str, str] | None]

_SENTENCE = re.compile(r"[^\s.!?](?:[^\n.!?]++|[.!?](?!\s|$))*+[.!?]?")
_BETWEEN_VALUES = re.compile(r"(?:[\s,]|\\n)*+")


def prompt_has(draft: Draft, marker: str) -> bool:
    for message in draft.messages:
        if message.role != "system":
            break
        if marker in message.content:
            return True
    return False


def lift_tools(draft: Draft, extract: Extractor, role: Role = "system") -> None:
    """With the role `user`, only the first request is searched, and only if no tools are known."""
    kept = []
    is_open = role == "system" or draft.tools is None
    for message in draft.messages:
        found = _extracted(extract, message.content) if is_open and message.role == role else None
        is_open = is_open and not (message.role == role == "user")
        if found:
            definitions, prompt = found
            draft.declare(definitions)
            draft.repairs.add("tools_lifted_from_prompt")
            if not prompt.strip():
                continue
            message = replace(message, content=prompt)
        kept.append(message)
    draft.messages = kept


@lru_cache(maxsize=128)  # a corpus repeats its prompt in every record
def _extracted(extract: Extractor, prompt: str) -> tuple[str, str] | None:
    return extract(prompt)


def definitions_at(text: str, position: int) -> tuple[str, int]:
    """The objects and lists of objects that follow each other from `position`, as one JSON list."""
    definitions: list[Any] = []
    end = position
    while (gap := _BETWEEN_VALUES.match(text, end)) and text.startswith(("{", "["), gap.end()):
        with rejecting("bad_tools", "the tool list in the prompt"):
            value, end = literals.parse_at(text, gap.end())
        definitions += value if isinstance(value, list) else [value]
    return literals.spaced_json(definitions), end


def between(text: str, opening: str, closing: str) -> Iterator[Stretch]:
    """Each stretch from an opening tag to the next closing tag, both included."""
    end = 0
    while (start := text.find(opening, end)) >= 0:
        if (close := text.find(closing, start + len(opening))) < 0:
            return
        end = close + len(closing)
        yield start, end


def without(text: str, blocks: Iterable[Stretch], cue: re.Pattern[str], start: int = 0) -> str:
    """`text` without `blocks`, and without each sentence from `start` on that holds `cue`."""
    spans: list[Stretch] = []
    position = start
    for first, last in [*sorted(blocks), (len(text), len(text))]:
        sentences = _SENTENCE.finditer(text, position, max(first, position))
        spans += [sentence.span() for sentence in sentences if cue.search(sentence[0])]
        spans.append((first, last))
        position = max(position, last)
    pieces = []
    position = 0
    for first, last in spans[:-1]:
        pieces.append(text[position:first])
        position = max(position, literals.skip_space(text, last))
    if rest := text[position:]:
        return "".join(pieces) + rest
    kept = "".join(pieces)
    # A template puts one blank line before its block; what precedes that is the prompt's own.
    return kept.removesuffix("\n\n") if kept.endswith("\n\n") else kept.rstrip()
