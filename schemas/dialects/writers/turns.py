"""What the text formats share: they have no ids, and spell reasoning and calls inside the turn."""

from collections.abc import Iterator, Sequence
from typing import Any

from perturb.schemas.dialects.markups.reasoning import with_reasoning
from perturb.schemas.dialects.writers.losses import Loss, UnfitError
from perturb.schemas.model import Message, ToolCall

_MARKUP = ("<tool_call>", "<tool_response>")
Results = list[tuple[ToolCall, str]]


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
