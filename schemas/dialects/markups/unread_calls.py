"""Rejects calls in a syntax that no markup reads. As prose, they would teach that syntax.

Models keep inventing syntaxes, so this knows their kinds: a marker that speaks of tools, a bare
object with a name and arguments, a declared name in a call's place, and a result that follows.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, pairwise

from perturb.schemas.dialects.base import Draft
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_ABOUT_TOOLS = (
    r"(?i:tool|function|func_?call|invoke|python_tag|action_start|start_action|plugin|api_?call)"
)
_MARKER = re.compile(
    rf"(?:<(?=[^\s<>/]{{0,30}}{_ABOUT_TOOLS})(?!(?i:tool(?:tip|bar|box|s>)))[^<>\n]{{1,120}}+>++"
    r"|\A\[?\w*(?:ToolCall|FunctionCall|ToolUse)\w*+(?=\(\w+=)\("  # an SDK's object, printed
    rf"|\[(?=[A-Z_]*(?:TOOL|FUNC))[A-Z_]++\]|✿FUNCTION✿:?|\bfunctools(?=\[)|^```tool\w*+|^>>>(?=\w++\n))"
    r"""\s*+(?:<(?!/)|\[?\s*+\{\s*+["']|\[?\w[\w.:-]*+\s*+[({<\[✿]|(?<=\()\w++=)""",
    re.MULTILINE,
)
_NAMED = (
    r"""["']?(?:name|tool|tool_name|function|function_name|action|recipient_name)["']?\s*+:\s*+"""
)
_GIVEN = r"""["']?(?:arg(?:ument)?s|param(?:eter)?s|(?:tool_|action_)?input|tool_args)["']?\s*+:"""
_OBJECT = re.compile(
    rf"""{_NAMED}["']?(?P<name>[\w.-]++)["']?,?\s*+{_GIVEN}(?!\s*+\{{\s*+"type":\s*+"object")"""
)
_WHOLE_OBJECT = re.compile(r"\s*+(?:```\w*+\s*+)?\[?\s*+\{.*\}\s*+\]?\s*+(?:```)?\s*+", re.DOTALL)
_CALL_PLACE = re.compile(
    r"<(?P<tag>[\w.-]++)(?:>\s*+[<{]| \w++=|>[^<]++</(?P=tag)>)"
    r"|^\W{0,3}(?:\w+(?: \w+)?: ?)?(?:functions\.)?(?P<line>[\w.-]++)"
    r"(?:\(\s*+(?:\w++=|[{\"')]|[^\n()]++\)\s*+\Z)|:?\s*+\{\s*+\")",
    re.MULTILINE,
)
_RESULT = re.compile(
    r"\s*+[<\[][^\s<>\[\]]{0,4}(?:tool|function)[\w▁ -]{0,3}(?:result|response|output)"
    r"[^\n<>\[\]]{0,80}+[>\]]\s*+[^\s<]",
    re.IGNORECASE,
)
# Whatever such a tag holds, it is no prose.
_ELEMENT = re.compile(
    rf"<((?=[\w:-]{{0,30}}{_ABOUT_TOOLS})(?!(?i:tool(?:tip|bar|box|s>)))[\w:-]{{1,60}}+)"
    r"(?: [^<>\n]{0,120}+)?>[^<]++</\1>[^\S\n]*+$",
    re.MULTILINE,
)
_LABEL = r"[*_#> ]{0,4}(?:action|tool|function)"
_LABELLED = re.compile(
    rf"^{_LABEL}(?:[ _](?:name|call))?[*_]{{0,2}}:[*_]{{0,2}} ?`?([\w.-]++)`?[ \t]*+\n"
    rf"(?:{_LABEL}[ _]|[*_]{{0,2}})(?:input|arg(?:ument)?s|param(?:eter)?s)[*_]{{0,2}}:",
    re.IGNORECASE | re.MULTILINE,
)
# A quick screen for the above.
_INPUT_LINE = re.compile(r"\n[*_#> ]{0,4}+(?i:(?:action|tool|function)[ _])?(?i:input|arg|param)")
_OBSERVED = re.compile(
    r"\W{0,3}(?:observation(?: \d++)?|(?:(?:tool|function|api)[ _])?(?:result|output)"
    r"|(?:tool|function|api)[ _]response)\W{0,2}:|<(?:observation|information|output|results?)>",
    re.IGNORECASE,
)
_ACTS = re.compile(
    rf"^{_LABEL}(?:[ _]\w++)?[*_]{{0,2}}:|\A\W{{0,3}}(?:\w++:? )?[\w.]++[(\[][^\n]*[)\]]\W{{0,3}}\Z"
    r"|</(?!answer|think)\w++>\s*+\Z",
    re.IGNORECASE | re.MULTILINE,
)
_PYTHON_LIST = re.compile(r"\s*+\[([\w.]++)\(\w++=.*\)\]\s*+", re.DOTALL)
_RESULT_OF = re.compile(r"\W{1,3}(\w++)[^\n]{0,200}\bresult", re.IGNORECASE)
_OPENS_OBJECT = re.compile(r'\{\s*+"')
_MOST_OBJECTS = 20
_HAS_ARGUMENTS = re.compile(r"\w[=(]|\w: \S|</|\w\s+--?\w")
_QUOTED = re.compile(r"```(?!tool).*?```|(?<!`)`[^`\n]++`", re.DOTALL)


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
    if _OBSERVED.match(text) and _ACTS.search(reply):
        return True
    if text[:1].isalnum():
        return False
    named = _RESULT_OF.match(text)
    is_marked = _RESULT.match(text) or (named and f"</{named[1]}>" in reply)
    return bool(is_marked and _HAS_ARGUMENTS.search(reply))


def _call_objects(text: str) -> Iterator[tuple[str, bool]]:
    """The name in each call-shaped object, whatever its keys' order, and whether it ends `text`."""
    for start in islice(_OPENS_OBJECT.finditer(text), _MOST_OBJECTS):
        with suppress(ValueError, RecursionError):
            found, end = json.JSONDecoder().raw_decode(text, start.start())
            names = [value for key, value in found.items() if re.fullmatch(_NAMED, f"{key}:")]
            given = [value for key, value in found.items() if re.fullmatch(_GIVEN, f"{key}:")]
            is_call = given and isinstance(given[0], dict) and given[0].get("type") != "object"
            if is_call and names and re.fullmatch(r"[\w.-]+", str(names[0])):
                yield str(names[0]), not text[end:].strip(" \n]")


def _call_in(text: str, names: Collection[str]) -> str | None:
    if _INPUT_LINE.search(text) and (found := _LABELLED.search(text)):
        return repr(found[1])
    has_brackets = "<" in text or "{" in text or "[" in text or "✿" in text
    if not has_brackets and "(" not in text:
        return None
    if _WHOLE_OBJECT.fullmatch(text) and (found := _OBJECT.search(text)):
        return repr(found["name"])
    prose = _QUOTED.sub("", text) if "`" in text else text
    # Prose often has round brackets, and a search for markers is slow.
    may_mark = has_brackets or "```" in prose or ">>>" in prose
    if found := (_MARKER.search if may_mark else _MARKER.match)(prose):
        return repr(found[0][:60])
    if "</" in prose and (found := _ELEMENT.search(prose)):
        return repr(found[0][:60])
    if found := _PYTHON_LIST.fullmatch(text):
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
    called = [match["name"] for match in _OBJECT.finditer(prose)]
    called += [match["tag"] or match["line"] for match in _CALL_PLACE.finditer(prose)]
    return next((repr(name) for name in called if name in names), None)
