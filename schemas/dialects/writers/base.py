"""What the writers share. Text formats have no ids, and spell reasoning and calls in the turn."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from perturb.schemas.dialects.markups.tags import with_reasoning
from perturb.schemas.model import Message, ToolCall

_MARKUP = ("<tool_call>", "<tool_response>")
Results = list[tuple[ToolCall, str]]


class Loss(Enum):
    """What a format cannot hold. A value is the sentence that a report shows."""

    call_ids = "call ids left out; results follow their calls in order"
    call_ids_rewritten = "call ids rewritten to nine characters"
    long_call_ids = "call ids of more than 40 characters shortened"
    names = "the `name` of a message left out"
    reasoning = "reasoning left out"
    weights = "a weight other than 0 or 1 written as 1"
    tool_names = "tool names respelt to letters, digits, `_` and `-`"
    opening_turns = "assistant turns before the first user turn left out"
    closing_turns = "turns after the last assistant turn left out"
    joined_turns = "consecutive turns of one speaker joined"
    result_order = "parallel results put in the order of their calls"
    beside_calls = "text or reasoning beside a call left out; sharegpt-tagged keeps it"
    parallel_calls = "parallel calls made one after another; sharegpt-tagged keeps them together"
    unanswered_calls = "of parallel calls that end the row, only the first kept"
    schema_parts = "an `enum` or `items` that the trainer cannot print moved to the description"
    unlearned_turns = "turns of weight 0 kept as context, not to be learned"
    blank_edges = "blank space round a text trimmed"


class UnfitError(Exception):
    """The format cannot hold this row at all. The message says why."""


def up_to_last_reply(messages: Sequence[Message], losses: set[Loss]) -> Sequence[Message]:
    """Trainers want an example to end on the assistant. Nothing is learned from what follows."""
    end = len(messages)
    while end and messages[end - 1].role != "assistant":
        end -= 1
    if not any(message.role == "assistant" and message.weight != 0 for message in messages):
        raise UnfitError("no turn is to be learned")
    if end < len(messages):
        losses.add(Loss.closing_turns)
    return messages[:end]


def turns(messages: Sequence[Message], losses: set[Loss]) -> Iterator[Message | Results]:
    """The messages, with the results of one turn gathered in the order of its calls."""
    for index, message in enumerate(messages):
        if message.name is not None:
            losses.add(Loss.names)
        if message.role != "tool":
            yield message
        if message.tool_calls:
            losses.add(Loss.call_ids)
            following = messages[index + 1 : index + 1 + len(message.tool_calls)]
            if answers := {answer.tool_call_id: answer.content for answer in following}:
                if list(answers) != [call.id for call in message.tool_calls]:
                    losses.add(Loss.result_order)
                yield [(call, answers[call.id]) for call in message.tool_calls]


def call_object(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "arguments": call.arguments}


def assistant_text(message: Message, calls: str, losses: set[Loss]) -> str:
    """Reasoning, prose, then `calls`."""
    text = message.content
    if message.weight == 0:
        raise UnfitError("a turn of weight 0 would be learned; use prompt-completion or openai")
    if any(tag in text for tag in _MARKUP) or "</think>" in (message.reasoning or ""):
        raise UnfitError("an assistant turn's text holds one of the format's own tags")
    if calls and text != text.strip():
        losses.add(Loss.blank_edges)
    body = "\n".join(filter(None, [text.strip(), calls])) if calls else text
    return with_reasoning(message.reasoning, body)
