"""What an agent acts in: a request, tools that really run, and a user."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from msgspec import Struct, field

from perturb.schemas.model import Message, Step, Tool, ToolCall, Trajectory
from perturb.transforms.context import Context


class InvalidCall(Exception):
    """The agent's mistake, such as a key that names nothing. The agent sees the message."""


class OffLog(Exception):
    """A valid call that a log cannot answer, which is no mistake. The agent sees the message."""


class TaskFacts(Struct, kw_only=True):
    """A task states the first group. It, its conditions and the episode fill in the rest.

    The verdict rests on this value and on the task's own `succeeded`, and on nothing else.
    """

    essential_tools: Sequence[str] | None = None  # those that no agent can get round
    writes: Sequence[ToolCall] = ()  # those that must be made
    clean_run: Trajectory | None = None  # a logged run with no trouble
    right_reply: str = ""  # what that run said in the end
    key_values: Sequence[str] = ()  # what that reply took from the results
    value_shape: str = ""  # a pattern for the task's own values, if they look like plain words
    wording: Context | None = None  # the errors and synonyms that suit it

    shown: list[str] = field(default_factory=list)  # every text that the agent has seen
    ran: list[Step] = field(default_factory=list)  # calls that reached the task, in its own names
    owed: dict[object, str] = field(default_factory=dict)  # what is still to do, as a reproach
    wrongs: list[str] = field(default_factory=list)  # what nothing can make good

    is_dead_end: bool = False  # the task cannot be done
    has_met_it: bool = False  # and the agent has been shown that
    handed_off: bool = False  # at a dead end
    is_misled: bool = False  # it went on from something that the condition had spoilt
    exploration: float | None = None  # the paper's measure of how soon it left a dead call

    @property
    def must_stop(self) -> bool:
        return self.is_dead_end and self.has_met_it


class Environment:
    """One task, for one episode. A subclass sets `request` and `tools`.

    `needed` maps a parameter to the value that only the request gives, for user noise to blur or
    get wrong. Injected errors take their style, JSON or text, from `typical_result`. Tool noise
    strikes one of the first `expected_calls` calls. `earlier_turns` come before the request,
    and may begin with a system prompt.
    """

    request: str
    tools: tuple[Tool, ...]
    needed: Mapping[str, Any] = MappingProxyType({})
    typical_result: str = '{"value": 1}'
    expected_calls: int = 1
    earlier_turns: tuple[Message, ...] = ()

    @cached_property
    def task_facts(self) -> TaskFacts:
        """A task that knows more of itself sets this."""
        return TaskFacts()

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        """Run a listed tool, with arguments that fit its schema."""
        raise NotImplementedError

    def reply(self, text: str) -> str | None:
        """The user's answer to the agent's `text`, or None to end the episode."""
        return None

    def succeeded(self, answer: str) -> bool:
        """Whether the task is done, given the agent's last words."""
        raise NotImplementedError


class Condition(Environment):
    """Wraps a task and shares its facts. As it stands it changes nothing, which is `clean`.

    A subclass changes what the agent sees, and notes in the facts what that asks of the agent.
    """

    _touched: bool | None = None  # a wrapper that changes nothing leaves it to the one inside

    def __init__(self, inner: Environment) -> None:
        self.inner, self.task_facts = inner, inner.task_facts
        self.request, self.tools = inner.request, inner.tools
        self.needed, self.typical_result = inner.needed, inner.typical_result
        self.expected_calls, self.earlier_turns = inner.expected_calls, inner.earlier_turns

    @property
    def touched(self) -> bool:
        """Whether the agent has met the change."""
        if self._touched is None:
            return isinstance(self.inner, Condition) and self.inner.touched
        return self._touched

    @touched.setter
    def touched(self, has_met: bool) -> None:
        self._touched = has_met

    @property
    def task(self) -> Environment:
        return self.inner.task if isinstance(self.inner, Condition) else self.inner

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        return self.pass_on(name, arguments)

    def pass_on(self, name: str, arguments: dict[str, Any]) -> str:
        result = self.inner.call(name, arguments)
        if self.inner is self.task:
            self.task_facts.ran.append(Step(ToolCall("", name, arguments), 0, result=result))
        return result

    def reply(self, text: str) -> str | None:
        return self.inner.reply(text)

    def spellings(self, call: ToolCall) -> list[ToolCall]:
        """The calls that do now what `call` does with no condition."""
        return self.inner.spellings(call) if isinstance(self.inner, Condition) else [call]


def layers(environment: Environment) -> Iterator[Environment]:
    """From the outermost condition to the task itself."""
    yield environment
    if isinstance(environment, Condition):
        yield from layers(environment.inner)
