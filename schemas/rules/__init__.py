"""The nine rules that every row must satisfy (docs/reference/rules.md), one to a file."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from perturb.schemas.model import Trajectory
from perturb.schemas.rules import (
    changes_stick,
    grounded,
    honest_labels,
    honest_refusals,
    in_character,
    no_tells,
    renames,
    safe_writes,
    well_formed,
)
from perturb.schemas.rules.audit import Audit

__all__ = ["Violation", "check_row"]

_RULES: dict[str, Callable[[Audit], Iterator[str]]] = {
    "well_formed": well_formed.check,
    "renames_whole": renames.check,
    "grounded": grounded.check,
    "changes_stick": changes_stick.check,
    "honest_refusals": honest_refusals.check,
    "safe_writes": safe_writes.check,
    "no_tells": no_tells.check,
    "honest_labels": honest_labels.check,
    "in_character": in_character.check,
}


class Violation(Struct, frozen=True):
    rule: str
    message: str


def check_row(row: Trajectory, original: Trajectory | None = None) -> list[Violation]:
    """How `row` breaks the rules. Faults that `original` already has are not held against it."""
    try:
        found = [Violation("well_formed", text) for text in well_formed.check_structure(row)]
        labelling = honest_labels.check_labelling(row, original)
        found += [Violation("honest_labels", text) for text in labelling]
        if found or original is None or not row.perturbations:
            return found
        audit = Audit(row, original)
        return [Violation(rule, text) for rule, check in _RULES.items() for text in check(audit)]
    except RecursionError:
        return [Violation("well_formed", "the row is nested too deeply to be checked")]
