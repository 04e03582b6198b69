"""Tells from a record's fields whether its log says that the run failed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from perturb.pipeline.inputs.fields import LEXICON, number_in, run_fields, words_of
from perturb.schemas import jsontext

_VALUES = {name: re.compile(pattern) for name, pattern in LEXICON["values"].items()}
_LONGEST_LABEL = 80


def failed_by(fields: Mapping[str, Any]) -> str | None:
    """The path of the field that says so, or None."""
    found = [*run_fields(fields), *_benchmark_verdicts(fields)]
    failing = [(path, meaning) for path, meaning, value in found if _is_failure(meaning, value)]
    # A run that was judged right may still have met a limit, or have some score of 0.
    if failing and any(m in ("verdict", "reward") and _truth(value) for _, m, value in found):
        failing = [one for one in failing if one[1] not in ("ending", "score")]
    return min((path for path, _ in failing), key=lambda path: path.count("."), default=None)


def _benchmark_verdicts(fields: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Verdicts under names that mean something else in other logs."""
    if "exit_status" in fields and isinstance(fields.get("target"), bool):  # SWE-agent's datasets
        yield "target", "verdict", fields["target"]
    if "epoch" in fields and isinstance(scores := fields.get("scores"), dict):
        # Inspect's scorers have any name. One of several that gives 0 may count something bad.
        for value in scores.values():
            if value in ("I", "N") or all(_truth(one) is False for one in scores.values()):
                yield "scores", "verdict", value


def _is_failure(meaning: str, value: Any) -> bool:
    if meaning == "error":
        return _is_error(value)
    if isinstance(value, dict):
        value = value.get("value")
    if not isinstance(value, str | int | float) or len(text := str(value)) > _LONGEST_LABEL:
        return False
    match meaning:
        case "verdict" | "score":  # below 0, a score is on some other scale
            return _truth(value) is False
        case "reward":
            return _truth(value) is False or (number_in(text) or 0) < 0
        case "status":
            return bool(_VALUES["failed"].fullmatch(words_of(text)))
        case "ending":
            return bool(_VALUES["cut_short"].search(words_of(text)))
    return False


def _is_error(value: Any) -> bool:
    """A flag that is set, or a message. Any other number is a count or a measurement."""
    if isinstance(value, dict):
        return any(isinstance(one, str) and _is_error(one) for one in value.values())
    if not isinstance(value, str) or number_in(value) is not None:
        return _truth(value) is True
    head = value[:_LONGEST_LABEL]
    is_blank = _VALUES["nothing"].fullmatch(words_of(head)) and head.isascii()
    return not is_blank and _truth(head) is not False


def _truth(value: Any) -> bool | None:
    """True for 1 and its like, False for 0 and its like, and None for all else."""
    if not isinstance(value, str | int | float):
        return None
    text = jsontext.scalar_text(value)[:_LONGEST_LABEL].strip().lower()
    if (number := number_in(text)) is not None:
        return bool(number) if number in (0, 1) else None
    if _VALUES["no"].fullmatch(text):
        return False
    return True if _VALUES["yes"].fullmatch(text) else None
