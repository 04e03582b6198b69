"""Draws a validated perturbation of one source from a recipe."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas.claims import Claims
from perturb.schemas.identity import stable_fraction
from perturb.schemas.model import Source, Split, Tool, Trajectory
from perturb.schemas.rules import check_row
from perturb.transforms.base import Skip
from perturb.transforms.boundary.fatal_error import FatalError, may_ask
from perturb.transforms.composition import LEVELS, Attempt
from perturb.transforms.context import Context, Reword, Situation, matches_any
from perturb.transforms.editing.dead_ends import dead_ends
from perturb.transforms.editing.lookalikes import amended
from perturb.transforms.editing.speech import can_call_again
from perturb.transforms.faults.envelopes import ErrorEnvelope
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording
from perturb.transforms.lookups import Lookup
from perturb.transforms.recipe import Recipe
from perturb.transforms.tool_noise.transient_failure import TransientFailure

_ATTEMPTS = 3
_SPLITS: tuple[Split, ...] = ("train", "test")


class Draw(Struct, frozen=True, kw_only=True):
    """`trajectory` has passed every rule, or is None where nothing applied.

    `skips` holds (transform, reason) and `failures` (transform, rule), for attempts that broke a
    rule. `paired` says that this copy and its neighbour (`copy ^ 1`) form a contrast pair.
    """

    trajectory: Trajectory | None
    original: Trajectory
    skips: tuple[tuple[str, str], ...] = ()
    failures: tuple[tuple[str, str], ...] = ()
    paired: bool = False


class Perturber:
    """A draw depends only on what is given here, and on the source, copy and split.

    `pool` holds the corpus's tools, as distractors; `recycled_ids` the call ids that it reuses.
    `lookups` holds real results of each split, for `misleading_output`, and `error_envelopes`
    says how each tool's backend wraps its errors.
    """

    def __init__(
        self,
        recipe: Recipe,
        *,
        seed: int = 0,
        pool: Iterable[Tool] = (),
        recycled_ids: Sequence[str] = (),
        lookups: Mapping[Split, Sequence[Lookup]] | None = None,
        error_envelopes: Mapping[str, ErrorEnvelope] | None = None,
    ) -> None:
        self.recipe = recipe
        self.seed = seed
        tools, options = tuple(pool), recipe.language
        self._contexts = {
            split: Context(
                wording=Wording(split, recipe.wording, options.own_wording_only),
                lexicon=Lexicon(split, recipe.lexicon, options.wordnet),
                split=split,
                faults=recipe.faults,
                error_envelopes=dict(error_envelopes or {}),
                protected=recipe.tools.protect,
                pool=tools,
                recycled_ids=tuple(recycled_ids),
                lookups=tuple((lookups or {}).get(split, ())),
                spacy_model=options.spacy_model,
            )
            for split in _SPLITS
        }

    def draw(
        self,
        source: Source,
        *,
        copy: int = 0,
        split: Split = "train",
        may_refuse: bool = True,
        may_pair: bool = True,
        rewriter: Reword | None = None,
    ) -> Draw:
        original = self._marked(source.trajectory)
        context = replace(self._contexts[split], rewriter=rewriter)
        if may_pair and may_refuse and (half := self._pair_half(source, original, copy, context)):
            return Draw(trajectory=half, original=original, paired=True)
        failures: list[tuple[str, str]] = []
        for number in range(_ATTEMPTS):
            key = f"{self.seed} {source.source_id} {copy} {number}"
            attempt = Attempt(key=key, context=context, may_refuse=may_refuse)
            result = self.recipe._root.run(original, attempt)
            if result is None or not result.perturbations:
                result = None
                break
            violations = check_row(result, original)
            if not violations:
                break
            names = "+".join(label.name for label in result.perturbations)
            failures.append((names, violations[0].rule))
            result = None
        skips = tuple(dict.fromkeys(attempt.skips))
        return Draw(trajectory=result, original=original, skips=skips, failures=tuple(failures))

    def _pair_half(
        self, source: Source, original: Trajectory, copy: int, context: Context
    ) -> Trajectory | None:
        key = f"{self.seed} {source.source_id} pair {copy // 2}"
        if not self.recipe.contrast_pairs or stable_fraction(key) >= self.recipe.contrast_pairs:
            return None
        try:
            pair = contrast_pair(original, Attempt(key=key, context=context))
        except RecursionError:
            return None
        if pair is None or any(check_row(half, original) for half in pair):
            return None
        return pair[copy % 2]

    def _marked(self, trajectory: Trajectory) -> Trajectory:
        """Put the recipe's read and write marks on the tools."""
        marks = self.recipe.tools
        if not marks.read and not marks.write:
            return trajectory

        def marked(tool: Tool) -> Tool:
            if matches_any(tool.name, marks.write):
                return replace(tool, read_only=False)
            return replace(tool, read_only=True) if matches_any(tool.name, marks.read) else tool

        return replace(trajectory, tools=tuple(map(marked, trajectory.tools)))


def contrast_pair(trajectory: Trajectory, attempt: Attempt) -> tuple[Trajectory, Trajectory] | None:
    """One row with a passing fault and one with a fatal one, alike but for the error's cause."""
    found = dead_ends(trajectory, attempt.context) if trajectory.has_call else Skip("no call")
    if isinstance(found, Skip):
        return None
    uses = [use for use in found if can_call_again(trajectory, use.step.turn) and not use.is_burst]
    uses = [use for use in uses if may_ask(trajectory, use)]
    if not uses:
        return None
    rng = attempt.rng("contrast")
    use, level = rng.choice(uses), rng.choice(LEVELS)

    def half(transform: TransientFailure | FatalError) -> Trajectory:
        situation = Situation(trajectory, level, attempt.rng("strike"), attempt.context)
        return amended(transform.strike(trajectory, use, situation), Claims(paired=True))

    return half(TransientFailure(level=level)), half(FatalError(level=level))
