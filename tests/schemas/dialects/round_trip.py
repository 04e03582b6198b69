"""Compares a trajectory with what its export reads back as, allowing only reported losses."""

import re
from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from perturb.schemas import Trajectory
from perturb.schemas.dialects.normalise import in_call_order
from perturb.schemas.dialects.writers.base import Loss


def assert_same(written: Trajectory, read: Trajectory, losses: Collection[Loss]) -> None:
    assert _comparable(read, losses) == _comparable(written, losses)


def _comparable(trajectory: Trajectory, losses: Collection[Loss]) -> tuple[Any, Any]:
    def named(name: str | None) -> str | None:
        return re.sub(r"[^\w-]+", "_", name)[:64] if name and Loss.tool_names in losses else name

    has_ids = {Loss.call_ids, Loss.call_ids_rewritten, Loss.long_call_ids}.isdisjoint(losses)
    results = {step.call.id: step.result for step in trajectory.steps}
    messages = in_call_order(trajectory.messages, set())
    if Loss.closing_turns in losses:
        while messages[-1].role != "assistant":
            results.pop(messages.pop().tool_call_id or "", None)
    if Loss.opening_turns in losses:
        start = [message.role for message in messages].index("user")
        messages = [m for i, m in enumerate(messages) if i >= start or m.role == "system"]
    if Loss.joined_turns in losses:
        messages.sort(key=lambda message: message.role != "system")
    if Loss.beside_calls in losses:
        messages = [replace(m, content="", reasoning=None) if m.tool_calls else m for m in messages]
    if Loss.unanswered_calls in losses:
        messages[-1] = replace(messages[-1], tool_calls=messages[-1].tool_calls[:1])
    if Loss.parallel_calls in losses:  # each call's result is compared with it below
        messages = [
            replace(message, tool_calls=calls)
            for message in messages
            for calls in [(call,) for call in message.tool_calls] or [()]
            if message.role != "tool"
        ]
    turns: list[dict[str, Any]] = []
    for message in messages:
        if (
            Loss.joined_turns in losses
            and turns
            and turns[-1]["role"] == message.role in ("system", "user")
        ):
            turns[-1]["content"] += f"\n\n{message.content}"
            continue
        is_trimmed = message.tool_calls and Loss.blank_edges in losses
        text = message.content.strip() if is_trimmed else message.content
        is_implied = message.role == "tool" and not has_ids  # its place says which tool answered
        turns.append(
            {
                "role": message.role,
                "content": None if message.role == "tool" else text,
                "calls": [
                    (has_ids and c.id, named(c.name), repr(c.arguments), results.get(c.id))
                    for c in message.tool_calls
                ],
                "name": Loss.names in losses or is_implied or named(message.name),
                "reasoning": Loss.reasoning in losses or message.reasoning,
                "learned": message.weight != 0,
                "weight": Loss.weights in losses or message.weight in (None, 1) or message.weight,
            }
        )
    if Loss.schema_parts in losses:
        return turns, [(t.name, t.description, list(t.properties)) for t in trajectory.tools]
    # OpenAI wants `items` in every array, and an empty one means the same as none.
    return turns, [
        (named(t.name), t.description, repr(t.parameters).replace(", 'items': {}", ""))
        for t in trajectory.tools
    ]
