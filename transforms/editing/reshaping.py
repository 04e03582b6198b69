"""Gives all of one tool's results another shape, with every fact kept."""

from collections.abc import Callable
from random import Random

from perturb.schemas.analysis.purpose import purpose, works_locally
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Step, Trajectory
from perturb.transforms.context import Context


def results_of_one_tool(
    trajectory: Trajectory, suits: Callable[[str], object], rng: Random, context: Context
) -> list[Step]:
    """The answered calls of a tool whose real results all suit, as a tool has one format."""
    injected = trajectory.failed_results
    reshaped = {name for p in trajectory.perturbations for name in p.claims.reshaped}
    by_tool: dict[str, list[Step]] = {}
    for step in trajectory.steps:
        tool = trajectory.tools_by_name[step.call.name]
        is_open = purpose(tool).is_service and tool.name not in reshaped and not works_locally(tool)
        is_real = step.result and step.answer not in injected and not is_error(step.result)
        if is_real and is_open and not context.is_protected(tool):
            by_tool.setdefault(tool.name, []).append(step)
    options = [steps for steps in by_tool.values() if all(suits(s.result or "") for s in steps)]
    return rng.choice(options) if options else []
