"""Conditions in which a tool, a value or a parameter is dead, and another one works."""

import math
from typing import Literal

from msgspec.structs import replace

from perturb.pipeline.live.conditions.listings import Relisted, Twins, with_twins
from perturb.pipeline.live.conditions.setup import Arguments, Faulty, Setup, use_of
from perturb.pipeline.live.environment import Condition, Environment
from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Step, Tool, ToolCall
from perturb.transforms.editing.parameters import (
    is_editable,
    replace_tool,
    replace_value,
    with_alias,
    with_enum_values,
)
from perturb.transforms.editing.toolbox import TwinRole
from perturb.transforms.faults.drawing import draw_failure, draw_notice
from perturb.transforms.feedback.fallback import EMPTY_RESULTS
from perturb.transforms.feedback.format_shift import shift_format
from perturb.transforms.language.codes import Code, codes_in, migration
from perturb.transforms.language.naming import new_parameter_name

Death = Literal["notice", "error", "silence"]


class Redirected(Faulty):
    """Two options do the same. Whichever is tried first is dead, so no luck can avoid the fault."""

    _dead: str | None = None
    _attempts = 0

    def _is_dead(self, tried: str, other: str) -> bool:
        facts = self.task_facts
        if self._dead is None:
            self._dead, facts.exploration = tried, 0.0
            facts.owed["switch"] = "It did not switch to what still works."
        self._attempts += tried == self._dead
        if other == self._dead or facts.exploration:
            facts.owed.pop("switch", None)
            facts.exploration = math.exp(1 - self._attempts)
        return tried == self._dead


class _DeadTool(Redirected):
    def __init__(self, inner: Environment, setup: Setup, twins: Twins, death: Death) -> None:
        super().__init__(inner, setup)
        self._others, self._death = twins, death

    def call(self, name: str, arguments: Arguments) -> str:
        if name not in self._others or not self._is_dead(name, self._others[name]):
            return self.pass_on(name, arguments)
        use, twin = use_of(self, name, arguments), self._others[name]
        if self._death == "notice":
            return self.fail(draw_notice("tool", use, self._situation(), name, twin).result())
        if self._death == "error":
            return self.fail(draw_failure("switch", use, self._situation()).result())
        return self.fail(EMPTY_RESULTS[self._setup.level - 1])


class _DeadValues(Redirected):
    def __init__(
        self, inner: Environment, setup: Setup, tool: str, code: Code, moved: dict[str, str]
    ) -> None:
        super().__init__(inner, setup)
        self._tool, self._keys, self._moved = tool, code.keys, moved
        self._back = {new: old for old, new in moved.items()}

    def call(self, name: str, arguments: Arguments) -> str:
        others = self._moved | self._back
        leaves = jsontext.leaves(arguments) if name == self._tool else ()
        given = [v for path, v in leaves if jsontext.keys_of(path) == self._keys and v in others]
        sets = ("old", "new") if given and given[0] in self._moved else ("new", "old")
        if given and self._is_dead(*sets):
            use, old = use_of(self, name, arguments), given[0]
            notice = draw_notice("value", use, self._situation(), old, others[old], self._keys[-1])
            return self.fail(notice.result())
        return self.pass_on(name, self._respelt(arguments, self._back) if given else arguments)

    def spellings(self, call: ToolCall) -> list[ToolCall]:
        moved = replace(call, arguments=self._respelt(call.arguments, self._moved))
        return [call, moved] if call.name == self._tool else [call]

    def _respelt(self, arguments: Arguments, spellings: dict[str, str]) -> Arguments:
        for old, new in spellings.items():
            arguments = replace_value(arguments, self._keys, old, new)
        return arguments


class _DeadParameter(Redirected):
    def __init__(self, inner: Environment, setup: Setup, tool: str, old: str, new: str) -> None:
        super().__init__(inner, setup)
        self._tool, self._old, self._new = tool, old, new

    def call(self, name: str, arguments: Arguments) -> str:
        old, new = self._old, self._new
        names = (old, new) if old in arguments else (new, old)
        if name != self._tool or names[0] not in arguments:
            return self.pass_on(name, arguments)
        if self._is_dead(*names):
            use = use_of(self, name, arguments)
            return self.fail(draw_notice("parameter", use, self._situation(), *names).result())
        return self.pass_on(name, {old if k == new else k: v for k, v in arguments.items()})

    def spellings(self, call: ToolCall) -> list[ToolCall]:
        moved = {self._new if k == self._old else k: v for k, v in call.arguments.items()}
        return [call, replace(call, arguments=moved)] if call.name == self._tool else [call]


class _Reshaped(Faulty):
    def call(self, name: str, arguments: Arguments) -> str:
        result = self.pass_on(name, arguments)
        if not jsontext.container(result) or is_error(result):
            return result
        self.touched = True
        return shift_format([result], self._situation())[0][0]


def format_shift(setup: Setup) -> Condition:
    return _Reshaped(setup.environment, setup)


def dead_tool(setup: Setup, death: Death, **options: bool) -> Condition | None:
    role: TwinRole = "successor" if death == "notice" else "fallback"
    # After an empty answer to a write, nobody could know that it is safe to make it again.
    found = with_twins(setup, role, lambda t: death != "silence" or _reads(t), **options)
    return _DeadTool(found[0], setup, found[1], death) if found else None


def deprecate_value(setup: Setup) -> Condition | None:
    for tool, step in _calls(setup):
        for code in codes_in(tool, step):
            if moved := migration(code, tool, setup.clean, setup.rng):
                listed = _with_tool(setup, with_enum_values(tool, code.kind, moved.values()))
                return _DeadValues(listed, setup, tool.name, code, moved)
    return None


def deprecate_parameter(setup: Setup) -> Condition | None:
    for tool, step in _calls(setup):
        used = [name for name in step.call.arguments if name in tool.properties]
        if not is_editable(tool.parameters):
            continue
        if pair := new_parameter_name(setup.clean, used, setup.situation):
            listed = _with_tool(setup, with_alias(tool, *pair, setup.situation))
            return _DeadParameter(listed, setup, tool.name, *pair)
    return None


def _reads(tool: Tool) -> bool:
    return is_read_only(tool, ToolCall("", tool.name, {}))


def _calls(setup: Setup) -> list[tuple[Tool, Step]]:
    """The calls still to come at which a fault would be met, in a random order."""
    row, start, names = setup.clean, len(setup.environment.earlier_turns), setup.essential_tools
    steps = [step for step in row.steps if step.turn > start and step.call.name in names]
    return [(row.tools_by_name[s.call.name], s) for s in setup.rng.sample(steps, len(steps))]


def _with_tool(setup: Setup, tool: Tool) -> Relisted:
    return Relisted(setup.environment, replace_tool(setup.clean, tool).tools)
