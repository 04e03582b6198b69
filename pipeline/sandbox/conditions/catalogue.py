"""The conditions by name, and the tasks that each one scores."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from random import Random
from typing import NamedTuple

from perturb.pipeline.live.conditions.catalogue import LIVE_CONDITIONS, as_level
from perturb.pipeline.live.conditions.listings import listing, nest_parameters
from perturb.pipeline.live.conditions.objections import denied_call
from perturb.pipeline.live.conditions.redirects import Death, dead_tool
from perturb.pipeline.live.conditions.setup import Setup
from perturb.pipeline.live.environment import Condition
from perturb.pipeline.sandbox.bookings import Bookings
from perturb.pipeline.sandbox.conditions import perception, reasoning
from perturb.pipeline.sandbox.conditions.setup import SandboxSetup
from perturb.pipeline.sandbox.tasks import Task, draw_tasks
from perturb.pipeline.sandbox.world import Sandbox
from perturb.transforms.context import Level
from perturb.transforms.symbolic.rename_parameters import RenameParameters

SetUp = Callable[[SandboxSetup], Condition | None]
_MOST_MISFITS = 500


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
    "clean_write": Entry(0, lambda setup: reasoning.as_condition(Bookings(setup.sandbox.task))),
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
    "rename_tools": Entry(1, perception.renamed_tools, "rename_tools", (1,)),
    "noisy_names": Entry(1, perception.renamed_tools, "rename_tools", (2,)),
    "erased_names": Entry(1, perception.renamed_tools, "rename_tools", (3,)),
    **_taught(1, "semantic_trap", perception.semantic_trap),
    **_taught(1, "rename_parameters", listing(RenameParameters, style="paper")),
    **_shared(2, "format_shift"),
    **_dead_tool("error_fallback", "error"),
    **_dead_tool("null_fallback", "silence"),
    **_shared(2, "deprecate_value"),
    **_dead_tool("deprecate_tool", "notice"),
    "rule_shift": Entry(3, reasoning.rule_shift),
    **_taught(3, "shortcut_tool", reasoning.shortcut_tool),
    "logic_inversion": Entry(3, reasoning.logic_inversion),
    **_shared(4, "missing_condition"),
    **_shared(4, "fatal_error"),
    "domain_transfer": Entry(
        4, lambda setup: reasoning.as_condition(Sandbox(setup.sandbox.task, "clinic"))
    ),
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
