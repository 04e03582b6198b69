"""Tools that do the work of two others in one call."""

from collections.abc import Collection

from perturb.schemas.analysis.habits import documentation_language
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import is_known_write, purpose
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.parameters import is_editable
from perturb.transforms.language.naming import Namer, Words
from perturb.transforms.language.phrases import action_phrase
from perturb.transforms.language.wording import LANGUAGES


def composite_of(
    row: Trajectory, first: Tool, second: Tool, passed: Collection[str], situation: Situation
) -> Tool | None:
    """`first` and then `second`, which gets its `passed` parameters from the first's result."""
    language = documentation_language(row, (first, second))
    actions = [action_phrase(tool, language) for tool in (first, second)]
    own = {name: schema for name, schema in second.properties.items() if name not in passed}
    clash = any(first.properties.get(name, schema) != schema for name, schema in own.items())
    if language not in LANGUAGES or not all(actions) or clash:
        return None
    name = Namer(row, situation).for_words(situation.rng.choice(_names(first, second)), first.name)
    if name is None:
        return None
    required = [*first.required, *(key for key in second.required if key in own)]
    parameters = {"type": "object", "properties": first.properties | own}
    parameters["required"] = list(dict.fromkeys(required))
    text = situation.line("doc.shortcut", language, first=actions[0], second=actions[1])
    return Tool(name, text, parameters, not is_known_write(second))


def unwanted_composite(row: Trajectory, situation: Situation) -> list[Tool]:
    """At most one: a lookup that the agent makes, joined to a write that it never makes."""
    called = {row.tools_by_name[step.call.name].source_name for step in row.steps}
    plain = [
        tool
        for tool in row.tools
        if purpose(tool).kind == "ordinary"
        and purpose(tool).verb
        and is_editable(tool.parameters)
        and not situation.context.is_protected(tool)
    ]
    pairs = [
        (read, write)
        for read in plain
        if read.source_name in called and purpose(read).reads and not is_known_write(read)
        for write in plain
        if write.source_name not in called and is_known_write(write)
        # The two are about one record.
        if any(name_words(key)[-1:] == ("id",) and key in write.required for key in read.required)
        and purpose(read).subject[:1] in [(word,) for word in purpose(write).subject]
    ]
    for read, write in situation.rng.sample(pairs, len(pairs)):
        if composite := composite_of(row, read, write, read.properties, situation):
            return [composite]
    return []


def _names(first: Tool, second: Tool) -> list[Words]:
    one, two = name_words(first.name), name_words(second.name)
    verb, thing = purpose(first).verb, purpose(second).object or two
    if is_known_write(second):
        return [(verb, "and", *two) if verb else (*one, "and", *two)]
    key = one[one.index("by") + 1 :] if "by" in one else name_words(" ".join(first.required[:1]))
    names = [(*two, "by", *key)] * 2 if key and "by" not in two else []
    if names and "by" in one:
        return names
    return [*names, (*one, "with", *thing), (*one, "and", *thing)]
