"""The test conditions, each a live change to one sandbox task."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count
from random import Random
from typing import Any, NamedTuple

from msgspec.structs import replace

from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS, as_level
from perturb.pipeline.live.conditions.listings import Relisted, listing, nest_parameters
from perturb.pipeline.live.conditions.objections import denied_call
from perturb.pipeline.live.conditions.redirects import Death, dead_tool
from perturb.pipeline.live.conditions.setup import Setup
from perturb.pipeline.live.environment import Condition, Environment
from perturb.pipeline.sandbox.bookings import Bookings
from perturb.pipeline.sandbox.corpus import clean_run
from perturb.pipeline.sandbox.domain import KEYS, inverted
from perturb.pipeline.sandbox.tasks import Task, draw_tasks
from perturb.pipeline.sandbox.world import Sandbox
from perturb.schemas import jsontext
from perturb.schemas.model import Trajectory
from perturb.transforms.context import Level, default_context
from perturb.transforms.reasoning.shortcut_tool import ShortcutTool
from perturb.transforms.symbolic.rename_parameters import RenameParameters
from perturb.transforms.symbolic.rename_tools import RenameTools
from perturb.transforms.symbolic.semantic_trap import SemanticTrap

SetUp = Callable[["SandboxSetup"], Condition | None]
_MOST_MISFITS = 500
_FACTORS = (0.1, 0.25, 0.4)


class SandboxSetup(Setup):
    """It has the held-out wording and synonyms, and no others."""

    def __init__(self, sandbox: Sandbox, level: Level, rng: Random, wording: str = "") -> None:
        context = replace(default_context("test"), test_wording=wording)
        super().__init__(sandbox, level, rng, context)
        self.sandbox = sandbox

    @cached_property
    def clean(self) -> Trajectory:
        return clean_run(self.sandbox.task)


# Tier 1: the tools do what they did, under other names.


def renamed_tools(setup: SandboxSetup) -> Condition | None:
    row = setup.transformed(RenameTools, style="paper")
    is_whole = row and all(tool.origin for tool in row.tools)
    return Relisted(setup.sandbox, row.tools) if row and is_whole else None


def semantic_trap(setup: SandboxSetup) -> Condition | None:
    row = setup.transformed(SemanticTrap, style="paper")
    is_met = row and row.perturbations[0].claims.added[0] in setup.sandbox.essential_tools
    return Relisted(setup.sandbox, row.tools) if row and is_met else None


# Tier 3: the rules change, and only the documentation says so.


class _Composite(Relisted):
    def __init__(self, sandbox: Sandbox, row: Trajectory) -> None:
        super().__init__(sandbox, row.tools)
        claims = row.perturbations[0].claims
        self._name = claims.tool
        self._parts = [row.tools_by_name[name] for name in claims.merged]

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name != self._name:
            return super().call(name, arguments)
        both = {}
        for tool in self._parts:
            taken = {key: arguments[key] for key in tool.properties}
            result = jsontext.loads(self.pass_on(tool.name, taken))
            both[[*result][-1]] = result
            arguments = arguments | result
        return jsontext.dumps(both)


def rule_shift(setup: SandboxSetup) -> Condition | None:
    """The documented share of the full price changes, and the prices with it."""
    usual = setup.sandbox
    if usual.task.target != "full":
        return None
    factors = iter(setup.rng.sample(_FACTORS, 2))
    links = [replace(link, factor=next(factors)) if link.factor else link for link in usual.links]
    return _as_condition(Sandbox(usual.task, links=links))


def shortcut_tool(setup: SandboxSetup) -> Condition | None:
    row = setup.transformed(ShortcutTool) if len(setup.sandbox.task.known) == 1 else None
    return _Composite(setup.sandbox, row) if row else None


def logic_inversion(setup: SandboxSetup) -> Condition | None:
    usual = setup.sandbox
    if not any(link.target in KEYS for link in usual.plan):
        return None
    return _as_condition(Sandbox(usual.task, links=inverted(usual.links)))


def _as_condition(sandbox: Environment) -> Condition:
    """A changed world touches its task from the first token on."""
    return Relisted(sandbox, sandbox.tools)


# The conditions by name, and the tasks that each one scores.


class Entry(NamedTuple):
    """`set_up` gives None for a task that it cannot touch. `levels` is empty if it has none."""

    tier: int
    set_up: SetUp
    transform: str | None = None
    levels: tuple[Level, ...] = ()


class Case(NamedTuple):
    """One task under one condition. `draw` sets it up afresh, and `sandbox` is the world inside."""

    draw: Callable[[int], Condition | None]
    sandbox: Sandbox | Bookings
    level: int | None

    @property
    def id(self) -> str:
        return "booking-" * isinstance(self.sandbox, Bookings) + self.sandbox.task.id

    def clean(self) -> Sandbox | Bookings:
        return type(self.sandbox)(self.sandbox.task)


def _taught(tier: int, name: str, set_up: SetUp) -> dict[str, Entry]:
    return {name: Entry(tier, set_up, name, (1, 2, 3))}


def _shared(tier: int, name: str) -> dict[str, Entry]:
    return _taught(tier, name, LIVE_CONDITIONS[name])


def _dead_tool(name: str, death: Death) -> dict[str, Entry]:
    return _taught(2, name, partial(dead_tool, death=death, same_parameters=True))


def _on_a_booking(name: str, setup: SandboxSetup) -> Condition | None:
    bookings = Setup(Bookings(setup.sandbox.task), setup.level, setup.rng, setup.situation.context)
    return LIVE_CONDITIONS[name](bookings)


CONDITIONS: dict[str, Entry] = {
    "clean": Entry(0, lambda setup: Condition(setup.sandbox)),
    "clean_write": Entry(0, lambda setup: _as_condition(Bookings(setup.sandbox.task))),
    **_taught(0, "uncertain_write", partial(_on_a_booking, "uncertain_write")),
    **_taught(0, "stale_write", partial(_on_a_booking, "stale_write")),
    **_shared(0, "rejected_argument"),
    **_taught(0, "denied_call", partial(denied_call, same_parameters=True)),
    **_shared(0, "transient_failure"),
    **_shared(0, "truncated_output"),
    **_shared(0, "misleading_output"),
    **_shared(0, "redundant_output"),
    **_shared(0, "inconsistent_request"),
    **_shared(1, "ambiguous_request"),
    **_shared(1, "redundant_request"),
    "changed_schema": Entry(1, nest_parameters, "nest_parameters", (1,)),
    "rename_tools": Entry(1, renamed_tools, "rename_tools", (1,)),
    "noisy_names": Entry(1, renamed_tools, "rename_tools", (2,)),
    "erased_names": Entry(1, renamed_tools, "rename_tools", (3,)),
    **_taught(1, "semantic_trap", semantic_trap),
    **_taught(1, "rename_parameters", listing(RenameParameters, style="paper")),
    **_shared(2, "format_shift"),
    **_dead_tool("error_fallback", "error"),
    **_dead_tool("null_fallback", "silence"),
    **_shared(2, "deprecate_value"),
    **_dead_tool("deprecate_tool", "notice"),
    "rule_shift": Entry(3, rule_shift),
    **_taught(3, "shortcut_tool", shortcut_tool),
    "logic_inversion": Entry(3, logic_inversion),
    **_shared(4, "missing_condition"),
    **_shared(4, "fatal_error"),
    "domain_transfer": Entry(4, lambda setup: _as_condition(Sandbox(setup.sandbox.task, "clinic"))),
}


def cases(
    name: str, size: str, seed: int, level: int | None = None, wording: str = ""
) -> Iterator[Case]:
    """The test tasks that the condition touches, without end. Levels take turns unless fixed."""
    condition, tasks = CONDITIONS[name], draw_tasks("test", seed, size)
    levels = (as_level(level),) if level and len(condition.levels) > 1 else condition.levels
    for number in count():
        own = levels[number % len(levels)] if levels else None
        for _ in range(_MOST_MISFITS):
            draw = partial(_draw, name, next(tasks), own or 1, wording)
            if environment := draw(0):
                break
        else:
            raise RuntimeError(f"{name} touches no task at level {own}")
        assert isinstance(environment.task, Sandbox | Bookings)
        yield Case(draw, environment.task, own)


def _draw(name: str, task: Task, level: Level, wording: str, trial: int) -> Condition | None:
    rng = Random(f"{name} {task.id}{'+' * trial}")
    return CONDITIONS[name].set_up(SandboxSetup(Sandbox(task), level, rng, wording))
