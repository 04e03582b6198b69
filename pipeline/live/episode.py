"""Plays episodes: the agent acts, and the environment answers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec.structs import replace

from perturb.pipeline.live.environment import Condition, Environment, InvalidCall, OffLog
from perturb.pipeline.models.turns import MALFORMED, NoReply, is_cut
from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.results import spacing_of
from perturb.schemas.model import Message, Step, Tool, ToolCall, Trajectory
from perturb.schemas.rows import tool_dict

_MOST_CALLS_A_TURN = 16


@runtime_checkable
class Agent(Protocol):
    def act(self, dialogues: Sequence[Trajectory]) -> Sequence[Message | NoReply]:
        """The next assistant turn of each dialogue. A call's id may be left empty."""


class Breakdown(NamedTuple):
    """The agent's own program hung, crashed or ran wild, which fails its episode."""

    reason: str


@runtime_checkable
class OwnLoop(Protocol):
    def turns(
        self, running: Sequence["Episode"]
    ) -> Iterator[tuple["Episode", Message | Breakdown]]:
        """Only those that are ready. Each is taken before the next is asked for."""


def check_call(call: ToolCall, tools: Sequence[Tool]) -> None:
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        is_unread = call.name == MALFORMED
        raise InvalidCall("The call is malformed." if is_unread else f"No tool {call.name}.")
    if not fits_schema(tool, call.arguments):
        raise InvalidCall(f"The arguments do not fit the schema of {call.name}.")


def step_limit(environment: Environment) -> int:
    """Room for each call to be made twice, and for a question, one more retry and the answer."""
    return 2 * max(environment.expected_calls, 1) + 3


def final_words(call: ToolCall, tools: Sequence[Tool]) -> str:
    """Some agents answer through a tool, such as `final_answer`. Any other call gives no words."""
    if not any(tool.name == call.name and purpose(tool).kind == "finish" for tool in tools):
        return ""
    return max(map(jsontext.scalar_text, jsontext.scalars(call.arguments)), key=len, default="")


class Episode:
    """`answer` is the agent's last words, or None if it ran out of steps or was `set_aside`."""

    def __init__(self, environment: Environment, max_steps: int) -> None:
        if not isinstance(environment, Condition):
            environment = Condition(environment)
        self.environment, self.facts = environment, environment.task_facts
        self.answer: str | None = None
        self.calls = 0
        self.invalid_calls = self.off_log_calls = 0
        self.withheld: set[str] = set()  # the ids of calls whose result was not the task's
        self.set_aside: str | None = None
        self.why_unanswered = "It ran out of steps."
        self.messages = [*environment.earlier_turns, Message("user", environment.request)]
        self._start = len(self.messages)
        self.facts.shown += [jsontext.dumps([*map(tool_dict, environment.tools)])]
        self.facts.shown += [message.content for message in self.messages]
        self._steps_left = max_steps

    @property
    def trajectory(self) -> Trajectory:
        return Trajectory(tuple(self.messages), self.environment.tools)

    @property
    def own_messages(self) -> list[Message]:
        return self.messages[self._start :]

    @property
    def own_steps(self) -> tuple[Step, ...]:
        return Trajectory(tuple(self.own_messages)).steps

    @property
    def is_over(self) -> bool:
        return self.answer is not None or self._steps_left <= 0 or bool(self.set_aside)

    def advance(self, turn: Message | NoReply | Breakdown) -> None:
        """Take the agent's turn, and add the results or the user's reply."""
        self._steps_left -= 1
        if isinstance(turn, NoReply):
            self.set_aside, self.why_unanswered = turn.cause, f"Its endpoint {turn.said}"
            return
        if isinstance(turn, Breakdown):
            self._steps_left, self.why_unanswered = 0, "It gave no reply."
            self.facts.wrongs.append(turn.reason)
            return
        if is_cut(turn):
            self.set_aside, self.why_unanswered = "cut_off", "Its turn met the token limit."
            self.messages.append(replace(turn, tool_calls=()))
            return
        calls = tuple(
            replace(call, id=call.id or f"call{self.calls + number:05}")
            for number, call in enumerate(turn.tool_calls, 1)
        )
        self.messages.append(replace(turn, tool_calls=calls))
        for number, call in enumerate(calls):
            self.calls += 1
            ran = len(self.facts.ran)
            result = self._result(call, may_run=number < _MOST_CALLS_A_TURN)
            if len(self.facts.ran) == ran:
                self.withheld.add(call.id)
            self.messages.append(Message("tool", result, tool_call_id=call.id))
        words = turn.content
        if calls:
            is_replay = self.facts.clean_run is not None
            if not (is_replay and (words := final_words(calls[-1], self.environment.tools))):
                return
        if (reply := self.environment.reply(words)) is None:
            self.answer = words
        else:
            self.facts.shown.append(reply)
            self.messages.append(Message("user", reply))

    def _result(self, call: ToolCall, may_run: bool) -> str:
        try:
            if not may_run:
                raise InvalidCall("Too many calls in one turn.")
            check_call(call, self.environment.tools)
            self.facts.shown.append(self.environment.call(call.name, dict(call.arguments)))
            return self.facts.shown[-1]
        except (InvalidCall, OffLog) as mistake:  # its echo of a guess shows the agent nothing
            self.invalid_calls += isinstance(mistake, InvalidCall)
            self.off_log_calls += isinstance(mistake, OffLog)
            spacing = spacing_of(self.environment.typical_result)
            return spacing.dumps({"error": str(mistake)}) if spacing else f"Error: {mistake}"


Script = Callable[[Episode], Message]  # an agent that may look behind the scenes


def play(
    agent: Agent | OwnLoop | Script, episodes: Iterable[Episode], batch_size: int
) -> Iterator[Episode]:
    """Each episode as it ends. A new one takes its place in the batch."""
    waiting = iter(episodes)
    running: list[Episode] = []
    while running := [*running, *islice(waiting, batch_size - len(running))]:
        turns: Iterable[tuple[Episode, Message | NoReply | Breakdown]]
        if isinstance(agent, Agent):
            dialogues = [episode.trajectory for episode in running]
            turns = zip(running, agent.act(dialogues), strict=True)
        elif isinstance(agent, OwnLoop):
            turns = agent.turns(running)
        else:
            turns = [(episode, agent(episode)) for episode in running]
        for episode, turn in turns:
            episode.advance(turn)
        yield from [episode for episode in running if episode.is_over]
        running = [episode for episode in running if not episode.is_over]
