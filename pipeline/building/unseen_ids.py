"""Finds calls with an id that the agent cannot have seen: history is missing, or it made one up."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from typing import Any

from perturb.pipeline.inputs.fields import words_of
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import evidence
from perturb.schemas.model import Step, ToolCall, Trajectory

_ID = re.compile(r"(?=\D*\d)[A-Za-z0-9][\w-]{3,63}", re.ASCII)
# Without a parameter's name to go by, only a run of digits after letters marks an id.
_PLAIN_ID = re.compile(r"(?:[A-Z][A-Z_-]*|[A-Za-z][A-Za-z_-]*\d)\d{3}[\w-]*", re.ASCII)
_MOST_SCANNED = 100


def calls_with_unseen_ids(trajectory: Trajectory) -> int:
    """An id counts at its first use only, as the agent has then seen its own call."""
    count, used = 0, set[str]()
    for step in trajectory.steps:
        if ids := set(ids_in(step.call)) - used:
            used |= ids
            count += not all(_is_shown(value, trajectory, step) for value in ids)
    return count


def ids_in(call: ToolCall) -> Iterator[str]:
    return _ids(call.arguments.items())


def _ids(fields: Iterable[tuple[str, Any]]) -> Iterator[str]:
    for key, value in fields:
        if type(value) in (str, int):
            text = str(value).removeprefix("#")
            if _ID.fullmatch(text) and (_names_an_id(key) or _PLAIN_ID.fullmatch(text)):
                yield text
        elif isinstance(value, dict | list):
            yield from _ids(value.items() if isinstance(value, dict) else zip(repeat(key), value))


@lru_cache(maxsize=1024)
def _names_an_id(parameter: str) -> bool:
    return words_of(parameter).rpartition(" ")[2] in ("id", "ids", "uuid")


def _is_shown(value: str, trajectory: Trajectory, step: Step) -> bool:
    """The plain search settles nearly all, and the latest messages are the likeliest."""
    recent = trajectory.messages[max(step.turn - _MOST_SCANNED, 0) : step.turn]
    if any(value in message.content for message in reversed(recent)):
        return True
    # A user who says 123 or "a 123" has given the id A123.
    digits = max(re.findall(r"\d+", value), key=len)
    spellings = (value, digits) if _PLAIN_ID.fullmatch(value) else (value,)
    if any(evidence(trajectory).seen_before(one, step.turn) for one in spellings):
        return True
    return value in jsontext.dumps(
        [(tool.description, tool.parameters) for tool in trajectory.tools]
    )
