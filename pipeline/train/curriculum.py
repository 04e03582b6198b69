"""The next round's recipe for supervised training, from the gaps that an evaluation found."""

import math
import textwrap
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from perturb.pipeline.live.evaluation import Evaluation, read_evaluation
from perturb.pipeline.storage import Location
from perturb.pipeline.text import plural, printable
from perturb.pipeline.train.gaps import CLEAN, SuccessGap, worst_false_refusals, worst_gaps
from perturb.pipeline.train.recipe_editor import RecipeEditor
from perturb.pipeline.train.scheduler import (
    CAP,
    FLOOR,
    THRESHOLD,
    TOP_LEVEL,
    Readiness,
    RiseRule,
    check_share,
)
from perturb.transforms import Recipe, catalogue, load_recipe
from perturb.transforms.recipe_files import recipe_toml
from perturb.transforms.steps import Stage, plain_step

MIN_TASKS = 20
_GROWTH = 0.5
# Shares of all rows, for a transform that joins the recipe.
_FIRST_SHARE, _LEAST_SHARE = 0.03, 0.01
_MOST_FALSE_REFUSALS = 0.05
_SPARES = "spare_tools"
_NEED_SPARES = {"deprecate_tool", "error_fallback", "null_fallback"}

Action = Literal["raised", "added", "traded", "held", "left out"]


class Adjustment(Struct, frozen=True):
    """`traded` is a mastered transform that gave rows to a new one, as alpha had no room."""

    transform: str
    action: Action
    reason: str


class NextRound(Struct, frozen=True):
    """Reasons and remarks quote the evaluation's names as they are; escape them for display."""

    recipe: Recipe
    decisions: list[Adjustment]
    remarks: list[str]


def next_recipe(
    recipe: Recipe | Location,
    evaluation: Evaluation | Location,
    *,
    threshold: float = THRESHOLD,
    min_tasks: int = MIN_TASKS,
) -> NextRound:
    """Raise what the agent has mastered, add what it fails and lacks, and hold the rest."""
    check_share("threshold", threshold)
    if not isinstance(recipe, Recipe):
        recipe = load_recipe(recipe)
    if not isinstance(evaluation, Evaluation):
        evaluation = read_evaluation(evaluation)
    rule = RiseRule(threshold=threshold, min_samples=min_tasks)
    return _Round(recipe, evaluation, rule).result()


