"""An argument is renamed, and the agent uses the new name from then on."""

from functools import partial

from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.parameters import is_editable, replace_tool, with_alias
from perturb.transforms.editing.recovering import Arguments, switch_arguments
from perturb.transforms.editing.renaming import unspoken_parameters
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.language.forms import Mend
from perturb.transforms.language.naming import new_parameter_name


class DeprecateParameter(BuiltInTransform, frozen=True):
    """The notice is short at level 1, and long at 3."""

    name = "deprecate_parameter"
    family = "feedback"
    summary = "An argument is renamed; the notice says how."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        renamable = partial(_renamable, trajectory)
        use = pick_use_to_retry(trajectory, situation, renamable, "no argument can be renamed")
        if isinstance(use, Skip):
            return use
        renamed = new_parameter_name(trajectory, renamable(use), situation)
        if renamed is None:
            return Skip("no name is free")
        old, new = renamed

        def rename(arguments: Arguments) -> Arguments:
            return {new if key == old else key: value for key, value in arguments.items()}

        row, claims = switch_arguments(trajectory, use, Mend("", old, new), rename, situation)
        row = replace_tool(row, with_alias(use.tool, old, new, situation))
        return self._label(row, claims)


def _renamable(trajectory: Trajectory, use: ToolUse) -> list[str]:
    if not use.is_first_use or works_locally(use.tool) or not is_editable(use.tool.parameters):
        return []
    unspoken = unspoken_parameters(trajectory, use.tool, use.step.turn + 1)
    return [name for name in unspoken if all(name in step.call.arguments for step in use.steps)]
