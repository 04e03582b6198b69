"""Joins the model calls of one trace into one dialogue for each agent.

Each call repeats its agent's history, though perhaps trimmed, reworded or only in part. So a
dialogue only grows: by what a prompt holds after the agent's last reply, and by the new reply.
"""

import json
import re
from collections.abc import Hashable, Iterator
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.cut_replies import BROKEN_REPLY, CUT
from perturb.schemas.dialects.gaps import gap
from perturb.schemas.dialects.layouts.chat import unlearned
from perturb.schemas.dialects.traces.base import Operation
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, Tool

_OBSERVATION = re.compile(r"\A(?:Call id: \S++\s++)?Observation:\s*+")


class ModelCall(Struct):
    """`system` and `prompt` are the request's leading system messages, and the rest of it."""

    operation: Operation
    system: list[Message]
    prompt: list[Message]
    reply: list[Message]
    tools: tuple[Tool, ...] | None
    repairs: set[str]


class _Agent(Struct, eq=False):
    """`messages` has no system prompt, and ends with the reply of the `last` call."""

    last: ModelCall
    draft: Draft
    calls: int = 0


def join_calls(calls: list[ModelCall]) -> list[tuple[Draft, Operation]]:
    """Each agent's dialogue, and its last call. `calls` are in the order of their start."""
    agents = _Agents()
    for call in _distinct(calls):
        agents.add(call)
    # A lone prompt with no role and no tools writes a title or a plan. The last one may answer.
    others = [agent for agent in agents.all if not _is_side_call(agent)]
    is_answered = any(a.last.reply and not a.last.reply[-1].tool_calls for a in others)
    kept = [a for a in agents.all if a in others or (a.last is calls[-1] and not is_answered)]
    if len(kept) < len(agents.all) and any(a.draft.tools or a.calls > 1 for a in kept):
        kept[0].draft.repairs.add("side_calls_dropped")
    else:
        kept = agents.all
    return [(_finished(agent), agent.last.operation) for agent in kept]


def _finished(agent: _Agent) -> Draft:
    last, messages = agent.last, agent.draft.messages
    if CUT in last.repairs:
        messages.append(BROKEN_REPLY)
    elif not last.reply and last.operation.kind == "model":
        messages.append(Message("assistant", gap("missing_history", "the reply is not logged")))
    return replace(agent.draft, messages=last.system + messages)


def _is_side_call(agent: _Agent) -> bool:
    return len(agent.draft.messages) <= 2 and not (
        agent.last.system or agent.draft.tools or any(m.tool_calls for m in agent.draft.messages)
    )


def _gist(message: Message) -> Hashable:
    """What stays the same when a message is repeated. Ids and reasoning may not."""
    calls = [(call.name, call.arguments) for call in message.tool_calls]
    return message.role, json.dumps(calls, sort_keys=True) if calls else message.content.strip()


def _ids(messages: list[Message]) -> list[str]:
    return [call.id for message in messages for call in message.tool_calls if call.id]


def _distinct(calls: list[ModelCall]) -> list[ModelCall]:
    """A framework and its client may both log a call. The inner one is closer to the model."""
    distinct: list[ModelCall] = []
    places: dict[Hashable, int] = {}
    for call in calls:
        asked = [_gist(message) for message in call.prompt if message.role != "tool"]
        key = hash((*asked, *map(_gist, call.reply)))
        twin = distinct[places[key]] if key in places else None
        if twin and all(_agree(twin, call)):
            call.tools, call.system = call.tools or twin.tools, call.system or twin.system
            distinct[places[key]] = call
        else:
            places[key] = len(distinct)
            distinct.append(call)
    return distinct


def _agree(one: ModelCall, other: ModelCall) -> Iterator[bool]:
    yield not (one.system and other.system) or _is_same_agent(one, other)
    ids = _ids(one.reply), _ids(other.reply)
    yield not all(ids) or ids[0] == ids[1]


def _is_same_agent(one: ModelCall, other: ModelCall) -> bool:
    """After a hand-off, the history goes on under another prompt with other tools."""
    prompts = [" ".join(m.content for m in call.system).split() for call in (one, other)]
    names = [{tool.name for tool in call.tools or ()} for call in (one, other)]
    if prompts[0] == prompts[1] or not prompts[1]:
        return bool(prompts[0] and prompts[1]) or not all(names) or bool(names[0] & names[1])
    is_alike = len(set(prompts[0]) ^ set(prompts[1])) <= len(set(prompts[0])) // 4  # a clock ticked
    return names[0] == names[1] and (bool(names[0]) or is_alike)


