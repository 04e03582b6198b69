"""Reads a local model's text as a turn. A call that cannot be read becomes a malformed one."""

import json
import re
from collections.abc import Sequence
from typing import Any

from perturb.pipeline.models.local.chat import Chat, without_prefaces
from perturb.pipeline.models.turns import malformed_call, read_call
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError
from perturb.schemas.model import Message, Tool, ToolCall
from perturb.schemas.rows import tool_dict

_THOUGHT = re.compile(r"(?s)\A\s*<think>(.*?)(?:</think>\s*|\Z)")
_OPENS_A_CALL = re.compile(r'\A\s*\[?\{\s*"(?:name|type)"|<tool_call>|<function|\[TOOL_CALLS\]')
_CALL_LINE = re.compile(r"(?m)^@ ?(?=[\w.-]+(?:\(|$))")
_NAME = re.compile(r"([\w.-]+)\(")
_KEY = re.compile(r'\s*(\w+|"(?:[^"\\]|\\.)*")\s*=\s*')
_TAGGED = re.compile(r"(?s)<tool_call>(.*?)(?:</tool_call>|\Z)")
_DECODER = json.JSONDecoder()


class TurnReader:
    """Knows the compact format and JSON in `<tool_call>` tags. TRL reads the others.

    TRL knows only some templates with those tags, and drops all of a turn's calls if one is broken.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        is_tagged = '<tool_call>\n{"name"' in chat.sample or '<tool_call>{"' in chat.sample
        self._needs_trl = not (chat.is_compact or is_tagged)
        if self._needs_trl:
            _add_response_schema(chat.tokenizer)

    def read(self, ids: Sequence[int], prompt: Sequence[int], tools: Sequence[Tool]) -> Message:
        if self._needs_trl:
            return self._read_with_trl(ids, prompt, tools)
        spoken = [token for token in ids if token not in self._chat.stop_ids]
        text = self._chat.tokenizer.decode(spoken, clean_up_tokenization_spaces=False)
        if self._chat.tokenizer.decode(prompt[-6:]).rstrip().endswith("<think>"):
            text = f"<think>{text}"
        return read_compact(text) if self._chat.is_compact else read_tagged(text)

    def _read_with_trl(
        self, ids: Sequence[int], prompt: Sequence[int], tools: Sequence[Tool]
    ) -> Message:
        from trl.chat_template_utils import parse_response

        listed = list(map(tool_dict, tools))
        parsed = parse_response(self._chat.tokenizer, list(ids), prefix=list(prompt), tools=listed)
        calls = tuple(read_call(c["function"], str(c)) for c in parsed.get("tool_calls") or ())
        thought = parsed.get("reasoning_content") or parsed.get("thinking") or None
        content = str(parsed["content"])
        if not calls and _OPENS_A_CALL.search(content):  # TRL takes a broken call for prose
            content, calls = "", (malformed_call(content),)
        return Message("assistant", content, calls, reasoning=thought)


def read_compact(text: str) -> Message:
    thought, text = _split_thought(text)
    content, *lines = _CALL_LINE.split(text)
    calls = tuple(_compact_call(line.strip()) for line in lines)
    said = content.removesuffix("\n") if calls else content
    return Message("assistant", said, calls, reasoning=thought)


def read_tagged(text: str) -> Message:
    thought, text = _split_thought(text)
    calls = tuple(read_call(jsontext.container(body), body) for body in _TAGGED.findall(text))
    return Message("assistant", _TAGGED.sub("", text).strip(), calls, reasoning=thought)


def _split_thought(text: str) -> tuple[str | None, str]:
    match = _THOUGHT.match(text)
    return (match[1], text[match.end() :]) if match else (None, text)


def _compact_call(line: str) -> ToolCall:
    name, arguments = _NAME.match(line), {}
    at = name.end() if name else 0
    try:
        while name and (key := _KEY.match(line, at)):
            value, at = _DECODER.raw_decode(line, key.end())
            arguments[json.loads(key[1]) if key[1][0] == '"' else key[1]] = value
            if not line.startswith(",", at):
                break
            at += 1
    except (ValueError, RecursionError):
        return malformed_call(line)
    if not name or line[at:] != ")":
        return malformed_call(line)
    return read_call({"name": name[1], "arguments": arguments}, line)


def _add_response_schema(tokenizer: Any) -> None:
    from trl.chat_template_utils import add_response_schema

    if getattr(tokenizer, "response_template", None) or getattr(tokenizer, "response_schema", None):
        return
    whole = tokenizer.chat_template
    tokenizer.chat_template = without_prefaces(whole) if isinstance(whole, str) else whole
    try:
        add_response_schema(tokenizer)
    except ValueError:
        raise UsageError(
            "the calls of this chat template cannot be read back; serve the model, and give its "
            "URL as --agent"
        ) from None
    finally:
        tokenizer.chat_template = whole
