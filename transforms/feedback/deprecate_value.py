"""A set of codes is respelt, and the agent uses the new spellings from then on."""

import re
from functools import partial
from typing import Any

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.analysis.references import documentation
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.parameters import replace_tool, replace_value, with_enum_values
from perturb.transforms.editing.recovering import Arguments, switch_arguments
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.language.codes import Code, codes_in, codes_like, migration
from perturb.transforms.language.forms import Mend, stricter_forms


class DeprecateValue(BuiltInTransform, frozen=True):
    """The notice is short at level 1, and long at 3.

    With probability `keys`, a row with no code has an id or a name respelt. No schema lists that
    form, so only the notice tells it.
    """

    name = "deprecate_value"
    family = "feedback"
    summary = "An enum or a set of codes is respelt; the notice gives the new form."

    keys: Share = 0.0

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        retirable = partial(_retirable, trajectory)
        why_not = "no call holds a code that can change"
        use = pick_use_to_retry(trajectory, situation, retirable, why_not)
        if isinstance(use, Skip):
            return self._key(trajectory, situation) if situation.rng.random() < self.keys else use
        code = situation.rng.choice(retirable(use))
        moved = migration(code, use.tool, trajectory, situation.rng)
        if not moved:
            return Skip("no other spelling is free")
        alike = {(each.keys, each.value) for each in codes_like(code, use.tool, trajectory)}

        def respell(arguments: Arguments) -> Arguments:
            for keys, value in alike:  # in any order, as no new spelling is an old one
                arguments = replace_value(arguments, keys, value, moved[value])
            return arguments

        slots = {"parameter": code.keys[-1], "old": code.value, "new": moved[code.value]}
        row, claims = switch_arguments(trajectory, use, "value", respell, situation, **slots)
        row = replace_tool(row, with_enum_values(use.tool, code.kind, moved.values()))
        return self._label(row, replace(claims, respelt=moved))

    def _key(self, row: Trajectory, situation: Situation) -> Trajectory | Skip:
        movable = partial(_movable_keys, row)
        use = pick_use_to_retry(row, situation, movable, "no call holds a key that can change")
        if isinstance(use, Skip):
            return use
        mend = situation.rng.choice(movable(use))
        slots = {"parameter": mend.parameter, "old": mend.old, "new": mend.new}
        row, claims = switch_arguments(row, use, "value", mend.applied, situation, **slots)
        return self._label(row, claims)


def _movable_keys(row: Trajectory, use: ToolUse) -> list[Mend]:
    """Of a lookup whose key no other call sends, and whose documentation shows no form for it."""
    others = [step.call for step in row.steps if step is not use.step]
    if not use.reads or any(call.name == use.tool.name for call in others):
        return []
    return [
        mend
        for mend in stricter_forms(use.tool, use.step.call)
        if not re.search(r"[\d'\"]|e\.g", documentation(use.tool))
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
