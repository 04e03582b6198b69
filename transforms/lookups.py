"""Real lookups of a corpus, which a row can borrow as a result about something else."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.references import occurs
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Step, Trajectory
from perturb.transforms.language.phrases import is_quotable, value_kind

_KEY_KINDS = ("id", "place", "company", "person", "title", "currency")
_MOST_PER_TOOL = 12
_MOST_CHARACTERS = 200_000  # every worker receives the plan
_LONGEST_RESULT = 4000


class Lookup(Struct, frozen=True):
    """`keys` are the arguments that say what was asked for, and that `result` repeats."""

    tool: str
    keys: dict[str, str]
    result: str


def lookup_of(trajectory: Trajectory, step: Step) -> Lookup | None:
    tool, result = trajectory.tools_by_name[step.call.name], step.result
    if not result or not is_read_only(tool, step.call) or is_error(result):
        return None
    arguments = step.call.arguments.items()
    keys = {name: jsontext.scalar_text(v) for name, v in arguments if _is_key(name, v, result)}
    return Lookup(tool.source_name, keys, result) if keys else None


def lookups_in(trajectories: Iterable[Trajectory]) -> tuple[Lookup, ...]:
    """Some distinct lookups of each tool."""
    by_tool: dict[str, list[Lookup]] = {}
    room = _MOST_CHARACTERS
    for lookup in _short_lookups(trajectories):
        kept = by_tool.setdefault(lookup.tool, [])
        is_new = all(other.keys != lookup.keys for other in kept)
        if is_new and len(kept) < _MOST_PER_TOOL and len(lookup.result) <= room:
            kept.append(lookup)
            room -= len(lookup.result)
    return tuple(lookup for kept in by_tool.values() for lookup in kept)


def _short_lookups(trajectories: Iterable[Trajectory]) -> Iterator[Lookup]:
    for trajectory in trajectories:
        for step in trajectory.steps:
            if len(step.result or "") <= _LONGEST_RESULT:
                with suppress(RecursionError):
                    if lookup := lookup_of(trajectory, step):
                        yield lookup


def _is_key(parameter: str, value: Any, result: str) -> bool:
    kind, text = value_kind(parameter), jsontext.scalar_text(value)
    if kind not in _KEY_KINDS or not is_quotable(parameter, value) or len(text) < 2:
        return False
    if isinstance(value, int | float) and name_words(parameter)[-1] != "id":
        return False  # a page number or an operand
    parsed = jsontext.container(result)
    if parsed is None:
        return kind == "id" and len(text) >= 4 and occurs(result, text)
    return value in jsontext.scalars(parsed)
