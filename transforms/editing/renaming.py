"""Renames a tool everywhere that it is referred to, and nowhere else."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from perturb.schemas.analysis.evidence import argument_text
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.names import is_plain_word
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.references import (
    documentation,
    documentation_index,
    has_unmarked_mention,
    message_index,
    occurrences,
    references,
    refers_to,
    replace_references,
)
from perturb.schemas.analysis.results import is_error
from perturb.schemas.caching import cached_on_object
from perturb.schemas.claims import Claims
from perturb.schemas.model import Message, Perturbation, Tool, Trajectory
from perturb.transforms.editing.messages import edit_calls

_NAME_FIELD = re.compile(r"""(?:name|tool|function)\\?["']: ?\\?["']\Z""")


def can_rename(trajectory: Trajectory, tool: Tool) -> bool:
    """False where the name also stands in text that must not change, or may mean something else."""
    name = tool.name
    if purpose(tool).kind == "finish" or name in _parameter_names(trajectory):
        return False
    if refers_to(argument_text(trajectory), name):
        return False
    naming = documentation_index(trajectory).places(name) if name.istitle() else ()
    others = (trajectory.tools[at] for at in naming if trajectory.tools[at] is not tool)
    if any(_has_unmarked(documentation(other), name) for other in others):
        return False
    if is_named_unmarked(trajectory, name):
        return False
    return not any(
        at not in trajectory.failed_results and _is_doubtful(trajectory.messages[at], name)
        for at in message_index(trajectory).places(name)
    )


def is_named_unmarked(trajectory: Trajectory, name: str) -> bool:
    """Whether the agent may refer to a plain-word name in a way that a rename would miss."""
    if not is_plain_word(name):
        return False
    for at in message_index(trajectory).places(name):
        if (message := trajectory.messages[at]).role == "assistant":
            thought, said = split_thought(message)
            if _has_unmarked(thought, name) or has_unmarked_mention(said, name):
                return True
    documents = documentation_index(trajectory).holding(name)
    return any(has_unmarked_mention(text, name) for text in documents)


def unspoken_parameters(trajectory: Trajectory, tool: Tool, start: int) -> list[str]:
    """Those of the tool's that neither the agent nor an error names, from message `start` on."""
    later = replace(trajectory, messages=trajectory.messages[start:], tools=())

    def is_spoken(name: str) -> bool:
        return is_named_unmarked(later, name) or any(
            (m.role == "assistant" or (m.role == "tool" and is_error(m.content)))
            and refers_to(m.text, name)
            for m in (later.messages[at] for at in message_index(later).places(name))
        )

    return [name for name in tool.properties if not is_spoken(name)]


def rename_tools(trajectory: Trajectory, names: Mapping[str, str]) -> Trajectory:
    """Rename definitions, calls, results and every reference, labels included."""

    def renamed(tool: Tool) -> Tool:
        if tool.name not in names:
            return tool
        return replace(tool, name=names[tool.name], origin=tool.source_name)

    return replace(
        switch_tools(trajectory, names, 0),
        tools=tuple(map(renamed, replace_in_tools(trajectory, names))),
        perturbations=tuple(_relabel(label, names) for label in trajectory.perturbations),
    )


def switch_tools(trajectory: Trajectory, names: Mapping[str, str], start: int) -> Trajectory:
    """From message `start` on, call and speak of the new tools. Definitions stay."""
    row = replace_in_messages(trajectory, names, lambda i, m: i >= start and m.role != "user")
    return edit_calls(
        row, start, lambda c: replace(c, name=names[c.name]) if c.name in names else c
    )


def replace_in_messages(
    trajectory: Trajectory, names: Mapping[str, str], where: Callable[[int, Message], bool]
) -> Trajectory:
    messages = list(trajectory.messages)
    for at, own in message_index(trajectory).renames(names).items():
        if where(at, message := messages[at]):
            content = replace_references(message.content, own)
            reasoning = message.reasoning and replace_references(message.reasoning, own)
            messages[at] = replace(message, content=content, reasoning=reasoning)
    return replace(trajectory, messages=tuple(messages))


def replace_in_tools(trajectory: Trajectory, names: Mapping[str, str]) -> list[Tool]:
    tools = list(trajectory.tools)
    for at, own in documentation_index(trajectory).renames(names).items():
        tools[at] = replace_in_documentation(tools[at], own)
    return tools


def replace_in_documentation(tool: Tool, names: Mapping[str, str]) -> Tool:
    if not any(refers_to(documentation(tool), name) for name in names):
        return tool
    return edit_documentation(tool, lambda text: replace_references(text, names))


def edit_documentation(
    tool: Tool, edit: Callable[[str], str], edit_inner: Callable[[str], str] | None = None
) -> Tool:
    """Edit the description, and with `edit_inner` (or `edit`) those inside the schema."""

    def edited(schema: Any) -> Any:
        if isinstance(schema, list):
            return [edited(item) for item in schema]
        if not isinstance(schema, dict):
            return schema
        inner = {key: edited(value) for key, value in schema.items()}
        if isinstance(schema.get("description"), str):
            inner["description"] = (edit_inner or edit)(schema["description"])
        return inner

    return replace(tool, description=edit(tool.description), parameters=edited(tool.parameters))


@cached_on_object
def _parameter_names(trajectory: Trajectory) -> set[str]:
    return {name for tool in trajectory.tools for name in tool.properties}


def _is_doubtful(message: Message, name: str) -> bool:
    text = message.content
    marked = list(references(text, name))
    if message.role == "user":
        return bool(marked) or f"'{name}'" in text or f'"{name}"' in text
    if message.role == "system":  # "Prefer grep over read" names tools, but nothing marks them
        return _has_unmarked(text, name)
    if message.role == "tool":  # a file's source code, say, may hold the name as data
        is_field = (_NAME_FIELD.search(text, max(0, at - 16), at) for at in marked)
        return not is_error(text) and not all(is_field)
    if "```" in text:
        return bool(marked)
    # "The site's search function" is no tool.
    is_prose = is_plain_word(name) and not message.tool_calls
    return is_prose and any(text[at - 1 : at] != "`" for at in marked)


def _has_unmarked(text: str, name: str) -> bool:
    return list(occurrences(text, name)) != list(references(text, name))


def _relabel(label: Perturbation, names: Mapping[str, str]) -> Perturbation:
    """Labels give tools by their names in the final row. The keys of `renamed` are history."""

    def final(name: str) -> str:
        return names.get(name, name)

    own = label.claims
    changes = Claims(
        tool=final(own.tool),
        replacement=final(own.replacement),
        handed_to=final(own.handed_to),
        twins={final(twin): final(base) for twin, base in own.twins.items()},
        merged=[*map(final, own.merged)],
        renamed={old: final(new) for old, new in own.renamed.items()},
        added=[*map(final, own.added)],
        decoys=[*map(final, own.decoys)],
        reshaped=[*map(final, own.reshaped)],
        tools=[*map(final, own.tools)],
    )
    return label.amended(changes)
