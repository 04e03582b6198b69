"""A successor or an equivalent is listed, yet the first call works."""

from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.lookalikes import with_near_miss, with_twin
from perturb.transforms.editing.parameters import (
    is_editable,
    replace_tool,
    with_alias,
    with_enum_values,
)
from perturb.transforms.editing.tool_uses import ToolUse, open_uses
from perturb.transforms.editing.toolbox import TwinRole, can_have_spare
from perturb.transforms.language.codes import codes_in, migration
from perturb.transforms.language.naming import new_parameter_name

_ROLES: tuple[TwinRole, ...] = ("successor", "fallback")


class SpareTools(BuiltInTransform, frozen=True):
    """Levels 1 to 3 list that many spares, as the transforms that need one do.

    With probability `aliases`, the schema also gains spare enum values or a spare parameter, as
    it does under `deprecate_value` and `deprecate_parameter`.
    """

    name = "spare_tools"
    family = "symbolic"
    summary = "A successor or equivalent tool is listed, yet the first call works."

    aliases: float = 0.3  # no `Share`, as a stored recipe may hold more than 1

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        uses = [use for use in open_uses(trajectory, situation.context) if use.is_first_use]
        uses = [use for use in uses if can_have_spare(use.tool, trajectory, situation.context)]
        if not uses:
            return Skip("no called tool can have a spare")
        use = situation.rng.choice(uses)
        if situation.rng.random() < self.aliases:
            trajectory = _with_spare_spelling(trajectory, use, situation)
        tool = trajectory.tools_by_name[use.tool.name]
        role = situation.rng.choice(_ROLES)
        trajectory, _, twins = with_twin(trajectory, use._replace(tool=tool), role, situation)
        if not twins:
            return Skip("no name is free")
        row = self._label(trajectory, Claims(twins=twins))
        return with_near_miss(row, tool, situation)


def _with_spare_spelling(trajectory: Trajectory, use: ToolUse, situation: Situation) -> Trajectory:
    tool = use.tool
    for code in codes_in(tool, use.step):
        if code.is_enum and (moved := migration(code, tool, trajectory, situation.rng)):
            return replace_tool(trajectory, with_enum_values(tool, code.kind, moved.values()))
    used = [name for name in use.step.call.arguments if name in tool.properties]
    if is_editable(tool.parameters) and (pair := new_parameter_name(trajectory, used, situation)):
        return replace_tool(trajectory, with_alias(tool, *pair, situation))
    return trajectory
