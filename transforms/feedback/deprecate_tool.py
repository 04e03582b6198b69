"""A tool is retired, and the agent moves to the successor that the notice names."""

from perturb.schemas.model import Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.recovering import SwitchToTwin, Trouble
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import draw_notice


class DeprecateTool(SwitchToTwin, frozen=True):
    """The notice is short at level 1, and long at 3."""

    name = "deprecate_tool"
    family = "feedback"
    summary = "A notice names the tool's successor, and the agent calls that from then on."
    _role = "successor"
    _move = "switch_tool"

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        notice = draw_notice("tool", use, situation, use.tool.name, twin)
        return Trouble(row, use, notice.results(use), notice.claims(fault="retired"))
