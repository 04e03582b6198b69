"""LLaMA-Factory's ShareGPT: a user turn or results, then one assistant turn, strictly in turn."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.dialects.literals import spaced_json
from perturb.schemas.dialects.markups.results import unwrapped
from perturb.schemas.dialects.writers.base import (
    Loss,
    Results,
    UnfitError,
    assistant_text,
    call_object,
    turns,
    up_to_last_reply,
)
from perturb.schemas.model import Message, Tool, Trajectory
from perturb.schemas.rows import tool_dict

_PROMPTS = ("human", "observation")
_MEDIA = ("<image>", "<video>", "<audio>")


def write_sharegpt(trajectory: Trajectory, losses: set[Loss]) -> dict[str, Any]:
    """One bare call a turn is all that every template can read."""
    messages = tuple(_single_calls(trajectory.messages, losses))
    return write_tagged_sharegpt(replace(trajectory, messages=messages), losses)


def write_tagged_sharegpt(trajectory: Trajectory, losses: set[Loss]) -> dict[str, Any]:
    """For templates that know `<think>`, `<tool_call>` and parallel calls, such as Qwen's."""
    system, dialogue = _opening(trajectory.messages, losses)
    written: list[dict[str, str]] = []
    for turn in turns(up_to_last_reply(dialogue, losses), losses):
        speaker, value = _turn(turn, losses)
        if not written or (written[-1]["from"] in _PROMPTS) != (speaker in _PROMPTS):
            written.append({"from": speaker, "value": value})
        elif written[-1]["from"] == speaker == "human":
            losses.add(Loss.joined_turns)
            written[-1]["value"] += f"\n\n{value}"
        elif speaker == "human":  # inside the observation, it would teach obeying a tool's output
            raise UnfitError("the user speaks straight after a tool's result")
        else:
            raise UnfitError("two assistant turns follow each other")
    if any(mark in turn["value"] for turn in written for mark in _MEDIA):
        raise UnfitError("a turn holds a tag that LLaMA-Factory takes for an image, video or sound")
    tools = [_printable(tool, losses) for tool in trajectory.tools]
    return {
        "conversations": written,
        "system": system,
        "tools": spaced_json(tools) if tools else "",
    }


def dataset_info(file_name: str) -> dict[str, Any]:
    """The entry of `dataset_info.json` that describes a file of these records."""
    columns = {"messages": "conversations", "system": "system", "tools": "tools"}
    return {"file_name": file_name, "formatting": "sharegpt", "columns": columns}


def _single_calls(messages: Sequence[Message], losses: set[Loss]) -> Iterator[Message]:
    for index, message in enumerate(messages):
        if not (calls := message.tool_calls):
            yield from [message] * (message.role != "tool")
            continue
        if message.content or message.reasoning:
            losses.add(Loss.beside_calls)
        answers = {m.tool_call_id: m for m in messages[index + 1 : index + 1 + len(calls)]}
        if len(calls) > 1:
            losses.add(Loss.parallel_calls if answers else Loss.unanswered_calls)
        for call in calls if answers else calls[:1]:
            yield replace(message, content="", reasoning=None, tool_calls=(call,))
            if answers:
                yield answers[call.id]


def _printable(tool: Tool, losses: set[Loss]) -> dict[str, Any]:
    """The default template needs `properties`, an `enum` of text, and one schema in `items`."""

    def parameter(schema: Any) -> dict[str, Any]:
        kept = dict(schema) if isinstance(schema, dict) else {}
        enum, items = kept.get("enum") or [], kept.get("items") or {}
        fits = {"enum": all(isinstance(v, str) for v in enum), "items": isinstance(items, dict)}
        if moved := {key: kept.pop(key) for key in fits if not fits[key]}:
            losses.add(Loss.schema_parts)
            kept["description"] = f"{kept.get('description', '')} {spaced_json(moved)}".lstrip()
        return kept

    written: dict[str, Any] = tool_dict(tool)["function"]
    properties = {name: parameter(schema) for name, schema in tool.properties.items()}
    return written | {"parameters": written["parameters"] | {"properties": properties}}


def _opening(messages: Sequence[Message], losses: set[Loss]) -> tuple[str, Sequence[Message]]:
    """The system prompt, and the dialogue from its first user turn."""
    roles = [message.role for message in messages]
    if "user" not in roles:
        raise UnfitError("there is no user turn")
    start = roles.index("user")
    if any(message.tool_calls for message in messages[:start]):
        raise UnfitError("a tool is called before the user speaks")
    if "assistant" in roles[:start]:
        losses.add(Loss.opening_turns)
    first_reply = roles.index("assistant", start) if "assistant" in roles[start:] else len(roles)
    if "system" in roles[first_reply:]:
        raise UnfitError("a system message comes in the middle of the dialogue")
    prompts = [message.content for message in messages if message.role == "system"]
    if "system" in roles[1:]:
        losses.add(Loss.joined_turns)
    return "\n\n".join(prompts), [m for m in messages[start:] if m.role != "system"]


def _turn(turn: Message | Results, losses: set[Loss]) -> tuple[str, str]:
    if isinstance(turn, list):
        return "observation", _folded(turn)
    if turn.role == "user":
        return "human", turn.content
    if turn.weight not in (None, 1):
        losses.add(Loss.weights)
    if not turn.tool_calls:
        return "gpt", assistant_text(turn, "", losses)
    objects = [call_object(call) for call in turn.tool_calls]
    # LLaMA-Factory finds each template's tags by search, even inside a string, so `<` is escaped.
    calls = spaced_json(objects if len(objects) > 1 else objects[0]).replace("<", "\\u003c")
    if "<tool_call>" in (turn.reasoning or ""):
        raise UnfitError("an assistant turn's text holds one of the format's own tags")
    tagged = f"<tool_call>{calls}</tool_call>" if turn.content.strip() else calls
    return "function_call", assistant_text(turn, tagged, losses)


def _folded(results: Results) -> str:
    """Parallel results as one JSON list. JSON stays as it is spelt, and other text is quoted."""
    if len(results) == 1:
        return results[0][1]
    names = {call.name for call, _ in results}
    items = (
        text
        if text == text.strip()
        and jsontext.container(text) is not None
        and unwrapped(text, names).name is None
        else spaced_json(text)
        for _, text in results
    )
    return f"[{', '.join(items)}]"
