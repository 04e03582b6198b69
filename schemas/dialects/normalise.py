"""Makes a reader's draft well formed: calls paired with results, ids unique, tools declared."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from random import Random

from msgspec.structs import replace

from perturb.schemas.call_ids import counter_ids, lookalike_id
from perturb.schemas.dialects.base import Draft, unsupported
from perturb.schemas.dialects.credentials import without_credential_fields
from perturb.schemas.dialects.tools.definitions import infer_tool
from perturb.schemas.errors import RecordError
from perturb.schemas.identity import source_id
from perturb.schemas.model import Message, Source, Tool, ToolCall, Trajectory

_MOST_LOOKALIKES = 200  # each costs a pass over all ids
# What a result must share with its call, from the firmest evidence to none.
_KEYS: tuple[Callable[[str | None, str | None], Hashable], ...] = (
    lambda call_id, name: call_id and name and (call_id, name),
    lambda call_id, _: call_id,
    lambda _, name: name,
    lambda *_: True,
)


def normalise(draft: Draft, dialect: str, supplied: Sequence[Tool]) -> Source:
    turns = [message.tool_calls for message in draft.messages if message.tool_calls]
    calls = [call for turn in turns for call in turn]
    if len(calls) > len(turns):
        draft.messages = in_call_order(draft.messages, draft.repairs)
    try:
        identity = source_id(draft.messages)
    except TypeError:
        raise unsupported("an argument that is not JSON, such as bytes") from None
    ids = _unique_ids([call.id for call in calls], identity)
    repairs = sorted(draft.repairs)
    if any(call.id != new for call, new in zip(calls, ids, strict=True)):
        repairs.append("call_ids_repaired" if all(call.id for call in calls) else "call_ids_added")
    messages = _link(draft.messages, ids)
    tools = _declare(draft.tools, supplied, calls, repairs)
    return Source(
        trajectory=Trajectory(messages, tools),
        source_id=identity,
        metadata=without_credential_fields(draft.metadata),
        repairs=tuple(repairs),
        dialect=dialect,
    )


def _unique_ids(ids: list[str], identity: str) -> list[str]:
    if all(ids) and len(set(ids)) == len(ids):
        return ids
    if all(ids) and (counted := counter_ids(ids, len(ids))):
        return counted
    if not all(ids) or len(ids) - len(set(ids)) > _MOST_LOOKALIKES:
        return [f"call_{number}" for number in range(1, len(ids) + 1)]
    rng, taken, unique = Random(identity), list(ids), dict[str, None]()
    for call_id in ids:
        if call_id in unique:
            call_id = lookalike_id(taken, rng)
            taken.append(call_id)
        unique[call_id] = None
    return list(unique)


def _link(messages: Sequence[Message], ids: list[str]) -> tuple[Message, ...]:
    """Give calls their final ids, and point the results after a turn at its calls, in order."""
    fresh = iter(ids)
    linked: list[Message] = []
    waiting: list[tuple[ToolCall, str]] = []  # the next to be answered is last
    for index, message in enumerate(messages):
        if message.role == "tool":
            if not waiting:
                reason = f"message {index} is a result with no call before it"
                raise RecordError("orphan_result", reason)
            call, call_id = waiting.pop()
            name = message.name and call.name
            if (message.tool_call_id, message.name) != (call_id, name):
                message = replace(message, tool_call_id=call_id, name=name)
        elif waiting:
            name = waiting[-1][0].name
            raise RecordError("unanswered_call", f"{name!r} has no result before message {index}")
        elif message.tool_calls:
            waiting = [(call, next(fresh)) for call in message.tool_calls]
            if any(call.id != call_id for call, call_id in waiting):
                calls = tuple(replace(call, id=call_id) for call, call_id in waiting)
                message = replace(message, tool_calls=calls)
            waiting.reverse()
        linked.append(message)
    if waiting and linked[-1].role == "tool":
        name = waiting[-1][0].name
        raise RecordError("unanswered_call", f"{name!r} has no result, unlike the calls beside it")
    return tuple(linked)


def check_linked(trajectory: Trajectory) -> None:
    """Raise unless the trajectory is well formed as it stands. Mending would move its labels."""
    calls = [call for message in trajectory.messages for call in message.tool_calls]
    ids = [call.id for call in calls]
    if not any(message.role == "assistant" for message in trajectory.messages):
        raise RecordError("no_assistant_turn", "the dialogue has nothing to learn from")
    ordered = in_call_order(trajectory.messages, set())
    answered = [[m.tool_call_id for m in messages] for messages in (_link(ordered, ids), ordered)]
    if not all(ids) or len(set(ids)) < len(ids) or answered[0] != answered[1]:
        raise RecordError("bad_row", "call ids are missing, repeated or unpaired")
    if any(call.name not in trajectory.tools_by_name for call in calls):
        raise RecordError("bad_row", "a tool is called that the row does not declare")


def _declare(
    own: tuple[Tool, ...] | None,
    supplied: Sequence[Tool],
    calls: list[ToolCall],
    repairs: list[str],
) -> tuple[Tool, ...]:
    called: dict[str, list[ToolCall]] = {}
    for call in calls:
        called.setdefault(call.name, []).append(call)
    # A record that calls only other tools belongs to another corpus than the supplied list.
    if own is None and supplied and (not called or any(t.name in called for t in supplied)):
        own = tuple(supplied)
        repairs.append("tools_supplied")
    tools: dict[str, Tool] = {}
    for tool in own or ():
        tools.setdefault(tool.name, tool)
    if len(tools) < len(own or ()):
        repairs.append("duplicate_tools_dropped")
    missing = [name for name in called if name not in tools]
    known = {tool.name: tool for tool in supplied} if missing else {}
    for name in missing:
        tools[name] = known.get(name) or infer_tool(name, called[name])
    if any(name not in known for name in missing):
        repairs.append("tools_inferred")
    return tuple(tools.values())


def in_call_order(messages: Sequence[Message], repairs: set[str]) -> list[Message]:
    """Parallel results in the order of their calls, which is all that most templates show."""
    ordered = list(messages)
    for index, message in enumerate(messages):
        if len(calls := message.tool_calls) < 2:
            continue
        place = slice(index + 1, index + 1 + len(calls))
        results = ordered[place]
        if len(results) < len(calls) or any(result.role != "tool" for result in results):
            continue  # the turn is unanswered, or the record will be rejected
        if all(map(_fits, calls, results)):
            continue
        ordered[place] = paired = _paired(calls, results)
        if paired != results:
            repairs.add("results_reordered")
        if not all(map(_fits, calls, paired)):
            repairs.add("results_paired_by_order")
    return ordered


def _fits(call: ToolCall, result: Message) -> bool:
    return (not call.id or result.tool_call_id in (None, call.id)) and (
        result.name in (None, call.name)
    )


def _paired(calls: Sequence[ToolCall], results: Sequence[Message]) -> list[Message]:
    answers: dict[int, Message] = {}
    for key_of in _KEYS:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for position, call in enumerate(calls):
            if position not in answers and (key := key_of(call.id, call.name)):
                waiting[key].append(position)
        left = []
        for result in results:
            if positions := waiting.get(key_of(result.tool_call_id, result.name)):
                answers[positions.popleft()] = result
            else:
                left.append(result)
        results = left
    return [answers[position] for position in range(len(calls))]