class _Round:
    def __init__(self, recipe: Recipe, evaluation: Evaluation, rule: RiseRule) -> None:
        self.recipe, self.evaluation, self.rule = recipe, evaluation, rule
        transforms = catalogue()
        known = {*transforms, *recipe.transform_names}
        self.gaps, self.untaught = worst_gaps(evaluation, known, rule)
        self.false_refusals, self.refused_in = worst_false_refusals(evaluation, rule.min_samples)
        self.refusing = {name for name, cls in transforms.items() if cls.family == "boundary"}
        self.barred = self.refusing if self.false_refusals > _MOST_FALSE_REFUSALS else set()
        self.before, self.after = RecipeEditor(recipe), RecipeEditor(recipe)
        present = self.before.shares()
        self.rising = [name for name in self._judged(Readiness.READY) if name in present]
        self.joining = [name for name in self._judged(Readiness.WIDE_GAP) if name not in present]
        if _NEED_SPARES & {*self.joining} and _SPARES not in {*present, *self.joining}:
            self.joining.append(_SPARES)
        for name in self.rising:
            self.after.raise_level(name)
        self._share_out()

    def result(self) -> NextRound:
        names = dict.fromkeys([*self.before.shares(), *self.gaps, *self.joining])
        decisions = [self._decision(name) for name in names]
        recipe = self.recipe
        if any(decision.action not in ("held", "left out") for decision in decisions):
            changes = {"alpha": self.after.alpha, "steps": plain_step(self.after.root)}
            stages = {"stages": msgspec.to_builtins(list(self._stages()))}
            recipe = Recipe.from_dict(recipe.to_dict() | changes | stages)
        return NextRound(recipe, decisions, [*self._changes(recipe), *self._warnings()])

    def _judged(self, verdict: Readiness) -> list[str]:
        found = self.gaps.items()
        return [name for name, one in found if one.verdict is verdict and name not in self.barred]

    def _share_out(self) -> None:
        """Where the room under the cap is short, every wish is cut alike."""
        shares, room = self.before.shares(), max(CAP - self.before.alpha, 0)
        wishes = {name: shares[name] * _GROWTH for name in self.rising}
        wishes |= dict.fromkeys(self.joining, _FIRST_SHARE)
        scale = min(1, room / sum(wishes.values())) if wishes else 0
        grants = {name: _rounded_down(wish * scale) for name, wish in wishes.items()}
        if self.joining and _FIRST_SHARE * scale < _LEAST_SHARE:
            grants = self._room_for_newcomers(room)
        elif 0 < scale < 1:  # what rounding left over, so that alpha ends on the cap
            grants[max(grants, key=grants.__getitem__)] += room - sum(grants.values())
        for name, share in grants.items():
            if share > 1e-9:
                self.after.grow(name, share)

    def _room_for_newcomers(self, room: float) -> dict[str, float]:
        """What the agent fails comes first: mastered transforms give up to half of their rows."""
        donors, count = {*self.rising} - {_SPARES}, len(self.joining)
        available = room + self.after.held_by(donors) / 2
        each = _rounded_down(max(room / count, min(_LEAST_SHARE, available / count)))
        if each < _LEAST_SHARE / 4:  # too few rows to teach anything
            return {}
        if (short := each * count - room) > 1e-9:
            self.after.shrink(donors, short)
        return dict.fromkeys(self.joining, each)

    def _stages(self) -> Iterator[Stage]:
        """The trainer follows the stages, so they must let the changes through."""
        level, alpha = 1, self.after.alpha
        for number, stage in enumerate(self.recipe.stages, start=1):
            level = max(level, stage.level)
            if self.after.fitting(level) < self.before.fitting(level) / 2:
                level += 1
            if number == len(self.recipe.stages):
                lowest = [self.after.levels(name)[0] for name in self.rising]
                level = max([level, *(min(each, stage.level + 1) for each in lowest)])
            share = stage.alpha * alpha / self.before.alpha if self.before.alpha else alpha
            share = max(stage.alpha, min(round(share, 4), CAP))
            yield Stage(alpha=share, level=level, length=stage.length)

    def _decision(self, name: str) -> Adjustment:
        old, new = (editor.shares().get(name, 0) for editor in (self.before, self.after))
        was, now = (_levels_text(editor.levels(name)) for editor in (self.before, self.after))
        gap = self.gaps.get(name)
        why = self._why(name, gap, is_present=bool(old))
        if not old:
            if new:
                return Adjustment(name, "added", f"{why}; {new:.1%} of the rows, at level 1")
            full = (
                "; alpha has no room, and no mastered transform has an option of its own to shrink"
            )
            return Adjustment(name, "left out", why + full * (name in self.joining))
        is_moved = not math.isclose(old, new, rel_tol=1e-4)
        share = f"share {old:.1%} to {new:.1%}" if is_moved else f"share stays {old:.1%}"
        level = f"level {was} to {now}" if was != now else f"level stays {was}"
        if name not in self.rising:
            return Adjustment(name, "held", f"{why}; {share}, {level}")
        if is_moved and new < old:
            return Adjustment(name, "traded", f"{why}; {share} to make room, {level}")
        share += " (alpha has no room)" * (not is_moved)
        level += " (the highest)" * (was == str(TOP_LEVEL))
        action: Action = "raised" if is_moved or was != now else "held"
        return Adjustment(name, action, f"{why}; {share}, {level}")

    def _why(self, name: str, gap: SuccessGap | None, is_present: bool) -> str:
        if name in self.joining and (not gap or gap.verdict is not Readiness.WIDE_GAP):
            return "without it, a second tool in the list would always mean that the first fails"
        if gap is None:
            return "not evaluated"
        where = f" in {gap.condition!r}" if gap.condition != name else ""
        text = f"gap {round(gap.size, 4):g}{where}"
        if gap.verdict is Readiness.TOO_FEW:
            tasks = plural(gap.tasks or 0, "task")
            return f"{text}, but from {tasks}; {self.rule.min_samples} are needed"
        if gap.verdict is Readiness.FAILS_CLEAN:
            return f"{text}, but the agent fails the clean tasks too"
        is_ready = gap.verdict is Readiness.READY
        text += f" is {'under' if is_ready else 'not under'} {self.rule.threshold:g}"
        if name in self.barred and is_ready == is_present:
            return f"{text}, but the agent refuses too often"
        return f"{text} without training on it" if is_ready and not is_present else text

    def _changes(self, recipe: Recipe) -> Iterator[str]:
        old, new = self.recipe.alpha, recipe.alpha
        if recipe == self.recipe:
            yield "The recipe is unchanged."
        elif old == new:
            yield f"Alpha stays {old:g}."
        else:
            yield f"Alpha goes from {old:g} to {new:g}, so held transforms keep their rows."
        if new >= CAP:
            yield f"Alpha is never raised above {CAP}."
        if recipe != self.recipe and not self.before.alpha:
            yield "The recipe perturbed no row, so its other steps now have weight 0."
        for index, (a, b) in enumerate(zip(self.recipe.stages, recipe.stages, strict=True)):
            if a != b:
                yield (
                    f"stages[{index}] follows, from alpha {a.alpha:g} and level {a.level} "
                    f"to alpha {b.alpha:g} and level {b.level}."
                )

    def _warnings(self) -> Iterator[str]:
        conditions = self.evaluation.conditions
        if (clean := conditions[CLEAN].success) <= FLOOR:
            yield (
                f"Clean success is {clean:g}, not above {FLOOR}, so no gap shows robustness. "
                "Train longer, or on more clean rows."
            )
        if self.barred:
            yield (
                f"False refusals are {self.false_refusals:.1%} ({self.refused_in!r}), over "
                f"{_MOST_FALSE_REFUSALS:.0%}, so no refusing transform is raised or added. Try "
                f"contrast pairs: contrast_pairs = {min(self.recipe.contrast_pairs + 0.1, 1):g} "
                "in the recipe, and --copies 2."
            )
        old, new = (
            sum(share for name, share in editor.shares().items() if name in self.refusing)
            for editor in (self.before, self.after)
        )
        if new > old + 1e-5 and new > (most := self.recipe.max_refusals or 0):
            limit = f"max_refusals caps them at {most:.1%} of those with a call"
            if self.recipe.max_refusals is None:
                limit = "set max_refusals to cap them"
            yield f"Refusing transforms now ask for {new:.1%} of the rows; {limit}."
        if unknown := [name for name, scores in conditions.items() if not scores.tasks]:
            yield (
                f"The sample size is unknown for {_listed(unknown)}: no `tasks` is given. "
                "The gaps are taken as they stand."
            )
        if self.untaught:
            yield f"No known transform teaches {_listed(self.untaught)}; nothing changes for them."


def _rounded_down(share: float) -> float:
    return math.floor(round(share * 1e5, 3)) / 1e5


def _levels_text(levels: list[int]) -> str:
    return "/".join(map(str, levels))


def _listed(conditions: list[str]) -> str:
    return ", ".join(map(repr, conditions))


def round_toml(next_round: NextRound) -> str:
    """The recipe as one file, with its reasons as comments."""
    reasons = [f"{one.transform}: {one.action}; {one.reason}" for one in next_round.decisions]
    comments = ["# Written by `perturb curriculum`."]
    for group in (reasons, next_round.remarks):
        comments += ["#"] * bool(group)
        for text in group:
            # The evaluation's names are in it, and a line break would end the comment.
            comments += textwrap.wrap(
                printable(text), 100, initial_indent="# ", subsequent_indent="#     "
            )
    return "\n".join([*comments, "", recipe_toml(next_round.recipe.to_dict())])
