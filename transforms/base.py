"""What a transform is."""

from random import Random
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from perturb.schemas.claims import REFUSING_FAULTS, Claims
from perturb.schemas.model import Outcome, Perturbation, Trajectory
from perturb.transforms.context import Context, Level, Situation, default_context

Share = Annotated[float, Meta(ge=0, le=1)]
# A row with several perturbations takes the weightiest of their outcomes.
_OUTCOMES: tuple[Outcome, ...] = ("unchanged", "clarified", "recovered", "refused")


class Skip(Struct, frozen=True):
    """Why a transform does not apply. Reasons are counted, so they hold nothing from the row."""

    reason: str


class Transform(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An immutable, configured perturbation. Its fields are its options in a recipe."""

    name: ClassVar[str]
    family: ClassVar[str] = "custom"
    summary: ClassVar[str] = ""
    # Only a change that adds no turn and no tool can follow a refusal and leave it honest.
    may_follow_refusal: ClassVar[bool] = False

    level: Level = 1

    def __call__(
        self, trajectory: Trajectory, rng: Random, context: Context | None = None
    ) -> Trajectory | Skip:
        if not trajectory.has_call:
            return Skip("the row has no call")
        if trajectory.outcome == "refused" and not self.may_follow_refusal:
            return Skip("the row already ends in a refusal")
        try:
            return self.apply(trajectory, rng, context or default_context())
        except RecursionError:
            return Skip("the row is nested too deeply")

    def apply(self, trajectory: Trajectory, rng: Random, context: Context) -> Trajectory | Skip:
        """Return the changed trajectory through `record`. All chance must come from `rng`."""
        raise NotImplementedError

    def record(
        self,
        trajectory: Trajectory,
        position: int | None = None,
        outcome: Outcome = "unchanged",
        **detail: Any,
    ) -> Trajectory:
        """Label `trajectory` with what this transform did to it."""
        label = Perturbation(self.name, self.family, self.level, position, detail)
        return replace(
            trajectory,
            perturbations=(*trajectory.perturbations, label),
            outcome=max(trajectory.outcome, outcome, key=_OUTCOMES.index),
        )


class BuiltInTransform(Transform, frozen=True):
    """One that is handed a `Situation`, which is what the shared edits take."""

    def apply(self, trajectory: Trajectory, rng: Random, context: Context) -> Trajectory | Skip:
        return self.perturb(trajectory, Situation(trajectory, self.level, rng, context))

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        raise NotImplementedError

    def _label(
        self, trajectory: Trajectory, claims: Claims, position: int | None = None
    ) -> Trajectory:
        """`record` for typed claims. A fault stands at its first failing result."""
        outcome: Outcome = "recovered" if claims.failed else "unchanged"
        if claims.fault in ("vague", *REFUSING_FAULTS):
            outcome = "clarified" if claims.fault == "vague" else "refused"
        position = claims.failed[0] if claims.failed else position
        return self.record(trajectory, position, outcome, **claims.to_detail())
