"""Chooses which rows of a block are perturbed, so that the share is met exactly."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from traceback import walk_tb
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from perturb.pipeline.building.counters import Counters
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.rewrite.rewriter import Rewriter, Selected
from perturb.pipeline.text import printable
from perturb.schemas.errors import PerturbError, RecordError
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Source, Split
from perturb.schemas.rows import Row, encode_row
from perturb.transforms import Draw, Perturber
from perturb.transforms.base import Transform
from perturb.transforms.context import Reword

Cells = dict[str, Any]
_ROUNDING = 1e-9


class Balance(Struct, frozen=True):
    """What a block leaves to the next: rows still to perturb, and refusals that the cap allows."""

    owed: float = 0.5
    refusals: float = 0


class Candidate(Struct):
    """A source with its row as read. By copy: its draw, its new cells, or why it has none."""

    source: Source
    split: Split
    row: Row
    cells: Cells
    draws: dict[int, Draw] = field(default_factory=dict)
    perturbed: dict[int, Cells] = field(default_factory=dict)
    stayed_clean: dict[int, str] = field(default_factory=dict)


class _Accepted(Struct, frozen=True):
    """Accepted draws by copy, and the function that draws them again on the same terms."""

    candidate: Candidate
    draws: dict[int, Draw]
    drawer: Callable[..., Draw]

    def redraw(self, reword: Reword) -> list[Draw]:
        with perturbing(self.candidate.row.id):
            return [self.drawer(copy=copy, rewriter=reword) for copy in self.draws]


class Selector:
    """Serves one block."""

    def __init__(
        self, settings: BuildSettings, perturber: Perturber, balance: Balance, counters: Counters
    ) -> None:
        self._perturber, self._rewrite, self._counters = perturber, settings.rewrite, counters
        self._seed, self._copies = settings.options.seed, settings.options.copies
        self._max_refusals = cap = perturber.recipe.max_refusals
        self._chosen: list[_Accepted] = []
        self._owed = balance.owed + _ROUNDING
        self._refusals_left = math.inf if cap is None else balance.refusals + _ROUNDING

    def perturb(self, candidates: Sequence[Candidate], share: float) -> Balance:
        self._select(candidates, share)
        if self._rewrite:
            self._reword(Rewriter(self._rewrite, self._seed))
        return Balance(self._owed - _ROUNDING, self._refusals_left - _ROUNDING)

    def _select(self, candidates: Sequence[Candidate], share: float) -> None:
        self._owed += share * len(candidates) * self._copies
        fresh = [candidate for candidate in candidates if self._open_account(candidate)]
        if self._owed < 1:
            return
        order = sorted(
            (stable_hash(self._seed, candidate.source.source_id, copy), index, copy)
            for index, candidate in enumerate(fresh)
            for copy in range(self._copies)
        )
        passed_over = []
        for _, index, copy in order:
            if self._owed < 1:
                return
            passed_over += [(fresh[index], number) for number in self._try(fresh[index], copy)]
        for candidate, copy in passed_over:
            if self._owed < 1:
                return
            self._try_alone(candidate, copy)

    def _open_account(self, candidate: Candidate) -> bool:
        """Count what the source brings to the quota and the cap. True if it can be perturbed."""
        source = candidate.source
        has_call = (source.original or source.trajectory).has_call
        if has_call:
            self._refusals_left += (self._max_refusals or 0) * self._copies
        if source.trajectory.perturbations:
            self._owed -= self._copies
            self._refusals_left -= self._copies * (source.trajectory.outcome == "refused")
            return False
        return has_call

    def _try(self, candidate: Candidate, copy: int) -> list[int]:
        """Perturb this copy or its pair. Returns the copies that the cap or quota passed over."""
        if copy in candidate.perturbed:
            return []
        drawer = self._drawer(candidate, may_refuse=True, may_pair=copy ^ 1 < self._copies)
        draw = self._counted(candidate, copy, drawer)
        # A pair comes up twice in the order, and must not have twice the chance.
        if draw.paired and copy % 2:
            return []
        draws = {copy: draw}
        if draw.paired:
            draws[copy + 1] = self._counted(candidate, copy + 1, drawer)
        if any(one.trajectory is None for one in draws.values()):
            return []
        refusals = sum(_refuses(one) for one in draws.values())
        if (refusals and refusals > self._refusals_left) or len(draws) > self._owed:
            return list(draws)
        self._accept(_Accepted(candidate, draws, drawer))
        return []

    def _try_alone(self, candidate: Candidate, copy: int) -> None:
        drawer = self._drawer(candidate, may_refuse=False, may_pair=False)
        draw = self._counted(candidate, copy, drawer)
        if draw.trajectory is None:
            candidate.stayed_clean[copy] = "refusal_cap"
        else:
            self._accept(_Accepted(candidate, {copy: draw}, drawer))

    def _drawer(self, candidate: Candidate, **terms: Any) -> Callable[..., Draw]:
        return partial(self._perturber.draw, candidate.source, split=candidate.split, **terms)

    def _counted(self, candidate: Candidate, copy: int, drawer: Callable[..., Draw]) -> Draw:
        with perturbing(candidate.row.id):
            draw = drawer(copy=copy)
        for name, reason in draw.skips:
            self._counters.add("skipped", name, reason)
        for names, rule in draw.failures:
            for name in names.split("+"):  # any step of a sequence may be at fault
                self._counters.add("failed", name, rule)
        if draw.trajectory is None:
            candidate.stayed_clean[copy] = "nothing_applied"
            candidate.draws.setdefault(copy, draw)
        else:
            for name in {label.name for label in draw.trajectory.perturbations}:
                self._counters.add("applied", name)
        return draw

    def _accept(self, choice: _Accepted) -> None:
        candidate, draws = choice.candidate, choice.draws
        try:
            _store(candidate, draws)
        except RecordError as error:
            candidate.stayed_clean |= dict.fromkeys(draws, error.kind)
            return
        self._chosen.append(choice)
        self._owed -= len(draws)
        self._refusals_left -= sum(_refuses(draw) for draw in draws.values())

    def _reword(self, rewriter: Rewriter) -> None:
        """After the selection, so that the model is asked only about rows that are written."""
        rows = []
        for choice in self._chosen:
            variant = stable_hash("rewrite", choice.candidate.source.source_id, min(choice.draws))
            rows.append(Selected(list(choice.draws.values()), choice.redraw, variant))
        for choice, draws in zip(self._chosen, rewriter.rewrite(rows), strict=True):
            _store(choice.candidate, dict(zip(choice.draws, draws, strict=True)))
        for key, count in rewriter.counts.items():
            self._counters.add("rewrite", *key, count=count)


def _store(candidate: Candidate, draws: dict[int, Draw]) -> None:
    """Stores all of the draws, or raises `RecordError` and stores none."""
    candidate.perturbed |= {
        copy: encode_row(replace(candidate.row, trajectory=draw.trajectory, original=draw.original))
        for copy, draw in draws.items()
    }
    candidate.draws |= draws


def _refuses(draw: Draw) -> bool:
    return draw.trajectory is not None and draw.trajectory.outcome == "refused"


@contextmanager
def perturbing(row: str) -> Iterator[None]:
    """Turn an exception in a transform, which may be a user's own, into one line."""
    try:
        yield
    except PerturbError:
        raise
    except Exception as error:
        message = f"{_culprit(error)} failed on row {row}: {type(error).__name__}: {error}"
        raise PerturbError(printable(message.removesuffix(": "))) from error


def _culprit(error: Exception) -> str:
    """With no traceback shown, the author needs the transform's own last line."""
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        if isinstance(owner := frame.f_locals.get("self"), Transform):
            return f"transform {owner.name} ({Path(frame.f_code.co_filename).name}:{line})"
    return "a transform"
