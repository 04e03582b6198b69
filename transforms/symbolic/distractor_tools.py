"""Unneeded tools join the list, and the agent leaves them alone."""

from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.composites import unwanted_composite
from perturb.transforms.editing.toolbox import draw_distractors, shuffled

_COUNTS = {1: 2, 2: 5, 3: 10}


class DistractorTools(BuiltInTransform, frozen=True):
    """Levels 1 to 3 add up to 2, 5 and 10 tools; at 3 they share verbs with the called ones."""

    name = "distractor_tools"
    family = "symbolic"
    summary = "Unneeded tools, drawn from the corpus, join a shuffled list."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        count = _COUNTS[self.level]
        added = draw_distractors(trajectory, count, situation, alike=self.level == 3)
        # So that a tool that does two things is not always the one to call.
        if situation.rng.random() < 0.5:
            added = [*unwanted_composite(trajectory, situation), *added][:count]
        if not added:
            return Skip("no tool is surely unneeded")
        row = shuffled(trajectory, added, situation.rng)
        return self._label(row, Claims(added=[tool.name for tool in added]))
