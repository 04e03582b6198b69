"""What conditions are built from: one episode's setup, and a fault that stays."""

from collections.abc import Callable, Sequence
from functools import cached_property
from random import Random
from typing import Any

from perturb.pipeline.live.environment import Condition, Environment
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.results import style_of
from perturb.schemas.dialects.base import dig
from perturb.schemas.model import Message, Step, Tool, ToolCall, Trajectory
from perturb.transforms.base import Skip, Transform
from perturb.transforms.context import Context, Level, Situation
from perturb.transforms.editing.tool_uses import ToolUse

Arguments = dict[str, Any]


class Setup:
    """`context` holds the wording and synonyms of one split, and the user's own faults."""

    def __init__(
        self, environment: Environment, level: Level, rng: Random, context: Context
    ) -> None:
        self.environment, self.level, self.rng = environment, level, rng
        log = environment.task_facts.clean_run
        self.situation = Situation(log or Trajectory(()), level, rng, context)
        if not log:
            self.situation.language = language_of(environment.request)
            self.situation.style = style_of([environment.typical_result])

    @cached_property
    def clean(self) -> Trajectory:
        """A run with no trouble. Where none is known, one that calls every tool stands for it."""
        own = self.environment
        calls = tuple(ToolCall(t.name, t.name, _any_arguments(t)) for t in self._working_tools)
        turns = (*own.earlier_turns, Message("user", own.request), Message("assistant", "", calls))
        return own.task_facts.clean_run or Trajectory(turns, own.tools)

    @property
    def essential_tools(self) -> list[str]:
        """The tools that no agent can get round, or all of them where that is not known."""
        known = self.environment.task_facts.essential_tools
        return [tool.name for tool in self._working_tools] if known is None else [*known]

    def targets(self, suits: Callable[[Tool], object] = bool) -> list[Tool]:
        """One tool at which a fault is sure to be met, or else all at which it may be."""
        tools = [self.clean.tools_by_name[name] for name in self.essential_tools]
        tools = [tool for tool in tools if suits(tool)]
        is_known = self.environment.task_facts.essential_tools is not None
        return [self.rng.choice(tools)] if tools and is_known else tools

    def transformed(self, transform: type[Transform], **options: Any) -> Trajectory | None:
        """The clean run as `transform` would put it into a dataset."""
        if not self.clean.has_call:
            return None
        row = transform(level=self.level, **options)(self.clean, self.rng, self.situation.context)
        return None if isinstance(row, Skip) else row

    @property
    def _working_tools(self) -> list[Tool]:
        return [tool for tool in self.environment.tools if purpose(tool).does_task]


class Faulty(Condition):
    """A fault that stays, and reads the same each time that it is met. It may strike `tools`."""

    def __init__(self, inner: Environment, setup: Setup, tools: Sequence[Tool] = ()) -> None:
        super().__init__(inner)
        self._setup, self._seed = setup, setup.rng.getrandbits(64)
        self._names, self.touched = [tool.name for tool in tools], False

    def _situation(self) -> Situation:
        return self._setup.situation.seeded(self._seed)

    def fail(self, result: str) -> str:
        self.touched = True
        return result


def use_of(own: Environment, name: str, arguments: Arguments, result: str | None = None) -> ToolUse:
    tool = next((tool for tool in own.tools if tool.name == name), Tool(name))
    return ToolUse(tool, (Step(ToolCall("", name, arguments), 0, result=result),))


def _any_arguments(tool: Tool) -> Arguments:
    return {name: dig(schema, "enum", 0) or "" for name, schema in tool.properties.items()}
