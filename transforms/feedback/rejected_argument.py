"""A server refuses a fair call and says what is wrong, and the agent mends it."""

import re

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import fits_schema, schema_at
from perturb.schemas.analysis.causes import ISO_DAY, shows_form
from perturb.schemas.analysis.evidence import mentions
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.references import documentation, occurrences, occurs
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import edit_message
from perturb.transforms.editing.recovering import as_first_sent, call_again
from perturb.transforms.editing.speech import can_call_again, marked
from perturb.transforms.editing.tool_uses import ToolUse, uses_for
from perturb.transforms.faults.drawing import draw_rejection, states_rule
from perturb.transforms.language.dates import date_pattern
from perturb.transforms.language.forms import Mend, free_choices, looser_forms

_EXAMPLE = re.compile(
    r",? (?:such as|e\.g|for example|like |in (?:the )?(?:\S+ )?format)|[.:] | ?[(（]"
)
_FORM = r"(?i)[\d'\"`#]|format|case|e\.g|example|such as"  # in a later sentence or in brackets
_MOST_TRIED = 24  # each try reads the whole row


class RejectedArgument(BuiltInTransform, frozen=True):
    """The error names the wanted value at level 1, and states only the rule, if there is one, at 3.

    The first call copies the value as the user wrote it, or makes a choice that nothing ruled out.
    For that, the user may write it another way, and the schema may lose its example.
    `lone` is the chance that the call may have one argument. If most have, a model learns to send
    the mended argument alone.
    """

    name = "rejected_argument"
    family = "feedback"
    summary = "A fair call is refused for a reason that its schema hid; the agent mends it."

    lone: Share = 1.0

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        uses = uses_for("fix", trajectory, situation.context)
        if isinstance(uses, Skip):
            return uses
        own, may_be_lone = situation.context.own_faults, situation.rng.random() < self.lone
        options = [
            (use, mend)
            for use in uses
            for mend in _mends(trajectory, use)
            if may_be_lone or len(mend.undone(use.step.call.arguments)) > 1 or own("fix", use.tool)
        ]
        situation.rng.shuffle(options)
        options.sort(key=lambda option: self.level == 3 and option[1].kind == "value")
        options.sort(key=lambda option: not own("fix", option[0].tool))
        is_rule = states_rule(situation)
        for use, mend in options[:_MOST_TRIED]:
            row = _made_fair(trajectory, use, mend)
            calls = (step.call for step in trajectory.steps if step.call.name == use.tool.name)
            taken = [call.arguments.get(mend.parameter) for call in calls]
            if row and (error := draw_rejection(mend, use, situation, is_rule, taken)):
                slots = {"parameter": marked(mend.parameter), "new": error.slots["new"]}
                retry = call_again(row, use, [error.result()], "mend", situation, **slots)
                claims = error.claims(fault="rejected", failed=retry.failed, tool=use.tool.name)
                old = "" if mend.old is None else mend.old
                claims = replace(claims, parameter=mend.parameter, old=old, new=slots["new"])
                return self._label(as_first_sent(retry.trajectory, use.step.turn, mend), claims)
        return Skip("no argument has another form that would be fair to send")


def _mends(row: Trajectory, use: ToolUse) -> list[Mend]:
    if not (use.is_first_use and use.is_alone and can_call_again(row, use.step.turn)):
        return []
    return looser_forms(use.tool, use.step.call) + free_choices(use.tool, use.step.call)


def _made_fair(row: Trajectory, use: ToolUse, mend: Mend) -> Trajectory | None:
    """The row in which nothing before the call shows the wanted form, or None."""
    turn, new = use.step.turn, jsontext.scalar_text(mend.new)
    if mend.kind in ("limit", "missing"):
        said = " ".join(m.text for m in row.messages[: turn + 1])
        is_free = not mentions(said, new) and not occurs(said, mend.parameter)
        is_open = mend.kind == "missing" or not re.search(r"\d", f"{said}{documentation(use.tool)}")
        sent = mend.undone(use.step.call.arguments)
        return row if is_free and is_open and fits_schema(use.tool, sent) else None
    if any(p.claims.said or p.claims.twins or p.claims.new for p in row.perturbations):
        return None  # its label quotes the user, or another schema shows the form too
    if any(new in jsontext.scalars(s.call.arguments) for s in row.steps if s.turn < turn):
        return None
    if mend.kind == "date" and habits(row).language == "zh":
        return None  # Chinese never puts the month before the year
    spoken_date, is_said = date_pattern(new), False
    for at, message in enumerate(row.messages[: turn + 1]):
        text = message.content
        if message.role != "user":
            if occurs(message.text, new):
                return None
            continue
        # People say "May 20th" and "round trip" by themselves, so those are never written in.
        for start in [*occurrences(text, new)][::-1] if mend.kind != "choice" else ():
            end = start + len(new)
            text = text[:start] + mend.old + text[end:]
        if occurs(text, new) or (mend.kind == "date" and ISO_DAY.search(text)):
            return None  # nobody writes two dates in two ways
        is_said |= occurs(text, mend.old) or bool(spoken_date and spoken_date.search(text))
        row = row if text == message.content else edit_message(row, at, content=text)
    tools = tuple(_without_form(tool, mend.parameter, new) for tool in row.tools)
    row = replace(row, tools=tools)
    tool = row.tools_by_name[use.tool.name]
    is_shown = shows_form(row, tool, mend.parameter, turn, new)
    is_valid = fits_schema(tool, mend.undone(use.step.call.arguments))
    return row if is_said and is_valid and not is_shown else None


def _without_form(tool: Tool, parameter: str, value: str) -> Tool:
    """The parameter keeps its type, and its description up to where that shows a form."""
    schema = schema_at(tool, (parameter,))
    if schema.get("type") != "string":
        return tool
    plain = {key: schema[key] for key in ("type", "title", "description") if key in schema}
    text = str(plain.get("description", ""))
    for cut in _EXAMPLE.finditer(text):
        rest = text[cut.end() :].partition(")")[0]
        if cut[0].strip() not in ".:(（" or re.search(_FORM, rest) or occurs(rest, value):
            plain["description"] = text[: cut.start()] + "." * text.endswith(".")
            break
    if plain == schema:
        return tool
    properties = tool.properties | {parameter: plain}
    return replace(tool, parameters=tool.parameters | {"properties": properties})
