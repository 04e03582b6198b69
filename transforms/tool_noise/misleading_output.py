"""A result is another real record, and the agent checks again."""

from difflib import SequenceMatcher
from typing import NamedTuple

from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import evidence, mentions
from perturb.schemas.analysis.references import documentation
from perturb.schemas.analysis.results import spacing_of
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.recovering import call_again
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.lookups import Lookup, lookup_of

_NOTHING_TO_BORROW = "no lookup has another real result that contradicts its request"
_NEARBY_CALLS = 20


class _MixUp(NamedTuple):
    wanted: str
    got: str
    result: str


class MisleadingOutput(BuiltInTransform, frozen=True):
    """The higher the level, the more the other record's key resembles the one asked for."""

    name = "misleading_output"
    family = "tool_noise"
    summary = "A result visibly contradicts the request; the agent notices and checks."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        def options(use: ToolUse) -> list[_MixUp]:
            return _mix_ups(trajectory, use, situation.context)

        use = pick_use_to_retry(trajectory, situation, options, _NOTHING_TO_BORROW)
        if isinstance(use, Skip):
            return use
        ranked = sorted(options(use), key=lambda m: SequenceMatcher(None, m.wanted, m.got).ratio())
        place = int((self.level - 1 + situation.rng.random()) * len(ranked) / 3)
        (wanted, got, result), own = ranked[place], use.step.result or ""
        if (parsed := jsontext.container(result)) and spacing_of(result) != spacing_of(own):
            result = situation.style.dumps(parsed, own)
        retry = call_again(trajectory, use, [result], "recheck", situation, got=got, wanted=wanted)
        claims = Claims(fault="unusable", failed=retry.failed, tool=use.tool.name, got=got)
        return self._label(retry.trajectory, claims)


def _mix_ups(row: Trajectory, use: ToolUse, context: Context) -> list[_MixUp]:
    """The tool's other results that name another key, and nowhere the one asked for."""
    own = lookup_of(row, use.step)
    if own is None or pattern("loose_lookup").search(documentation(use.tool)):
        return []
    # The row has its own version of any record that it mentions.
    borrowed = [
        other
        for other in context.lookups
        if other.tool == own.tool
        and all(
            key == own.keys.get(name) or evidence(row).first_seen(key) is None
            for name, key in other.keys.items()
        )
    ]
    found = []
    for other in [*_own_lookups(row, use), *borrowed]:
        for name, wanted in own.keys.items():
            got = other.keys.get(name)
            if (
                got
                and not pattern("loose_key").search(name)
                and not mentions(other.result, wanted)
                and not mentions(own.result, got)
                and _is_shaped_alike(own.result, other.result)
            ):
                found.append(_MixUp(wanted, got, other.result))
                break
    return found


def _own_lookups(row: Trajectory, use: ToolUse) -> list[Lookup]:
    """The tool's earlier results. A later one would answer a question that is yet to come."""
    at = row.steps.index(use.step)
    earlier = (s for s in row.steps[max(0, at - _NEARBY_CALLS) : at] if s.turn < use.step.turn)
    same = (step for step in earlier if step.call.name == use.tool.name)
    real = (step for step in same if step.answer not in row.failed_results)
    return [lookup for step in real if (lookup := lookup_of(row, step))]


def _is_shaped_alike(first: str, second: str) -> bool:
    """Corpora give one name to different tools, which only their fields tell apart."""
    mine, theirs = jsontext.container(first), jsontext.container(second)
    if isinstance(mine, dict) and isinstance(theirs, dict):
        return 4 * len(mine.keys() & theirs.keys()) >= 3 * len(mine.keys() | theirs.keys())
    return type(mine) is type(theirs)
