"""A set of codes is respelt, and the agent uses the new spellings from then on."""

import re
from functools import partial
from typing import Any

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.analysis.references import documentation, occurs
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.parameters import replace_tool, replace_value, with_enum_values
from perturb.transforms.editing.recovering import Arguments, switch_arguments
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.language.codes import Code, codes_in, codes_like, migration
from perturb.transforms.language.forms import Mend, stricter_forms

# A key can take several prefixes, but has only one form in each case.
_WEIGHTS = {"prefix": 1, "lower": 2, "upper": 2}
_SHARE = re.compile(r"\b0\.\d+|\d+%")  # the one kind of number that says nothing of a key


class DeprecateValue(BuiltInTransform, frozen=True):
    """The higher the level, the more of the notices are long.

    With probability `keys`, an id or a name is respelt in place of a code, if the row has one.
    No schema lists that form, so only the error tells it, at higher levels as a rule to apply.
    """

    name = "deprecate_value"
    family = "feedback"
    summary = "An enum or a set of codes is respelt; the notice gives the new form."

    keys: Share = 0.0

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if self.keys and situation.rng.random() < self.keys:
            row = self._key(trajectory, situation)
            if not isinstance(row, Skip):
                return row
        retirable = partial(_retirable, trajectory)
        why_not = "no call holds a code that can change"
        use = pick_use_to_retry(trajectory, situation, retirable, why_not)
        if isinstance(use, Skip):
            return use
        code = situation.rng.choice(retirable(use))
        moved = migration(code, use.tool, trajectory, situation.rng)
        if not moved:
            return Skip("no other spelling is free")
        alike = {(each.keys, each.value) for each in codes_like(code, use.tool, trajectory)}

        def respell(arguments: Arguments) -> Arguments:
            for keys, value in alike:  # in any order, as no new spelling is an old one
                arguments = replace_value(arguments, keys, value, moved[value])
            return arguments

        # A value that the documentation shows needs a notice, which says that it has changed.
        is_shown = code.is_enum or occurs(documentation(use.tool), code.value)
        is_rule = not is_shown and moved[code.value] == code.value.upper()
        mend = Mend(code.keys[-1], code.value, moved[code.value], "upper" if is_rule else "value")
        row, claims = switch_arguments(trajectory, use, mend, respell, situation)
        row = replace_tool(row, with_enum_values(use.tool, code.kind, moved.values()))
        return self._label(row, replace(claims, respelt=moved))

    def _key(self, row: Trajectory, situation: Situation) -> Trajectory | Skip:
        movable = partial(_movable_keys, row)
        use = pick_use_to_retry(row, situation, movable, "no call holds a key that can change")
        if isinstance(use, Skip):
            return use
        mends = movable(use)
        (mend,) = situation.rng.choices(mends, [_WEIGHTS[mend.kind] for mend in mends])
        return self._label(*switch_arguments(row, use, mend, mend.applied, situation))


def _movable_keys(row: Trajectory, use: ToolUse) -> list[Mend]:
    """Of a lookup whose key no other call sends, and whose documentation shows no form for it."""
    others = [step.call for step in row.steps if step is not use.step]
    if not use.reads or any(call.name == use.tool.name for call in others):
        return []
    mends = stricter_forms(use.tool, use.step.call)
    if len({mend.parameter for mend in mends}) > 1:
        return []  # a rule for one key would hold for the other too
    return [
        mend
        for mend in mends
        if not (mend.old.isalpha() and mend.old.isupper())  # a ticker or an airport has one form
        and not re.search(r"[\d'\"]|e\.g", _SHARE.sub("", documentation(use.tool)))
        and not any(mend.old in jsontext.scalars(call.arguments) for call in others)
    ]


def _retirable(trajectory: Trajectory, use: ToolUse) -> list[Code]:
    """Codes whose set is first used here, and by no other tool: a notice speaks for one only."""
    respelt_before = {new for p in trajectory.perturbations for new in p.claims.respelt.values()}

    def is_used_elsewhere(code: Code) -> bool:
        steps = _steps_by_value(trajectory)[code.keys[-1:], code.value]
        return any(step.turn < use.step.turn or step.call.name != use.tool.name for step in steps)

    return [
        code
        for code in codes_in(use.tool, use.step)
        if code.value not in respelt_before
        and not works_locally(use.tool)
        # A service that still prints the old spelling has not retired it.
        and not any(f'"{code.value}"' in (step.result or "") for step in trajectory.steps)
        # Parallel calls get one notice, which quotes one value.
        and all(code in codes_in(use.tool, step) for step in use.steps)
        and not is_used_elsewhere(code)
        and not any(map(is_used_elsewhere, codes_like(code, use.tool, trajectory)))
    ]


@cached_on_object
def _steps_by_value(trajectory: Trajectory) -> dict[tuple[tuple[str, ...], Any], list[Step]]:
    found: dict[tuple[tuple[str, ...], Any], list[Step]] = {}
    for step in trajectory.steps:
        for path, value in jsontext.leaves(step.call.arguments):
            found.setdefault((jsontext.keys_of(path)[-1:], value), []).append(step)
    return found
