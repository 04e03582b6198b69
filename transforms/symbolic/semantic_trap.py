"""A familiar name now does something else, and the agent reads the descriptions."""

from msgspec.structs import replace

from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.lookalikes import near_miss
from perturb.transforms.editing.renaming import can_rename, rename_tools
from perturb.transforms.editing.toolbox import insert_tools
from perturb.transforms.language.naming import Namer, NameStyle, Scheme, describes_itself
from perturb.transforms.language.phrases import action_phrase, spoken
from perturb.transforms.language.wording import join_sentences

_SCHEMES: dict[NameStyle, dict[int, tuple[Scheme, ...]]] = {
    "natural": {1: ("successor",), 2: ("usual", "successor"), 3: ("usual", "convention")},
    "paper": {1: ("synonym", "opaque"), 2: ("synonym", "opaque"), 3: ("opaque",)},
}


class SemanticTrap(BuiltInTransform, frozen=True):
    """The decoy is a retired stub at level 1, and a dry run or a test double at 2 and 3.

    At 3 the real tool has no version suffix to point at it; with `style="paper"` it is opaque.
    """

    name = "semantic_trap"
    family = "symbolic"
    summary = "The familiar name now does something else; another tool does the job."

    style: NameStyle = "natural"

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        called = list(dict.fromkeys(step.call.name for step in trajectory.steps))
        for name in situation.rng.sample(called, len(called)):
            tool = trajectory.tools_by_name[name]
            if (
                tool.origin is not None  # its name is no longer the familiar one
                or situation.context.is_protected(tool)
                or not purpose(tool).object
                or not describes_itself(tool, trajectory)
                or not can_rename(trajectory, tool)
            ):
                continue
            schemes = _SCHEMES[self.style][self.level]
            if new_name := Namer(trajectory, situation).for_tool(tool, *schemes):
                renamed = rename_tools(trajectory, {name: new_name})
                if decoy := self._decoy(renamed, renamed.tools_by_name[new_name], situation):
                    trapped = insert_tools(renamed, [replace(decoy, name=name)], situation.rng)
                    return self._label(trapped, Claims(renamed={name: new_name}, added=[name]))
        return Skip("no called tool is told apart by its description")

    def _decoy(self, row: Trajectory, tool: Tool, situation: Situation) -> Tool | None:
        decoy = near_miss(row, tool, situation)
        if decoy is None or self.level > 1:
            return decoy
        language = language_of(tool.description)
        action = action_phrase(tool, language)
        topic = action if language == "zh" else spoken(purpose(tool).object)
        lines = [
            situation.line("doc.trap", language, topic=topic),
            situation.line("doc.trap_explicit", language, action=action),
        ]
        return replace(decoy, description=join_sentences(lines, language))
