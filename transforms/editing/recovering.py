"""The agent's ways on after a bad result: the same call again, or with other arguments."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.results import is_error
from perturb.schemas.claims import Claims
from perturb.schemas.model import ToolCall, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import Retry, edit_calls, edit_message, fail_and_call_again
from perturb.transforms.editing.speech import Voice, marked
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import draw_notice, draw_rejection, states_rule
from perturb.transforms.faults.model import Subject
from perturb.transforms.language.forms import Mend

# What a server cannot say of a name that the tool's schema lists.
_NEVER_WAS = re.compile(
    r"(?i)unknown|recogni[sz]ed|unexpected k|no (?:such|match|enum)|not (?:found|exist|a )"
    r'|(?:un|not )supported|"(?:allowed|options|valid)"'
)
_TRIES = 12

Arguments = dict[str, Any]


def call_again(
    row: Trajectory, use: ToolUse, results: list[str], move: str, situation: Situation, **slots: str
) -> Retry:
    """The first calls of `use` get `results`, and are made again. `move` names the lines."""
    turn, steps = use.step.turn, use.steps[: len(results)]
    voice = Voice(row, use.tool, use.step.call, turn, situation)
    error = results[0] if is_error(results[0]) else ""
    speech = voice.before_call(move, turn, None, error, **slots)
    return fail_and_call_again(row, steps, results, speech, situation)


def as_first_sent(row: Trajectory, turn: int, mend: Mend) -> Trajectory:
    """The row with the one call of message `turn` as it was before `mend`."""
    (call,) = row.messages[turn].tool_calls
    first = replace(call, arguments=mend.undone(call.arguments))
    return edit_message(row, turn, tool_calls=(first,))


def switch_arguments(
    row: Trajectory,
    use: ToolUse,
    change: Mend,
    edit: Callable[[Arguments], Arguments],
    situation: Situation,
) -> tuple[Trajectory, Claims]:
    """An error retires a value, or with no `parameter` a name. Later calls go through `edit`.

    A `change` of another kind than "value" is told as a rejected argument is.
    """
    parameter, old, new = change.parameter, change.old, change.new
    fault: Subject = "value" if parameter else "parameter"
    # The user's own `fix` faults are about other mistakes.
    is_mend = change.kind != "value" and not situation.context.own_faults("fix", use.tool)
    rejection = draw_rejection(change, use, situation, states_rule(situation)) if is_mend else None

    def edited(call: ToolCall) -> ToolCall:
        return replace(call, arguments=edit(call.arguments)) if call.name == use.tool.name else call

    is_listed = fault == "parameter" or f'"{old}"' in jsontext.dumps(use.tool.parameters)
    for _ in range(_TRIES):
        notice = rejection or draw_notice(fault, use, situation, old, new, parameter)
        if not (is_listed and _NEVER_WAS.search(notice.template)):
            break
    said = {"parameter": marked(parameter), "old": old, "new": new}
    slots = said if parameter else {"old": marked(old), "new": marked(new)}
    retry = call_again(row, use, notice.results(use), f"switch_{fault}", situation, **slots)
    claims = notice.claims(fault=fault, failed=retry.failed, tool=use.tool.name)
    claims = replace(claims, parameter=parameter, old=old, new=new)
    return edit_calls(retry.trajectory, retry.turn, edited), claims
