"""Adds tools to a row's list: equivalents of its own tools, and unrelated ones."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from random import Random
from typing import Literal

from msgspec.structs import replace

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.alternatives import DECOY, alternatives_to, synonymous
from perturb.schemas.analysis.habits import documentation_language, is_one_api, language_of
from perturb.schemas.analysis.names import VALID_NAME, is_plain_word, name_words, singular, styled
from perturb.schemas.analysis.purpose import purpose, works_locally
from perturb.schemas.analysis.references import occurs
from perturb.schemas.analysis.results import is_error
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Tool, ToolCall, Trajectory
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.parameters import is_editable, properties_of, rename_in_schema
from perturb.transforms.editing.renaming import replace_in_documentation, unspoken_parameters
from perturb.transforms.language.naming import Namer, Scheme, describes_itself, mixes_casings
from perturb.transforms.language.paraphrase import reworded_description, with_route

# Nothing in the name of a peer says which of the two tools to try first.
TwinRole = Literal["successor", "fallback", "peer", "replica"]

# The shares of rows whose twins get other verbs, and other names for parameters, where they can.
_OTHER_VERB, _OTHER_PARAMETERS = 0.7, 0.4
_LATER = ("successor", "version")
_PARAMETER_SCHEMES: tuple[Scheme, ...] = ("usual", "convention")


def insert_tools(trajectory: Trajectory, new: Iterable[Tool], rng: Random) -> Trajectory:
    """List each new tool at a random place, so that its place says nothing."""
    tools = list(trajectory.tools)
    for tool in new:
        tools.insert(rng.randint(0, len(tools)), tool)
    return replace(trajectory, tools=tuple(tools))


def add_twins(
    trajectory: Trajectory,
    tool: Tool,
    role: TwinRole,
    count: int,
    situation: Situation,
    *,
    same_parameters: bool = False,
) -> tuple[Trajectory, dict[str, str]]:
    """List an equivalent of `tool` first in the returned map, and of up to `count - 1` others.

    Rows in which a twin is needed and rows in which it is spare both come from here, so their tool
    lists look alike. The map is empty if no name is free. The twins share one reason to exist, such
    as a second version of the API, which most descriptions give. Their parameters may have other
    names, but keep their order.
    """
    rng, context = situation.rng, situation.context
    others = [t for t in trajectory.tools if t is not tool and t.properties]
    others = [t for t in others if purpose(t).kind == "ordinary"]
    others = [t for t in others if can_have_spare(t, trajectory, context)]
    # Only a lookup has a second deployment with the same data. Anything else has a later version.
    is_versioned = purpose(tool).kind == "mental" or (
        role == "fallback" and not purpose(tool).reads
    )
    kind: Scheme = "version" if is_versioned else role
    others = [other for other in others if kind != "fallback" or purpose(other).reads]
    namer, twins, manner = Namer(trajectory, situation), {}, rng.getrandbits(64)
    # One house does not give the same operation two names, though a catalogue of vendors may.
    is_mixed = kind in ("successor", "fallback") and not is_one_api(trajectory)
    has_own_verb = kind == "peer" or (is_mixed and rng.random() < _OTHER_VERB)
    # A second deployment of a service takes what the first does.
    has_own_parameters = (has_own_verb or kind in _LATER) and rng.random() < _OTHER_PARAMETERS
    # Tools that are called and work come first, so that a twin is no sign of a failure.
    called = {step.call.name for step in trajectory.steps}
    others = sorted(rng.sample(others, len(others)), key=lambda other: other.name not in called)
    for base in [tool, *others[: count - 1]]:
        # Without a telling description, only a name built on the old one shows the two to be one.
        is_free = has_own_verb and describes_itself(base, trajectory)
        schemes: tuple[Scheme, ...] = ("verb", kind) if is_free else (kind,)
        real = namer.as_migrated(base) if role == "successor" else None
        name = real or namer.for_tool(base, *schemes)
        if name is None and base is tool:
            return trajectory, {}
        if name is not None:
            text = reworded_description(
                base, context.wording, rng, may_reframe=bool(real) or kind == "peer"
            )
            # A peer stands for one of the row's own tools, and a version speaks for itself.
            if not (real or kind == "peer" or re.search(r"[vV]\d", base.name)):
                bank = "doc.route" if kind in _LATER else f"doc.{kind}"
                bank = "doc.vendor" if kind == "fallback" and has_own_verb else bank
                text = with_route(text, bank, namer.route(kind), context.wording, Random(manner))
            twin = replace(base, description=text)
            if has_own_parameters and not (same_parameters or real):
                twin = _with_other_parameters(trajectory, twin, situation.seeded(manner))
            twin = replace_in_documentation(twin, {base.name: name})
            twins[base.name] = replace(twin, name=name, origin=base.source_name)
    names = {twin.name: base for base, twin in twins.items()}
    return insert_tools(trajectory, twins.values(), rng), names


def call_of_twin(call: ToolCall, tool: Tool, twin: Tool) -> ToolCall:
    """A call to `tool`, with its arguments under the names that `twin` has for them."""
    # An alias, added later to one of the two, leaves their parameters no longer in step.
    if call.name != tool.name or len(tool.properties) != len(twin.properties):
        return call
    names = dict(zip(tool.properties, twin.properties, strict=True))
    return replace(call, arguments={names.get(k, k): v for k, v in call.arguments.items()})


def can_have_twin(tool: Tool, context: Context) -> bool:
    """A name is enough to try another lookup, but no proof that two tools make the same change."""
    is_described = tool.description.strip() or context.faults.new_name(tool.name)
    is_known = bool(is_described) or (purpose(tool).reads and purpose(tool).kind != "general")
    is_service = purpose(tool).is_service and not works_locally(tool) and is_known
    if purpose(tool).kind == "handoff" and not context.faults.new_name(tool.name):
        return False  # nobody lists two ways to reach the same colleague
    return is_service and not context.is_protected(tool) and tool.origin != DECOY


def can_have_spare(tool: Tool, row: Trajectory, context: Context) -> bool:
    """Whether a twin may go uncalled. An agent that the tool let down would have had to try it."""
    steps = (step for step in row.steps if step.call.name == tool.name)
    return can_have_twin(tool, context) and not any(_is_let_down(row, step) for step in steps)


def _is_let_down(row: Trajectory, step: Step) -> bool:
    """By an error, by no data, or by a mere message after which the agent says that it cannot."""
    if step.answer is None or step.result is None:
        return False
    parsed = jsontext.container(step.result)
    values = [step.result] if parsed is None else jsontext.scalars(parsed)
    values = [value for value in values if value not in (None, "", "null")]
    if not values or is_error(step.result):
        return True
    if len(values) > 1:
        return False
    later = (m for m in row.messages[step.answer :] if m.role == "assistant" and not m.tool_calls)
    return bool(pattern("inability").search(next((message.content for message in later), "")))


def _with_other_parameters(row: Trajectory, tool: Tool, situation: Situation) -> Tool:
    nested = [name for schema in tool.properties.values() for name, _, _ in properties_of(schema)]
    if not is_editable(tool.parameters) or any(label.claims.new for label in row.perturbations):
        return tool
    namer, scheme = Namer(row, situation), situation.rng.choice(_PARAMETER_SCHEMES)
    namer.reserve([key for step in row.steps for key in step.call.arguments])
    # A plain word in the description may name the parameter, and would keep the old name.
    olds = [
        name
        for name in unspoken_parameters(row, tool, 0)
        if name not in nested and not (is_plain_word(name) and occurs(tool.description, name))
    ]
    names = {old: new for old in olds if (new := namer.for_parameter(old, scheme))}
    if mixes_casings(tool, names):
        return tool
    renamed = replace(tool, parameters=rename_in_schema(tool.parameters, names))
    return replace_in_documentation(renamed, names)


def draw_distractors(
    trajectory: Trajectory, count: int, situation: Situation, alike: bool = False
) -> list[Tool]:
    """Tools that help with nothing in this row: the corpus's own first, then common ones.

    With `alike`, tools whose verbs the row's own tools have come first.
    """
    spoken = [m.content for m in trajectory.messages if m.role in ("user", "assistant")]
    # A new tool might do what the agent said it could not.
    replies = (message.content for message in trajectory.messages if message.role == "assistant")
    if any(map(pattern("inability").search, replies)):
        return []
    text = "\n".join(spoken).lower()
    own = trajectory.tools
    covered = {word for tool in own for word in _subject_of(tool)}
    topics = _topics(text) | covered
    language = documentation_language(trajectory, own[:5])
    if language == "other":
        return []
    called = {purpose(trajectory.tools_by_name[step.call.name]).verb for step in trajectory.steps}
    taken = {name_words(name) for tool in own for name in (tool.name, tool.source_name)}
    chosen: list[Tool] = []
    for pool in (situation.context.pool, _common_tools()):
        candidates = situation.rng.sample(pool, len(pool))
        if alike:
            candidates.sort(key=lambda tool: purpose(tool).verb not in called)
        for tool in candidates:
            if len(chosen) == count:
                return chosen
            if (
                _language_if_usable(tool) == language
                and name_words(tool.name) not in taken
                and topics.isdisjoint(_subject_of(tool))
                and not any(synonymous(a, b) for a in purpose(tool).subject for b in covered)
                and not alternatives_to(tool, (*own, *chosen))
                and not any(occurs(tool.description, mine.name) for mine in own)
            ):
                taken.add(name_words(tool.name))
                name = styled(name_words(tool.name), own[0].name, [mine.name for mine in own])
                chosen.append(tool if name == tool.name else replace(tool, name=name))
    return chosen


def shuffled(trajectory: Trajectory, added: Sequence[Tool], rng: Random) -> Trajectory:
    tools = (*trajectory.tools, *added)
    return replace(trajectory, tools=tuple(rng.sample(tools, len(tools))))


def _topics(text: str) -> set[str]:
    """The words of `text`; for Chinese, each pair of neighbouring characters."""
    pairs = re.findall(r"(?=([\u4e00-\u9fff]{2}))", text) if not text.isascii() else []
    return {singular(word) for word in set(re.findall(r"[a-z]+", text))} | set(pairs)


@cached_on_object
def _subject_of(tool: Tool) -> set[str]:
    chinese = _topics(tool.description[2:]) if not tool.description.isascii() else set()
    keys = name_words(tool.source_name.replace("By", "_by_").partition("_by_")[2])
    return {*purpose(tool).subject, *keys, *chinese}


@cached_on_object
def _language_if_usable(tool: Tool) -> str | None:
    """None for a tool that could serve any request, or whose description names other tools."""
    strangers = set(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", tool.description)) - set(tool.properties)
    is_plain = purpose(tool).kind == "ordinary" and purpose(tool).subject and not strangers
    fits = len(tool.name) <= 48 and VALID_NAME.fullmatch(tool.name) and tool.description
    return language_of(tool.description) if is_plain and fits else None


@cache
def _common_tools() -> tuple[Tool, ...]:
    def tool(name: str, description: str, parameters: dict[str, str]) -> Tool:
        properties = {k: {"type": "string", "description": text} for k, text in parameters.items()}
        schema = {"type": "object", "properties": properties, "required": [*parameters]}
        return Tool(name, description, schema)

    return tuple(tool(name, **table) for name, table in read_toml("neighbours.toml").items())
