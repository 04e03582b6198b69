"""Harmony (gpt-oss): each message has a header that names its author, channel and recipient."""

import re

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.calls import read_call
from perturb.schemas.dialects.markups.prompts import lift_tools, prompt_has
from perturb.schemas.dialects.tools.typescript import NAMESPACE, read_namespaces
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

START = "<|start|>"
CHANNELS = ("analysis", "commentary", "final")
_BODY = "<|message|>"
_FUNCTIONS = "functions."
_BOUNDARY = re.compile(r"<\|(?:start|end|call|return)\|>")
_AUTHOR = re.compile(r"\s*+(?!to=)([^\s<]*+)")
_CHANNEL = re.compile(r"<\|channel\|>\s*+(\w++)")
_RECIPIENT = re.compile(r"\bto=([^\s<]++)")
_REPLY_OPENING = re.compile(r"\s*+(?:to=[^\s<]++\s*+)?<\|(?:start|channel)\|>")
# What the template writes around a prompt, and will write again in its own way.
_FRAME = re.compile(
    r"^(?:Reasoning: \w++|# Valid channels:.*+|Calls to these tools must go.*+|# Instructions"
    r"|# Tools|## \w++(?=\s*+(?:\Z|^#)))$\n*+",
    re.MULTILINE,
)


def read_rendered(text: str, draft: Draft) -> list[Message]:
    """A reply that follows a prompt has no author in its first header."""
    messages = []
    for passage in _BOUNDARY.split(text):
        head, found, body = passage.partition(_BODY)
        if not found:
            if passage.strip() not in ("", "assistant"):  # which only invites the next reply
                raise RecordError("bad_messages", f"no {_BODY} follows {passage[:40]!r}")
            continue
        author, channel, recipient = (
            match[1] if (match := pattern.search(head)) else None
            for pattern in (_AUTHOR, _CHANNEL, _RECIPIENT)
        )
        author = None if head.lstrip().startswith("to=") else author
        messages += read_message(author or "assistant", channel, recipient, body, draft)
    return messages


def read_message(
    author: str, channel: str | None, recipient: str | None, text: str, draft: Draft
) -> list[Message]:
    role = author.partition(":")[0]  # a speaker's name may follow
    if role in ("system", "developer"):
        return _prompt(text, draft)
    if role == "user":
        return [Message("user", text)]
    if role != "assistant":
        return [Message("tool", text, name=author.removeprefix(_FUNCTIONS))]
    if recipient is None or recipient in ("all", "assistant", "user"):
        is_thought = channel == "analysis"
        return [Message("assistant", reasoning=text) if is_thought else Message("assistant", text)]
    # The built-in Python tool takes bare code.
    is_free_text = recipient == "python" and jsontext.container(text) is None
    arguments = {"input": text} if is_free_text else text
    call = {"name": recipient.removeprefix(_FUNCTIONS), "arguments": arguments}
    return [Message("assistant", tool_calls=(read_call(call, draft.repairs),))]


def _prompt(text: str, draft: Draft) -> list[Message]:
    if found := _extract_tools(text):
        draft.declare(found[0])
        draft.repairs.add("tools_lifted_from_prompt")
    text = found[1] if found else _FRAME.sub("", text).strip()
    return [Message("system", text)] if text else []


def _extract_tools(prompt: str) -> tuple[str, str] | None:
    definitions, rest = read_namespaces(prompt)
    return (jsontext.dumps(definitions), _FRAME.sub("", rest).strip()) if definitions else None


def _is_rendered(message: Message) -> bool:
    text = message.content
    return _BODY in text and message.role == "assistant" and bool(_REPLY_OPENING.match(text))


def matches(draft: Draft) -> bool:
    return any(map(_is_rendered, draft.messages)) or prompt_has(draft, NAMESPACE)


def lift(draft: Draft) -> None:
    lift_tools(draft, _extract_tools)
    draft.itemised = True
    messages = []
    for message in draft.messages:
        if not _is_rendered(message):
            messages.append(message)
            continue
        pieces = read_rendered(message.content, draft)
        if message.tool_calls:  # the text repeats them
            pieces = [piece for piece in pieces if not piece.tool_calls]
        pieces.append(Message("assistant", "", message.tool_calls, reasoning=message.reasoning))
        messages += [
            replace(piece, weight=message.weight) if piece.role == "assistant" else piece
            for piece in pieces
            if piece.text or piece.tool_calls or piece.role == "tool"
        ]
    draft.messages = messages
