"""Tools that look like one of the row's own, but plainly cannot do its job."""

from random import Random

from msgspec.structs import replace

from perturb.schemas.analysis.conventions import language_of
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import is_known_write, purpose
from perturb.schemas.analysis.references import refers_to
from perturb.schemas.analysis.routes import DECOY, other_routes
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.context import Context
from perturb.transforms.editing.toolbox import add_twins, can_have_twin, insert_tools
from perturb.transforms.language.naming import Namer
from perturb.transforms.language.paraphrase import closed, paraphrased
from perturb.transforms.language.phrases import action_phrase
from perturb.transforms.language.wording import LANGUAGES

# Rows with and without a way out list a near-miss equally often, so that one is a sign of neither.
_NEAR_MISSES = 0.2
# If most dead ends looked like a way out, a small model would give up beside a working twin.
_TWINS_AT_DEAD_ENDS = 0.3


def near_miss(trajectory: Trajectory, tool: Tool, rng: Random, context: Context) -> Tool | None:
    """A dry run, a test stub or the like, with the parameters of `tool`."""
    language = language_of(tool.description)
    action = action_phrase(trajectory, tool, None, 0, language) if language in LANGUAGES else None
    if (
        not action
        or not tool.description.strip()
        or purpose(tool).kind not in ("ordinary", "mental")
    ):
        return None
    # A first sentence says what a tool does. The rest may promise what a stub does not keep.
    text = closed(tool.description.strip().split("\n")[0].split(". ")[0], language)
    if refers_to(text, tool.name):
        return None  # it would describe the real tool
    words, _, description = context.wording.line(
        "doc.near_write" if is_known_write(tool) and not purpose(tool).reads else "doc.near_read",
        language,
        rng,
        name=" ".join(name_words(tool.name)),
        action=action,
        text=paraphrased(text, rng),
    ).partition(" = ")
    name = Namer(trajectory, rng, context).for_words(tuple(words.split()), tool.name)
    return Tool(name, description, tool.parameters, True, DECOY) if name else None


def with_near_miss(row: Trajectory, tool: Tool, rng: Random, context: Context) -> Trajectory:
    """Perhaps list a near-miss of `tool`, and say so in the last label."""
    if rng.random() >= _NEAR_MISSES or not (decoy := near_miss(row, tool, rng, context)):
        return row
    if rng.random() < 0.3:  # named like a twin, so that only its description tells
        name = Namer(row, rng, context).for_tool(tool, "usual")
        decoy = replace(decoy, name=name or decoy.name)
    return _amended(insert_tools(row, [decoy], rng), Claims(decoys=[decoy.name]))


def with_lookalikes(row: Trajectory, rng: Random, context: Context) -> Trajectory:
    """Make the list of a row whose last label is a dead end look like one with a way out.

    It may gain a near-miss of the dead tool, and twins of others as a fallback row has.
    """
    label = row.perturbations[-1]
    dead = row.tools_by_name[label.claims.tool]
    others = [t for t in row.tools if t is not dead and can_have_twin(t, context)]
    count = label.level - 1 if rng.random() < _TWINS_AT_DEAD_ENDS else 0
    for other in rng.sample(others, min(count, len(others))):
        listed, twins = add_twins(row, other, "fallback", 1, rng, context)
        if twins and other_routes(dead, listed.tools) == other_routes(dead, row.tools):
            row = _amended(listed, Claims(twins=row.perturbations[-1].claims.twins | twins))
    return with_near_miss(row, dead, rng, context)


def _amended(row: Trajectory, claims: Claims) -> Trajectory:
    *earlier, last = row.perturbations
    return replace(row, perturbations=(*earlier, last.amended(claims)))
