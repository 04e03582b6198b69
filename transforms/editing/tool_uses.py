"""The calls and user turns on which a perturbation can land."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.purpose import is_read_only, purpose, works_locally
from perturb.schemas.analysis.results import is_error
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Tool, Trajectory
from perturb.transforms.base import Skip
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.messages import end_of_turn
from perturb.transforms.editing.speech import NO_WORDING, can_call_again
from perturb.transforms.faults.model import Wanted
from perturb.transforms.language.documents import LONGEST_TURN

_SEVERAL = re.compile(r"&&|[;|*\n]")
OWN_POLICY = "the system prompt has its own rule for failures"


class ToolUse(NamedTuple):
    """The calls to one tool in one turn. Parallel calls to a tool fail together."""

    tool: Tool
    steps: tuple[Step, ...]
    is_first_use: bool = True
    is_whole_turn: bool = True

    @property
    def step(self) -> Step:
        return self.steps[0]

    @property
    def can_fail(self) -> bool:
        """Whether these are valid calls to a service, so that a fault is not the agent's own."""
        valid = (fits_schema(self.tool, step.call.arguments) for step in self.steps)
        return purpose(self.tool).is_service and all(valid)

    @property
    def reads(self) -> bool:
        return all(is_read_only(self.tool, step.call) for step in self.steps)

    @property
    def is_burst(self) -> bool:
        """Too much to send again as it is: it would load the service, or may have half run."""
        is_local_batch = works_locally(self.tool) is not None and self.writes_several
        return is_local_batch or len(self.steps) > (2 if self.reads else 1)

    @property
    def writes_several(self) -> bool:
        """Whether one call changes several things, and so could fail between two of them."""
        is_shell = works_locally(self.tool) == "shell"
        return not self.reads and any(
            len(value) > 1 if isinstance(value, list) else is_shell and _SEVERAL.search(str(value))
            for value in self.step.call.arguments.values()
        )

    @property
    def is_alone(self) -> bool:
        """Whether it is the one call of its turn, and worked or ends the row."""
        has_worked = self.step.answer is None or self.succeeded
        return self.is_whole_turn and len(self.steps) == 1 and has_worked

    @property
    def succeeded(self) -> bool:
        """Whether these calls got real results."""
        return all(step.result and not is_error(step.result) for step in self.steps)


def open_uses(trajectory: Trajectory, context: Context) -> list[ToolUse]:
    """Calls that were right when made, and that no other fault has touched."""
    uses = _open_uses(trajectory)
    return [use for use in uses if not context.is_protected(use.tool)]


@cached_on_object
def _open_uses(trajectory: Trajectory) -> list[ToolUse]:
    busy = _busy_turns(trajectory)
    used: set[str] = set()
    uses = []
    for turn, group in groupby(trajectory.steps, key=lambda step: step.turn):
        in_turn = list(group)
        answered = {step.answer is not None for step in in_turn}
        for name in dict.fromkeys(step.call.name for step in in_turn):
            tool = trajectory.tools_by_name[name]
            steps = tuple(step for step in in_turn if step.call.name == name)
            use = ToolUse(tool, steps, name not in used, len(steps) == len(in_turn))
            used.add(name)
            if (
                turn not in busy
                and trajectory.messages[turn].weight != 0
                # The results of a trailing turn's other calls would have to be made up.
                and (answered == {True} or (answered == {False} and use.is_whole_turn))
                and use.can_fail
                and all(_sends_only_listed(tool, step) for step in steps)
                and _keeps_order(trajectory, use, in_turn)
            ):
                uses.append(use)
    return uses


def _sends_only_listed(tool: Tool, step: Step) -> bool:
    """A row must not repeat a call with a made-up argument, although a server may allow one."""
    is_open = not tool.properties or tool.parameters.get("additionalProperties")
    return bool(is_open) or step.call.arguments.keys() <= tool.properties.keys()


def uses_for(wanted: Wanted | None, row: Trajectory, context: Context) -> list[ToolUse] | Skip:
    """The open uses. Under the prompt's own rule for failures, only the user's faults are safe."""
    uses = open_uses(row, context)
    if habits(row).has_failure_policy:
        return [use for use in uses if context.own_faults(wanted, use.tool)] or Skip(OWN_POLICY)
    return uses or Skip("no call is open to a fault")


def pick_use_to_retry(
    trajectory: Trajectory,
    situation: Situation,
    suits: Callable[[ToolUse], object] = lambda _: True,
    otherwise: str = "no call suits it",
    wanted: Wanted | None = None,
) -> ToolUse | Skip:
    """A use of a tool that `suits`, at which the agent can call again in the row's own manner."""
    uses = uses_for(wanted, trajectory, situation.context)
    if isinstance(uses, Skip):
        return uses
    situation.rng.shuffle(uses)
    # A hand-off, or a call that fails anyway, is the least telling place for a fault.
    uses.sort(key=lambda s: not purpose(s.tool).does_task or is_error(s.step.result or ""))
    uses.sort(key=lambda use: not situation.context.own_faults(wanted, use.tool))
    for use in filter(suits, uses):
        if can_call_again(trajectory, use.step.turn):
            return use
        otherwise = NO_WORDING
    return Skip(otherwise)


def request_turns(trajectory: Trajectory) -> list[int]:
    """The user's turns before the last call that are prose, and not markup or a pasted document."""
    return [
        index
        for index, message in enumerate(trajectory.messages[: trajectory.steps[-1].turn])
        if message.role == "user"
        and message.content[:1].isalpha()
        and len(message.content) <= LONGEST_TURN
    ]


def _keeps_order(trajectory: Trajectory, use: ToolUse, in_turn: list[Step]) -> bool:
    """Whether `use` can fail without a write passing, or being passed by, a later call."""
    if use.is_whole_turn:
        return True
    later = [step for step in in_turn[in_turn.index(use.step) :] if step not in use.steps]
    reads = (is_read_only(trajectory.tools_by_name[step.call.name], step.call) for step in later)
    return not later or (use.reads and all(reads))


def _busy_turns(trajectory: Trajectory) -> set[int]:
    failed = trajectory.failed_results
    struck = {step.turn for step in trajectory.steps if step.answer in failed}
    labelled = {label.position for label in trajectory.perturbations}
    # Moving a result that another label points at would leave that label behind.
    pinned = {s.turn for s in trajectory.steps if s.answer is not None and s.answer in labelled}
    for claims in (label.claims for label in trajectory.perturbations):
        pinned.update(claims.failed[0] + 3 + 2 * n for n in range(claims.checks))
    return struck | pinned | {end_of_turn(trajectory, turn) for turn in struck}


def results_of_one_tool(
    trajectory: Trajectory, suits: Callable[[str], object], situation: Situation
) -> list[Step]:
    """The answered calls of a tool whose real results all suit, as a tool has one format."""
    injected = trajectory.failed_results
    reshaped = {name for p in trajectory.perturbations for name in p.claims.reshaped}
    by_tool: dict[str, list[Step]] = {}
    for step in trajectory.steps:
        tool = trajectory.tools_by_name[step.call.name]
        is_open = purpose(tool).is_service and tool.name not in reshaped and not works_locally(tool)
        is_open &= "{" not in tool.description  # it may declare the shape of its results
        is_real = step.result and step.answer not in injected and not is_error(step.result)
        if is_real and is_open and not situation.context.is_protected(tool):
            by_tool.setdefault(tool.name, []).append(step)
    options = [steps for steps in by_tool.values() if all(suits(s.result or "") for s in steps)]
    return situation.rng.choice(options) if options else []
