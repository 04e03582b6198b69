"""Inserts, replaces and cuts messages, keeping labels and call ids right."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from perturb.schemas.call_ids import counter_ids, lookalike_id
from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Perturbation, Step, ToolCall, Trajectory
from perturb.transforms.context import Situation


def splice(trajectory: Trajectory, start: int, stop: int, new: Sequence[Message]) -> Trajectory:
    """Put `new` in place of `messages[start:stop]`. Labels move with the messages after it."""
    shift = len(new) - (stop - start)

    def moved(label: Perturbation) -> Perturbation:
        def index(at: int) -> int:
            return at + shift if at >= stop else at

        position = None if label.position is None else index(label.position)
        failed = [index(at) for at in label.claims.failed]
        return replace(label.amended(Claims(failed=failed)), position=position)

    return replace(
        trajectory,
        messages=(*trajectory.messages[:start], *new, *trajectory.messages[stop:]),
        perturbations=tuple(map(moved, trajectory.perturbations)),
    )


def edit_message(trajectory: Trajectory, index: int, **changes: Any) -> Trajectory:
    """Change fields of one message, such as `content`."""
    return splice(trajectory, index, index + 1, [replace(trajectory.messages[index], **changes)])


def cut_tail(trajectory: Trajectory, start: int, ending: Sequence[Message]) -> Trajectory:
    """End the dialogue with `ending` in place of everything from `start` on."""
    return splice(trajectory, start, len(trajectory.messages), ending)


def last_labelled(trajectory: Trajectory) -> int:
    """The last message that an earlier perturbation needs, with the agent's reaction to it."""
    last = -1
    for label in trajectory.perturbations:
        if failed := label.claims.failed:
            reaction = end_of_turn(trajectory, failed[-1])
            last = max(last, reaction + 2 * label.claims.checks)  # what follows a check reacts too
        elif label.position is not None:
            last = max(last, label.position + (2 if label.claims.fault == "vague" else 0))
    return last


def end_of_turn(trajectory: Trajectory, index: int) -> int:
    """The index just past the results that follow message `index`."""
    end = index + 1
    while end < len(trajectory.messages) and trajectory.messages[end].role == "tool":
        end += 1
    return end


def edit_calls(
    trajectory: Trajectory, start: int, edit: Callable[[ToolCall], ToolCall]
) -> Trajectory:
    """Edit every call from message `start` on. Results follow a changed id or name."""
    messages = list(trajectory.messages)
    changed: dict[str | None, ToolCall] = {}
    for index in range(start, len(messages)):
        message = messages[index]
        if message.tool_calls:
            calls = tuple(map(edit, message.tool_calls))
            pairs = zip(message.tool_calls, calls, strict=True)
            changed = {old.id: new for old, new in pairs if new is not old}
            if changed:
                messages[index] = replace(message, tool_calls=calls)
        elif call := changed.get(message.tool_call_id):
            messages[index] = replace(
                message, tool_call_id=call.id, name=message.name and call.name
            )
    return replace(trajectory, messages=tuple(messages))


def set_results(trajectory: Trajectory, steps: Sequence[Step], texts: Sequence[str]) -> Trajectory:
    """Replace the results of `steps`, or answer them if they end the row."""
    messages = list(trajectory.messages)
    for step, text in zip(steps, texts, strict=True):
        if step.answer is None:
            messages.append(_result_of(step.call, text, trajectory))
        else:
            messages[step.answer] = replace(messages[step.answer], content=text)
    return replace(trajectory, messages=tuple(messages))


def result_indexes(trajectory: Trajectory, steps: Sequence[Step]) -> list[int]:
    """Where the results of `steps` stand, once `set_results` has answered them."""
    end = len(trajectory.messages)
    return sorted(end + n if step.answer is None else step.answer for n, step in enumerate(steps))


class Retry(NamedTuple):
    trajectory: Trajectory
    failed: list[int]  # the indexes of the failing results
    turn: int  # the index of the turn that calls again


def fail_and_call_again(
    trajectory: Trajectory,
    steps: Sequence[Step],
    errors: Sequence[str],
    speech: Message,
    situation: Situation,
) -> Retry:
    """Answer `steps`, all of one turn, with `errors`; then call again and get the real results."""
    ids = [step.call.id for step in trajectory.steps]
    counted = counter_ids(ids, len(ids) + len(steps))
    calls, results = [], []
    for number, step in enumerate(steps):
        ids.append(f"new {number}" if counted else _id_like(ids, situation))
        calls.append(replace(step.call, id=ids[-1]))
        if step.answer is not None:
            results.append(replace(trajectory.messages[step.answer], tool_call_id=ids[-1]))
    failed = result_indexes(trajectory, steps)
    trajectory = set_results(trajectory, steps, errors)
    turn = end_of_turn(trajectory, steps[0].turn)
    trajectory = splice(trajectory, turn, turn, [replace(speech, tool_calls=(*calls,)), *results])
    return Retry(renumber(trajectory, counted), failed, turn)


def insert_call(
    row: Trajectory, at: int, turn: Message, result: str | None, situation: Situation
) -> Trajectory:
    """Put a turn of one call before message `at`, with an id like the row's own, and its result."""
    ids = [step.call.id for step in row.steps]
    counted = counter_ids(ids, len(ids) + 1)
    new_id = "new" if counted else _id_like(ids, situation)
    call = replace(turn.tool_calls[0], id=new_id)
    new = [replace(turn, tool_calls=(call,))]
    if result is not None:
        new.append(_result_of(call, result, row))
    return renumber(splice(row, at, at, new), counted)


def renumber(trajectory: Trajectory, ids: Sequence[str] | None) -> Trajectory:
    """Give the calls `ids` in order, if any: a counter out of step would give an edit away."""
    if ids is None:
        return trajectory
    fresh = iter(ids)
    return edit_calls(trajectory, 0, lambda call: replace(call, id=next(fresh)))


def _id_like(ids: list[str], situation: Situation) -> str:
    return lookalike_id(ids, situation.rng, situation.context.recycled_ids)


def _result_of(call: ToolCall, text: str, row: Trajectory) -> Message:
    is_named = any(message.role == "tool" and message.name for message in row.messages)
    return Message("tool", text, tool_call_id=call.id, name=call.name if is_named else None)
