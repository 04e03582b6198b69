"""Argument names change, and the agent goes by the schema."""

import re
from typing import Any

from msgspec.structs import replace

from perturb.schemas.analysis.names import is_plain_word
from perturb.schemas.analysis.references import documentation, refers_to
from perturb.schemas.analysis.results import is_error
from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Perturbation, Tool, ToolCall, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import edit_calls
from perturb.transforms.editing.parameters import (
    is_editable,
    properties_of,
    rename_in_arguments,
    rename_in_schema,
)
from perturb.transforms.editing.renaming import (
    is_named_unmarked,
    replace_in_messages,
    replace_in_tools,
)
from perturb.transforms.language.naming import Namer, NameStyle, Scheme, mixes_casings

_QUOTED = re.compile(r"""['"](\w+)['"]""")
# For each level, the schemes to try on all names, until one changes a call.
_SCHEMES: dict[NameStyle, dict[int, tuple[Scheme, ...]]] = {
    "natural": {1: ("usual", "convention"), 2: ("convention", "usual"), 3: ("both", "usual")},
    "paper": {1: ("synonym",), 2: ("noisy",), 3: ("opaque",)},
}


class RenameParameters(BuiltInTransform, frozen=True):
    """Level 1 uses an API team's synonyms, 2 another casing, and 3 both. Nested names change too.

    With `style="paper"`, level 1 uses any synonym, 2 fillers and typos, and 3 opaque codes.
    """

    name = "rename_parameters"
    family = "symbolic"
    summary = "Argument names change, nested ones too, and the schema still tells what to pass."
    may_follow_refusal = True

    style: NameStyle = "natural"

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        # One old name gets one new name in every tool, so that a reference has one meaning.
        is_described: dict[str, bool] = {}
        fixed = {tool.name for tool in trajectory.tools}
        # An error may name a one-word parameter with nothing to mark it.
        named = (p.claims.parameter for p in trajectory.perturbations if p.claims.failed)
        fixed.update(filter(is_plain_word, named))
        for tool in trajectory.tools:
            is_open = is_editable(tool.parameters) and not situation.context.is_protected(tool)
            for name, schema, siblings in properties_of(tool.parameters):
                is_described[name] = is_described.get(name, True) and _tells(schema, siblings)
                fixed.update(() if is_open else (name,))
            # In quotes, a name may be a value: "Available fields: 'email_id', 'subject'".
            fixed.update(_QUOTED.findall(documentation(tool)))
        # The policy, the user or an answer may mean the field of a result, whose name stays.
        instructions = "\n".join(
            m.content for m in trajectory.messages if m.role != "tool" and not m.tool_calls
        )
        # A good result is not reworded, so a parameter that it quotes keeps its name.
        results = "\n".join(step.result or "" for step in trajectory.steps)
        free = [
            old
            for old in is_described
            if old not in fixed
            and f"`{old}`" not in results
            and not refers_to(instructions, old)
            and not is_named_unmarked(trajectory, old)
        ]
        given = [key for step in trajectory.steps for key in step.call.arguments]
        for scheme in _SCHEMES[self.style][self.level]:
            namer, names = Namer(trajectory, situation), {}
            namer.reserve([*is_described, *given])
            for old in free:
                must_tell = scheme == "opaque" and not is_described[old]
                if new := namer.for_parameter(old, "synonym" if must_tell else scheme):
                    names[old] = new
            if self.style == "natural" and any(mixes_casings(t, names) for t in trajectory.tools):
                continue
            renamed = _rename(trajectory, names)
            if [step.call for step in renamed.steps] != [step.call for step in trajectory.steps]:
                return self._label(renamed, Claims(renamed_parameters=names))
        return Skip("no argument in use can be renamed safely")


def _tells(schema: Any, siblings: Any) -> bool:
    """Whether the description alone tells a parameter from its siblings."""
    texts = [inner.get("description") for inner in siblings.values() if isinstance(inner, dict)]
    text = schema.get("description") if isinstance(schema, dict) else None
    return isinstance(text, str) and len(text.encode()) >= 12 and texts.count(text) == 1


def _rename(trajectory: Trajectory, names: dict[str, str]) -> Trajectory:
    tools, injected = trajectory.tools_by_name, trajectory.failed_results

    def renamed_tool(tool: Tool) -> Tool:
        if not any(name in names for name, _, _ in properties_of(tool.parameters)):
            return tool
        return replace(tool, parameters=rename_in_schema(tool.parameters, names))

    def renamed_call(call: ToolCall) -> ToolCall:
        arguments = rename_in_arguments(call.arguments, tools[call.name].parameters, names)
        return replace(call, arguments=arguments)

    def speaks_of_arguments(index: int, message: Message) -> bool:
        if message.role == "tool":
            return index in injected or is_error(message.content)
        return message.role == "assistant"

    def relabelled(label: Perturbation) -> Perturbation:
        own = label.claims
        if own.fault == "parameter":
            old, new = names.get(str(own.old), ""), names.get(own.new, "")
            return label.amended(Claims(old=old, new=new))
        return label.amended(Claims(parameter=names.get(own.parameter, "")))

    edited = replace_in_messages(trajectory, names, speaks_of_arguments)
    return replace(
        edit_calls(edited, 0, renamed_call),
        tools=tuple(map(renamed_tool, replace_in_tools(trajectory, names))),
        perturbations=tuple(map(relabelled, trajectory.perturbations)),
    )
