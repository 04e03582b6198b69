"""A tool fails with no hint, and the agent finds its equivalent in the list."""

from random import Random
from typing import Annotated

from msgspec import Meta

from perturb.schemas import jsontext
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import Skip
from perturb.transforms.context import Context
from perturb.transforms.editing.recovering import SwitchToTwin, Trouble
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import draw_failure, draw_failure_from
from perturb.transforms.scene import Scene, scene_of
from perturb.transforms.tool_noise.transient_failure import TransientFailure

# Never `[]`: an empty list is a search's honest answer, and no reason to doubt the tool.
EMPTY_RESULTS = ("null", "{}", "")
# A rate limit or a lock is no reason to drop a tool, and an agent should not go round one.
_OUTAGES = ("overloaded", "unavailable", "connection", "timeout", "server_error")


class ErrorFallback(SwitchToTwin, frozen=True):
    """The error is one that `fatal_error` also uses: only the tool list makes the difference.

    With probability `after_retries`, the error reads as a passing outage, but outlasts a retry.
    Without such rows, a model that has retried in vain gives up beside a tool that works.
    """

    name = "error_fallback"
    family = "feedback"
    summary = "A tool is gone for good; the agent finds the equivalent in its list."
    _wanted = "switch"

    after_retries: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def _switch(
        self, trajectory: Trajectory, use: ToolUse, rng: Random, context: Context, trouble: Trouble
    ) -> Trajectory | Skip:
        is_late = self.after_retries and rng.random() < self.after_retries
        passing = None
        if is_late and not context.own_faults("switch", use.tool):
            scene = scene_of(trajectory, self.level, rng, context)
            passing = draw_failure_from(_OUTAGES, "retry", use, scene)
        if passing is None:
            return super()._switch(trajectory, use, rng, context, trouble)
        row, use = TransientFailure(level=self.level).outlast(trajectory, use, context, passing, 1)
        again = passing.results(use), passing.claims(fault="broken")
        return super()._switch(row, use, rng, context, lambda *_: again)

    def _trouble(self, use: ToolUse, twin: str, scene: Scene) -> tuple[list[str], Claims]:
        failure = draw_failure("switch", use, scene)
        return failure.results(use), failure.claims(fault="broken")


class NullFallback(SwitchToTwin, frozen=True):
    """The result is `null` at level 1, an empty container at 2, and blank at 3."""

    name = "null_fallback"
    family = "feedback"
    summary = "A lookup returns nothing at all; the agent tries the equivalent in its list."
    _move = "fallback_empty"
    _unsuited = "no lookup has a result to lose"

    def _suits(self, use: ToolUse) -> bool:
        is_real = all(jsontext.container(step.result or "") not in ([], {}) for step in use.steps)
        return use.reads and use.succeeded and is_real

    def _trouble(self, use: ToolUse, twin: str, scene: Scene) -> tuple[list[str], Claims]:
        return [EMPTY_RESULTS[self.level - 1]] * len(use.steps), Claims(fault="broken")
