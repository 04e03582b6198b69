"""Draws the selected rows again, with the model's wording.

A draw runs with the replies known so far and notes the texts that lack one; those are fetched, and
it runs again. So only HTTP happens in threads, and transforms need not be thread-safe.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from perturb.pipeline.rewrite.checks import judge
from perturb.pipeline.rewrite.prompts import Reply, Request
from perturb.pipeline.rewrite.replies import fetch_replies
from perturb.pipeline.rewrite.settings import RewriteSettings
from perturb.transforms import Draw
from perturb.transforms.context import Reword, TextKind

# Rows share this many seeds, which bounds the requests for a text that many rows hold.
_VARIANTS = 8
_MOST_ROUNDS = 12


class Selected(Struct, frozen=True):
    """A row, or both rows of a contrast pair. `variant` is any stable hash of it."""

    draws: Sequence[Draw]
    redraw: Callable[[Reword], Sequence[Draw]]
    variant: int


class _Pass:
    """The `Reword` of one draw."""

    def __init__(self, kinds: Sequence[str], seed: int, checked: dict[Request, Reply]) -> None:
        self._kinds, self._seed, self._checked = kinds, seed, checked
        self.used: dict[Request, Reply] = {}
        self.missing: list[Request] = []

    def __call__(self, kind: TextKind, text: str, keep: tuple[str, ...]) -> str:
        if kind not in self._kinds or not text.strip():
            return text
        request = Request(kind, text, keep, self._seed)
        if result := self._checked.get(request):
            self.used[request] = result
            return result.text
        self.missing.append(request)
        return text


class Rewriter:
    """`counts` is keyed by ("rows",), or "accepted", "fell_back" or "rows_reverted" and a label."""

    def __init__(self, settings: RewriteSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self.counts: Counter[tuple[str, ...]] = Counter()

    def rewrite(self, rows: Sequence[Selected]) -> list[Sequence[Draw]]:
        """For each row, the draws to write: reworded, or those that it came with."""
        results = [row.draws for row in rows]
        checked: dict[Request, Reply] = {}
        waiting = dict(enumerate(rows))
        for _ in range(_MOST_ROUNDS):
            wanted: dict[Request, None] = {}
            for index, row in list(waiting.items()):
                seed = (self._seed * _VARIANTS + row.variant % _VARIANTS) % 2**31
                draws = row.redraw(reword := _Pass(self._settings.kinds, seed, checked))
                if reword.missing:
                    # Other texts quote the names, and a name changes the chance that follows it.
                    names = [request for request in reword.missing if request.kind == "name"]
                    wanted |= dict.fromkeys(names or reword.missing)
                else:
                    results[index] = self._settle(waiting.pop(index).draws, draws, reword.used)
            if not waiting:
                break
            replies = fetch_replies(self._settings, wanted)
            checked |= {request: judge(request, reply) for request, reply in replies.items()}
        self.counts["rows_reverted", "unsettled"] += sum(len(r.draws) for r in waiting.values())
        return results

    def _settle(
        self, built_in: Sequence[Draw], reworded: Sequence[Draw], used: dict[Request, Reply]
    ) -> Sequence[Draw]:
        for request, result in used.items():
            key = ("fell_back", result.fault) if result.fault else ("accepted", request.kind)
            self.counts[key] += 1
        pairs = list(zip(built_in, reworded, strict=True))
        if any(new.failures != old.failures or new.paired != old.paired for old, new in pairs):
            self.counts["rows_reverted", "broke_rule"] += len(pairs)
            return built_in
        if any(_labels(new) != _labels(old) for old, new in pairs):
            self.counts["rows_reverted", "other_labels"] += len(pairs)
            return built_in
        self.counts[("rows",)] += sum(new.trajectory != old.trajectory for old, new in pairs)
        return reworded


def _labels(draw: Draw) -> tuple[str, list[tuple[str, int]]] | None:
    """What the quota, the refusal cap and the recipe's mix were counted from."""
    if (row := draw.trajectory) is None:
        return None
    return row.outcome, [(label.name, label.level) for label in row.perturbations]
