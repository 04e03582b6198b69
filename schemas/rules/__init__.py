"""The nine rules that every row must satisfy (docs/reference/rules.md), one to a file."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas.analysis.purpose import purpose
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
from perturb.schemas.rules.editions import Findings, Since

__all__ = ["Violation", "check_row"]

_RULES: dict[str, Callable[[Audit], Findings]] = {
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
_ON_WRITES = ("safe_writes", "honest_refusals")


class Violation(Struct, frozen=True):
    """`edition` is the first edition of the rules that finds it."""

    rule: str
    message: str
    edition: int = 1


def check_row(row: Trajectory, original: Trajectory | None = None) -> list[Violation]:
    """How `row` breaks the rules. Faults that `original` already has are not held against it."""
    try:
        return _violations(row, original)
    except RecursionError:
        return [Violation("well_formed", "the row is nested too deeply to be checked")]


def _violations(row: Trajectory, original: Trajectory | None) -> list[Violation]:
    found = [Violation("well_formed", text) for text in well_formed.check_structure(row)]
    found += [Violation("honest_labels", t) for t in honest_labels.check_labelling(row, original)]
    if found or original is None or not row.perturbations:
        return found
    audit = Audit(row, original)
    found = [
        Violation(rule, f.message, f.edition) if isinstance(f, Since) else Violation(rule, f)
        for rule, check in _RULES.items()
        for f in check(audit)
    ]
    if found and any(purpose(tool).is_doubted for tool in original.tools):
        # Before edition 3, such a tool was read by its first verb alone.
        return [replace(v, edition=3) if v.rule in _ON_WRITES else v for v in found]
    return found
