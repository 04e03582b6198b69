"""Tools that look like one of the row's own, but plainly cannot do its job."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from perturb.schemas.analysis.alternatives import DECOY, alternatives_to
from perturb.schemas.analysis.habits import is_one_api, language_of
from perturb.schemas.analysis.names import is_plain_word, name_words
from perturb.schemas.analysis.purpose import is_known_write, purpose
from perturb.schemas.analysis.references import is_referred_to, refers_to
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import edit_calls
from perturb.transforms.editing.renaming import switch_tools
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.editing.toolbox import (
    TwinRole,
    add_twins,
    call_of_twin,
    can_have_spare,
    insert_tools,
)
from perturb.transforms.language.naming import Namer, describes_itself
from perturb.transforms.language.paraphrase import closed, paraphrased
from perturb.transforms.language.phrases import action_phrase
from perturb.transforms.language.wording import LANGUAGES

# Rows with and without a way out list a near-miss equally often, so that one is a sign of neither.
_NEAR_MISSES = 0.15
# If most dead ends looked like a way out, a small model would give up beside a working twin.
_TWINS_AT_DEAD_ENDS = 0.3
# Of the rows that allow it. At more, a model learns to go back to the name that it knows,
# and not to read the one that it needs.
_TWIN_FIRST = 0.35
_REPLICAS = 0.6  # of those, where another verb would do too


class Twinned(NamedTuple):
    """`twins` maps each added tool to its model. `use` may now be of the first of them."""

    row: Trajectory
    use: ToolUse
    twins: dict[str, str]


def with_twin(row: Trajectory, use: ToolUse, role: TwinRole, situation: Situation) -> Twinned:
    """List a twin of the tool of `use`. Sometimes the agent calls it from `use` on instead."""
    tool, turn = use.tool, use.step.turn
    is_named = is_referred_to(row, tool.name)
    is_free = use.is_first_use and describes_itself(tool, row) and not is_named
    # The user's faults are about the real tool.
    own = situation.context.faults
    is_free &= purpose(tool).kind != "mental"  # its twin is a later version, which would not die
    is_free &= tool.origin is None and not own.fault and not own.new_name(tool.name)
    is_free &= role == "fallback"  # nobody would try a successor first, and find it retired
    is_first = is_free and not is_plain_word(tool.name) and situation.rng.random() < _TWIN_FIRST
    if is_first and (found := _twin_to_try_first(row, tool, situation)):
        row, twins = found
        twin = row.tools_by_name[next(iter(twins))]
        row = move_calls(row, tool, twin, turn)
        steps = tuple(s for s in row.steps if s.turn == turn and s.call.name == twin.name)
        return Twinned(row, use._replace(tool=twin, steps=steps), twins)
    row, twins = add_twins(row, tool, role, situation.level, situation)
    return Twinned(row, use, twins)


def _twin_to_try_first(
    row: Trajectory, tool: Tool, situation: Situation
) -> tuple[Trajectory, dict[str, str]] | None:
    """A faster way to read, or in a catalogue of many vendors' tools, one with another verb."""
    is_mixed = not is_one_api(row)
    is_replica = purpose(tool).reads and (not is_mixed or situation.rng.random() < _REPLICAS)
    if not (is_replica or is_mixed):
        return None
    # Only this tool gets a replica: the agent would have to prefer those of the others too.
    first: TwinRole = "replica" if is_replica else "peer"
    row, twins = add_twins(row, tool, first, 1 if is_replica else situation.level, situation)
    # An agent has no reason to prefer a name with a mere suffix to the plain one.
    is_usable = twins and (is_replica or not next(iter(twins)).startswith(tool.name))
    return (row, twins) if is_usable else None


def beside_twin(row: Trajectory, use: ToolUse, chance: float, situation: Situation) -> Twinned:
    """Perhaps list a twin where the right move is not to switch to it."""
    is_plain = not any(label.claims.twins or label.claims.new for label in row.perturbations)
    is_open = is_plain and can_have_spare(use.tool, row, situation.context)
    if is_open and situation.rng.random() < chance:
        return with_twin(row, use, "fallback", situation)
    return Twinned(row, use, {})


def move_calls(row: Trajectory, tool: Tool, twin: Tool, turn: int) -> Trajectory:
    """From message `turn` on, call and speak of `twin` in place of `tool`."""
    row = edit_calls(row, turn, partial(call_of_twin, tool=tool, twin=twin))
    return switch_tools(row, {tool.name: twin.name}, turn)


def near_miss(trajectory: Trajectory, tool: Tool, situation: Situation) -> Tool | None:
    """A dry run, a test stub or the like, with the parameters of `tool`."""
    language = language_of(tool.description)
    action = action_phrase(tool, language) if language in LANGUAGES else None
    is_plain = purpose(tool).kind in ("ordinary", "mental")
    if not (action and is_plain and tool.description.strip()):
        return None
    # A first sentence says what a tool does. The rest may promise what a stub does not keep.
    text = closed(tool.description.strip().split("\n")[0].split(". ")[0], language)
    if refers_to(text, tool.name):
        return None  # it would describe the real tool
    bank = "doc.near_write" if is_known_write(tool) and not purpose(tool).reads else "doc.near_read"
    own, text = " ".join(name_words(tool.name)), paraphrased(text, situation.rng)
    line = situation.line(bank, language, name=own, action=action, text=text)
    words, _, description = line.partition(" = ")
    name = Namer(trajectory, situation).for_words(tuple(words.split()), tool.name)
    return Tool(name, description, tool.parameters, True, DECOY) if name else None


def with_near_miss(row: Trajectory, tool: Tool, situation: Situation) -> Trajectory:
    """Perhaps list a near-miss of `tool`, and say so in the last label."""
    # Nobody keeps a test copy of a calculator, or gives made-up data to an agent in service.
    if purpose(tool).kind == "mental" or (purpose(tool).reads and is_one_api(row)):
        return row
    if situation.rng.random() >= _NEAR_MISSES or not (decoy := near_miss(row, tool, situation)):
        return row
    return amended(insert_tools(row, [decoy], situation.rng), Claims(decoys=[decoy.name]))


def with_lookalikes(row: Trajectory, situation: Situation) -> Trajectory:
    """Make the list of a row whose last label is a dead end look like one with a way out.

    It may gain a near-miss of the dead tool, and twins of others as a fallback row has.
    """
    label = row.perturbations[-1]
    dead = row.tools_by_name[label.claims.tool]
    others = [t for t in row.tools if t is not dead and can_have_spare(t, row, situation.context)]
    count = label.level - 1 if situation.rng.random() < _TWINS_AT_DEAD_ENDS else 0
    manner = situation.rng.getrandbits(64)
    for other in situation.rng.sample(others, min(count, len(others))):
        listed, twins = add_twins(row, other, "fallback", 1, situation.seeded(manner))
        if twins and alternatives_to(dead, listed.tools) == alternatives_to(dead, row.tools):
            row = amended(listed, Claims(twins=row.perturbations[-1].claims.twins | twins))
    return with_near_miss(row, dead, situation)


def amended(row: Trajectory, claims: Claims) -> Trajectory:
    """The row with more claims in its last label."""
    *earlier, last = row.perturbations
    return replace(row, perturbations=(*earlier, last.amended(claims)))