class _Agents:
    def __init__(self) -> None:
        self.all: list[_Agent] = []
        # Who may go on after a prompt with this hash, or after a call with this id.
        self._waiting: dict[Hashable, list[tuple[_Agent, ModelCall]]] = {}
        self._written: set[Hashable] = set()

    def add(self, call: ModelCall) -> None:
        hashes = list(accumulate(map(_gist, call.prompt), lambda a, b: hash((a, b)), initial=0))
        agent, news = (
            self._by_history(call, hashes) or self._by_call_id(call) or (None, call.prompt)
        )
        if agent is None:
            self.all.append(agent := _Agent(call, Draft(itemised=True)))
        elif call.system and call.system != agent.last.system:
            call.repairs.add("system_prompt_changed")
        draft = agent.draft
        if agent.calls and CUT in agent.last.repairs and news and news[0].role == "assistant":
            draft.messages.append(BROKEN_REPLY)  # it stayed in the history
        # What another agent wrote is learned in that agent's row.
        draft.messages += [unlearned(m) if self._was_written(m) else m for m in news]
        draft.messages += call.reply
        if call.tools is not None:
            tools = {tool.name: tool for tool in (*(draft.tools or ()), *call.tools)}
            draft.tools = tuple(tools.values())
        draft.repairs |= call.repairs
        draft.metadata |= call.operation.metadata
        call.system = call.system or agent.last.system
        agent.last, agent.calls = call, agent.calls + 1
        self._written.update(map(_gist, call.reply))
        for key in (hashes[-1], *_ids(call.reply)):
            self._waiting.setdefault(key, []).append((agent, call))

    def _was_written(self, message: Message) -> bool:
        return message.role == "assistant" and _gist(message) in self._written

    def _candidates(self, key: Hashable, call: ModelCall) -> Iterator[_Agent]:
        for agent, last in reversed(self._waiting.get(key, ())):
            if agent.last is last and _is_same_agent(last, call):
                yield agent

    def _by_history(
        self, call: ModelCall, hashes: list[int]
    ) -> tuple[_Agent, list[Message]] | None:
        """The agent whose last prompt this one begins with, and what is new."""
        for length in range(len(call.prompt), 0, -1):
            rest = call.prompt[length:]
            for agent in self._candidates(hashes[length], call):
                reply = agent.last.reply
                is_repeated = list(map(_gist, rest[: len(reply)])) == list(map(_gist, reply))
                if is_repeated or (
                    rest and rest[0].role == "assistant" and not self._was_written(rest[0])
                ):
                    return agent, _after_reply(agent, rest, len(reply) if is_repeated else 1)
                if rest and rest[0].role == "tool" and reply[-1].tool_calls:
                    return agent, rest  # the log repeats the results but not their calls
        return None

    def _by_call_id(self, call: ModelCall) -> tuple[_Agent, list[Message]] | None:
        """For a history that was trimmed, or that stays on the provider's server."""
        for index, message in reversed(list(enumerate(call.prompt))):
            key = message.tool_call_id if not index else None
            for agent in self._candidates(key or next(iter(_ids([message])), None), call):
                if key:
                    return agent, call.prompt
                if _gist(message) == _gist(agent.last.reply[-1]):
                    return agent, _after_reply(agent, call.prompt[index:], 1)
        return None


def _after_reply(agent: _Agent, rest: list[Message], length: int) -> list[Message]:
    """`rest` begins with `length` messages that restate the agent's last reply."""
    if not length:
        return rest
    messages, restated, news = agent.draft.messages, rest[length - 1], rest[length:]
    if restated.tool_calls:  # with the ids that the results use
        if not messages[-1].tool_calls:
            messages[-1] = replace(restated, reasoning=restated.reasoning or messages[-1].reasoning)
        messages[-1] = replace(messages[-1], tool_calls=restated.tool_calls)
    elif not messages[-1].tool_calls:
        if "\nObservation:" in restated.content:  # CrewAI adds the result to the reply's own text
            messages[-1] = replace(messages[-1], content=restated.content)
    elif (calls := messages[-1].tool_calls) and news and news[0].role == "user":
        # smolagents restates calls as text, and all their results as one user turn.
        if not all(call.name in restated.content for call in calls):
            raise RecordError("unanswered_call", f"no later prompt answers {calls[0].name!r}")
        if len(calls) > 1:
            agent.draft.repairs.add("shared_result_on_last_call")
        result = Message("tool", _OBSERVATION.sub("", news[0].content))
        return [*[Message("tool")] * (len(calls) - 1), result, *news[1:]]
    return news
