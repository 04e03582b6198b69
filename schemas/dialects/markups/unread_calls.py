"""Rejects calls in a syntax that no markup reads. As prose, they would teach that syntax.

Models keep inventing syntaxes, so this knows their kinds: a marker that speaks of tools, a bare
object with a name and arguments, a declared name in a call's place, and a result that follows.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, pairwise

from perturb.data import patterns_in
from perturb.schemas.dialects.base import Draft
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_pattern = patterns_in("unread_calls.toml")
_MOST_OBJECTS = 20


def reject_unread_calls(draft: Draft) -> None:
    messages, names = draft.messages, {tool.name for tool in draft.tools or ()}
    for index, (message, following) in enumerate(pairwise([*messages, Message("assistant")])):
        if message.role != "assistant" or message.tool_calls:
            continue
        is_answered = following.role == "user" and _is_result(following.content, message.content)
        if call := "its result follows" if is_answered else _call_in(message.content, names):
            raise RecordError(
                "bad_call",
                f"message {index} makes a call in a syntax that is not read ({call}); "
                "naming the layout with --dialect keeps it as text",
            )


def _is_result(text: str, reply: str) -> bool:
    """It says so, or it names the tag that the reply used."""
    if _pattern("observed").match(text) and _pattern("acts").search(reply):
        return True
    if text[:1].isalnum():
        return False
    named = _pattern("result_of").match(text)
    is_marked = _pattern("result").match(text) or (named and f"</{named[1]}>" in reply)
    return bool(is_marked and _pattern("has_arguments").search(reply))


def _call_objects(text: str) -> Iterator[tuple[str, bool]]:
    """The name in each call-shaped object, whatever its keys' order, and whether it ends `text`."""
    for start in islice(_pattern("opens_object").finditer(text), _MOST_OBJECTS):
        with suppress(ValueError, RecursionError):
            found, end = json.JSONDecoder().raw_decode(text, start.start())
            names = [value for key, value in found.items() if _is_key("name_key", key)]
            given = [value for key, value in found.items() if _is_key("arguments_key", key)]
            is_call = given and isinstance(given[0], dict) and given[0].get("type") != "object"
            if is_call and names and re.fullmatch(r"[\w.-]+", str(names[0])):
                yield str(names[0]), not text[end:].strip(" \n]")


def _is_key(kind: str, key: str) -> bool:
    return bool(_pattern(kind).fullmatch(f"{key}:"))


def _call_in(text: str, names: Collection[str]) -> str | None:
    if _pattern("input_line").search(text) and (found := _pattern("labelled").search(text)):
        return repr(found[1])
    has_brackets = "<" in text or "{" in text or "[" in text or "✿" in text
    if not has_brackets and "(" not in text:
        return None
    if _pattern("whole_object").fullmatch(text) and (found := _pattern("object").search(text)):
        return repr(found["name"])
    prose = _pattern("quoted").sub("", text) if "`" in text else text
    # Prose often has round brackets, and a search for markers is slow.
    may_mark = has_brackets or "```" in prose or ">>>" in prose
    marker = _pattern("marker")
    if found := (marker.search if may_mark else marker.match)(prose):
        return repr(found[0][:60])
    if "</" in prose and (found := _pattern("element").search(prose)):
        return repr(found[0][:60])
    if found := _pattern("python_list").fullmatch(text):
        return repr(found[1])
    for name, is_last in _call_objects(prose) if has_brackets else ():
        if is_last or name in names:
            return repr(name)
    if not any(name in text for name in names):
        return None
    # In a fence, a call is an example, unless the turn ends on it to wait for the result.
    prose += "\n" + (
        text.rstrip().rsplit("```", 2)[-2:][0] if text.rstrip().endswith("```") else ""
    )
    called = [match["name"] for match in _pattern("object").finditer(prose)]
    called += [match["tag"] or match["line"] for match in _pattern("call_place").finditer(prose)]
    return next((repr(name) for name in called if name in names), None)
