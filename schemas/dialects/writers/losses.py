"""What a format cannot hold. A value is the sentence that a report shows."""

from collections.abc import Sequence
from enum import Enum

from perturb.schemas.model import Message


class Loss(Enum):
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
