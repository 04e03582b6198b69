"""Conditions in which the tools do what they did, under other names or among others."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from perturb.pipeline.live.conditions.setup import Arguments, Setup
from perturb.pipeline.live.environment import Condition, Environment, InvalidCall
from perturb.schemas.analysis.alternatives import DECOY
from perturb.schemas.model import Tool, ToolCall, Trajectory
from perturb.transforms.base import Transform
from perturb.transforms.editing.parameters import rename_in_arguments
from perturb.transforms.editing.toolbox import TwinRole, add_twins, call_of_twin
from perturb.transforms.symbolic.nest_parameters import NestParameters, nested
from perturb.transforms.user_noise.typos import Typos

Twins = dict[str, str]  # from each of two equivalent tools to the other


class Relisted(Condition):
    """Each of `tools` runs its origin. `renamed` maps the old names of parameters to the new."""

    def __init__(
        self, inner: Environment, tools: Sequence[Tool], renamed: dict[str, str] | None = None
    ) -> None:
        super().__init__(inner)
        self.tools, self._renamed, self.touched = tuple(tools), renamed or {}, True
        self._own = {tool.name: tool for tool in inner.tools}

    def call(self, name: str, arguments: Arguments) -> str:
        tool = next(tool for tool in self.tools if tool.name == name)
        if tool.origin == DECOY:
            return "{}"
        if (origin := self._own.get(tool.source_name)) is None:
            raise InvalidCall(f"{name} has nothing for this request.")
        if not self._renamed:
            call = call_of_twin(ToolCall("", name, arguments), tool, origin)
            return self.pass_on(origin.name, call.arguments)
        # The schema requires the new name, so an old one beside it is only an extra.
        kept = {key: value for key, value in arguments.items() if key not in self._renamed}
        old = {new: key for key, new in self._renamed.items()}
        return self.pass_on(origin.name, rename_in_arguments(kept, tool.parameters, old))

    def spellings(self, call: ToolCall) -> list[ToolCall]:
        own = self._own[call.name]
        if self._renamed:
            arguments = rename_in_arguments(call.arguments, own.parameters, self._renamed)
            return [replace(call, arguments=arguments)]
        same = (tool for tool in self.tools if tool.source_name == call.name)
        return [replace(call_of_twin(call, own, tool), name=tool.name) for tool in same]


class _Nested(Condition):
    """`inner` with the tools of `row`, some of which take their arguments inside one object."""

    def __init__(self, inner: Environment, row: Trajectory) -> None:
        super().__init__(inner)
        moved = row.perturbations[-1].claims.tools
        self._keys = {name: row.tools_by_name[name].required[0] for name in moved}
        self.tools, self.touched = row.tools, True
        self.earlier_turns = row.messages[: len(inner.earlier_turns)]

    def call(self, name: str, arguments: Arguments) -> str:
        key = self._keys.get(name)
        return self.pass_on(name, arguments[key] if key else arguments)

    def spellings(self, call: ToolCall) -> list[ToolCall]:
        return [nested(call, self._keys.get(call.name))]


def nest_parameters(setup: Setup) -> Condition | None:
    row = setup.transformed(NestParameters)
    return _Nested(setup.environment, row) if row else None


def as_in(row: Trajectory, inner: Environment) -> Relisted:
    """`inner` with the tools of `row`, and with its dialogue so far, which goes by their names."""
    listed = Relisted(inner, row.tools, row.perturbations[-1].claims.renamed_parameters)
    turn = len(inner.earlier_turns)
    listed.earlier_turns, listed.request = row.messages[:turn], row.messages[turn].content
    return listed


def listing(transform: type[Transform], **options: Any) -> Callable[[Setup], Condition | None]:
    """The condition for a transform that changes only names, documentation or the list."""

    def set_up(setup: Setup) -> Condition | None:
        row = setup.transformed(transform, **options)
        return as_in(row, setup.environment) if row else None

    return set_up


def with_twins(
    setup: Setup, role: TwinRole, suits: Callable[[Tool], object] = bool, **options: bool
) -> tuple[Relisted, Twins] | None:
    """The environment with an equivalent of each target."""
    row, targets = setup.clean, setup.targets(suits)
    pairs: Twins = {}
    for tool in targets:
        count = setup.level if len(targets) == 1 else 1
        row, twins = add_twins(row, tool, role, count, setup.situation, **options)
        pairs |= {tool.name: next(iter(twins))} if twins else {}
    pairs |= {twin: own for own, twin in pairs.items()}
    return (Relisted(setup.environment, row.tools), pairs) if pairs else None


def spare_tools(setup: Setup) -> Condition | None:
    found = with_twins(setup, setup.rng.choice(("successor", "fallback")))
    return found[0] if found else None


def typos(setup: Setup) -> Condition | None:
    row = setup.transformed(Typos)
    noisy = as_in(row, setup.environment) if row else None
    return noisy if noisy and noisy.request != setup.environment.request else None
