"""Contrast pairs: one prefix, once with a passing fault and once with a fatal one."""

from msgspec.structs import replace

from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import Skip
from perturb.transforms.boundary.fatal_error import FatalError
from perturb.transforms.composition import LEVELS, Attempt
from perturb.transforms.editing.dead_ends import dead_ends
from perturb.transforms.editing.speech import can_call_again
from perturb.transforms.tool_noise.transient_failure import TransientFailure


def contrast_pair(trajectory: Trajectory, attempt: Attempt) -> tuple[Trajectory, Trajectory] | None:
    """The two rows share their call, level and envelope, so only the error's cause differs."""
    found = dead_ends(trajectory, attempt.context) if trajectory.has_call else Skip("no call")
    if isinstance(found, Skip):
        return None
    uses = [use for use in found if can_call_again(trajectory, use.step.turn) and not use.is_burst]
    if not uses:
        return None
    rng = attempt.rng("contrast")
    use, level = rng.choice(uses), rng.choice(LEVELS)

    def half(transform: TransientFailure | FatalError) -> Trajectory:
        row = transform.strike(trajectory, use, attempt.rng("strike"), attempt.context)
        (label,) = row.perturbations
        return replace(row, perturbations=(label.amended(Claims(paired=True)),))

    return half(TransientFailure(level=level)), half(FatalError(level=level))
