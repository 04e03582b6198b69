"""ReAct: `Thought:`, `Action:` and `Observation:` lines, in one turn or spread over several."""

import re
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects import literals
from perturb.schemas.dialects.base import Draft, dig
from perturb.schemas.dialects.markups.tags import assistant_wrote
from perturb.schemas.errors import RecordError, rejecting
from perturb.schemas.model import Message, ToolCall

OBSERVATION = re.compile(r"\A\s*+Observation(?: \d++)?: ?\n?")
_OWN_OBSERVATION = re.compile(r"^Observation(?: \d++)?: ?\n?", re.MULTILINE)
_NEXT_STEP = re.compile(r"^(?=(?:Thought|Action|Final Answer)(?: \d++)?:)", re.MULTILINE)
_THOUGHT = re.compile(r"\A\s*+Thought(?: \d++)?:")
_ANSWER = re.compile(r"^(?:Final )?Answer:", re.MULTILINE)
_ACTION = re.compile(
    r"^Action(?: \d++)?:\s*+(?:"
    r"(?P<short>[\w.-]++)\[(?P<value>.*)\]\s*+\Z"  # search[query]
    r"|(?P<called>[\w.-]++)\((?P<given>.*)\)\s*+\Z"  # search(query)
    r"|(?P<name>[^\n]{1,100}+)\s++Action(?: \d++)? Input(?: \d++)?:(?P<input>.*+)"
    r"|(?:```\w*+\s*+)?(?P<blob>\{\s*+\"(?:action|name)\".*+))",
    re.MULTILINE | re.DOTALL,
)
_FENCE = re.compile(r"\A```\w*+|```\Z")
_REWARD = re.compile(r"\breward ?[=:] ?(True|False|-?(?:0|[1-9]\d{0,8})(?:\.\d++)?)\b")
_KEYWORD = re.compile(r"\s*+(\w++)\s*+=")
_FINISH = ("finish", "final answer")
_SYNTAX_LINE = re.compile(
    r"^(?:(?:Question|Thought|Action(?: Input)?|Observation|Final Answer):.*+"
    r"|\.\.\. \(this Thought.*+|.{0,40}se the following format:?)$\n*+",
    re.MULTILINE,
)


def matches(draft: Draft) -> bool:
    """An `Action:` line alone may be prose, so it must stand among the other signs."""
    if not assistant_wrote(draft, "Action"):
        return False
    messages, names = draft.messages, {tool.name for tool in draft.tools or ()}
    for message, following in zip(messages, [*messages[1:], Message("user")], strict=True):
        step = _OWN_OBSERVATION.split(message.content, maxsplit=1)
        if message.role == "assistant" and (action := _ACTION.search(step[0])):
            is_observed = len(step) > 1 or OBSERVATION.match(following.content)
            is_named = action["name"] or (action["short"] or action["called"]) in names
            if is_observed or is_named or _THOUGHT.match(message.content):
                return True
    return False


def lift(draft: Draft) -> None:
    messages: list[Message] = []
    for message in draft.messages:
        observation = OBSERVATION.match(message.content)
        if message.role == "assistant" and not message.tool_calls:
            messages += _steps(message, draft)
        elif message.role == "system" and "Action Input:" in message.content:
            prompt = _SYNTAX_LINE.sub("", message.content).strip()
            messages += [replace(message, content=prompt)] if prompt else []
            draft.repairs.add("syntax_example_dropped")
        elif message.role in ("user", "tool") and messages and messages[-1].tool_calls:
            text = OBSERVATION.sub("", message.content)
            messages.append(replace(message, role="tool", content=text))
        elif message is draft.messages[-1] and (observation or message.role == "tool"):
            draft.metadata["last_observation"] = verdict = OBSERVATION.sub("", message.content)
            if reward := _REWARD.search(verdict):
                draft.metadata.setdefault("reward", float(literals.parse(reward[1])))
        else:
            messages.append(message)
    draft.messages = messages


def _steps(message: Message, draft: Draft) -> list[Message]:
    first, *rest = _OWN_OBSERVATION.split(message.content)
    messages = [_step(message, first, draft)]
    for text in rest:
        result, *following = _NEXT_STEP.split(text, maxsplit=1)
        if not (result.strip() or following):
            break  # the word was the stop sequence
        if messages[-1].tool_calls or following:  # the verdict on an answer is no result
            messages.append(Message("tool", result.strip()))
        messages += [_step(message, step, draft) for step in following]
    return messages


def _step(message: Message, text: str, draft: Draft) -> Message:
    found = _ACTION.search(text) or _ANSWER.search(text)
    if not found:
        if re.search(r"^Action(?: \d++)?:", text, re.MULTILINE):
            raise RecordError("bad_call", f"a ReAct action is not understood: {text[-80:]!r}")
        return replace(message, content=_THOUGHT.sub("", text).strip())
    thoughts = (message.reasoning, _THOUGHT.sub("", text[: found.start()]).strip())
    message = replace(message, content="", reasoning="\n\n".join(filter(None, thoughts)) or None)
    if found.re is _ANSWER:
        return replace(message, content=text[found.end() :].strip())
    name, value = _action(found)
    if name.lower() in _FINISH and isinstance(value, str):
        return replace(message, content=value)
    if not isinstance(value, dict):  # one argument with no name
        listed = [key for tool in draft.tools or () if tool.name == name for key in tool.properties]
        value = {listed[0] if listed else "input": value} if value not in ("", None) else {}
    return replace(message, tool_calls=(ToolCall("", name, value),))


def _action(found: re.Match[str]) -> tuple[str, Any]:
    text = found["value"] or found["given"] or found["input"] or found["blob"] or ""
    text = _FENCE.sub("", text.strip()).strip()
    if _NEXT_STEP.search(text):
        raise RecordError("bad_call", "a ReAct action is followed by another, with no observation")
    if found["short"]:
        return found["short"], text
    if found["called"]:
        return found["called"], _in_parentheses(text)
    try:
        value = literals.parse(text)
    except ValueError as error:
        if text.startswith("{"):
            raise RecordError("bad_arguments", f"a ReAct action's input: {error}") from None
        value = text
    if found["name"]:
        return found["name"].strip(), value if isinstance(value, dict | str) else text
    name = dig(value, "action") or dig(value, "name")
    return str(name), value.get("action_input", value.get("arguments"))


def _in_parentheses(text: str) -> Any:
    """Keywords, or one value. Several values with no names cannot be given to their parameters."""
    with rejecting("bad_arguments", "a ReAct action's input"):
        if not _KEYWORD.match(text):
            is_bare = not text.startswith(("'", '"', "{", "[")) and "," not in text
            return text if is_bare else literals.parse(text)
        arguments, end = literals.keywords_at(f"{text})", 0, _KEYWORD)
        if end <= len(text):
            raise ValueError(f"unexpected text at character {end}")
        return arguments
