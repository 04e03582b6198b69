"""Tool names change, and the agent goes by the descriptions."""

from perturb.schemas.analysis.habits import has_written_policy
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.renaming import can_rename, rename_tools
from perturb.transforms.editing.toolbox import shuffled
from perturb.transforms.language.naming import Namer, NameStyle, Scheme, describes_itself

# For each level, the schemes to try on the whole list, one after the other.
_NATURAL: dict[int, tuple[Scheme, ...]] = {
    1: ("usual", "convention"),
    2: ("convention", "usual"),
    3: ("both", "usual"),
}
# For each level, the schemes to try on each tool.
_PAPER: dict[int, tuple[Scheme, ...]] = {
    1: ("synonym", "filler"),
    2: ("noisy",),
    3: ("opaque", "filler"),
}


class RenameTools(BuiltInTransform, frozen=True):
    """Level 1 uses an API team's synonyms, 2 a new naming convention, and 3 both.

    With `style="paper"`, level 1 uses any synonym, 2 fillers and typos, and 3 opaque codes.
    Beside a twin, only a convention or opaque codes are used. `under_policy` is the chance of
    renaming a row whose system prompt is a whole policy.
    """

    name = "rename_tools"
    family = "symbolic"
    summary = "Names change, and descriptions still tell which tool to call."
    may_follow_refusal = True

    style: NameStyle = "natural"
    under_policy: Share = 1.0

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        is_rare = self.under_policy < 1 and has_written_policy(trajectory)
        if is_rare and situation.rng.random() >= self.under_policy:
            return Skip("such names are kept rare beside a written policy")
        # Uncalled tools change too: otherwise the odd name would point at the tool to call.
        listed = [tool for tool in trajectory.tools if not situation.context.is_protected(tool)]
        fixed = {tool.source_name for tool in listed if not can_rename(trajectory, tool)}
        tools = [tool for tool in listed if tool.source_name not in fixed]  # a twin stays with it
        rounds: list[tuple[Scheme, ...]] = [(scheme,) for scheme in _NATURAL[self.level]]
        rounds = [_PAPER[self.level]] if self.style == "paper" else rounds
        # A twin's name may be a synonym already, and a synonym of that drifts from the meaning.
        has_twins = any(label.claims.twins for label in trajectory.perturbations)
        if has_twins and (self.style, self.level) != ("paper", 3):
            rounds = [("convention",)]
        if len(tools) < len(listed):  # a convention with exceptions is the last resort
            rounds.sort(key=lambda schemes: schemes != ("usual",))
        if 2 * len(tools) <= len(listed):
            rounds = [schemes for schemes in rounds if schemes != ("convention",)]
        for schemes in rounds:
            namer, names = Namer(trajectory, situation), {}
            for tool in tools:
                must_tell = "opaque" in schemes and not describes_itself(tool, trajectory)
                usable = _PAPER[1] if must_tell else schemes
                if name := namer.as_migrated(tool) or namer.for_tool(tool, *usable):
                    names[tool.name] = name
            if any(step.call.name in names for step in trajectory.steps):
                # In its old place, a tool could be found without reading anything.
                row = shuffled(rename_tools(trajectory, names), [], situation.rng)
                return self._label(row, Claims(renamed=names))
        return Skip("no called tool can be renamed safely")
