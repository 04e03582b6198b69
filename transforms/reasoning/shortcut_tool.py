"""One tool does the work of two dependent calls, and the agent takes it."""

from collections import Counter
from itertools import islice, pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import evidence
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.references import refers_to
from perturb.schemas.analysis.results import result_style
from perturb.schemas.call_ids import counter_ids
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.composites import composite_of, unwanted_composite
from perturb.transforms.editing.messages import renumber, splice
from perturb.transforms.editing.parameters import is_editable
from perturb.transforms.editing.speech import Voice, can_call_again
from perturb.transforms.editing.tool_uses import ToolUse, open_uses
from perturb.transforms.editing.toolbox import draw_distractors, insert_tools

_LONGEST_REMARK = 200  # a stock line cannot stand in for reasoning that is worked out


class _LookupPair(NamedTuple):
    """Two lookups in a row. The first one's result fixes the second one's `passed` arguments."""

    first: ToolUse
    second: ToolUse
    passed: list[str]


class ShortcutTool(BuiltInTransform, frozen=True):
    """At level 2 a composite that does too much is listed as well, and at 3 distractors too."""

    name = "shortcut_tool"
    family = "reasoning"
    summary = "A composite tool replaces two dependent calls, and the agent takes it."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        chains = _chains(trajectory, situation.context)
        for chain in situation.rng.sample(chains, len(chains)):
            tools = (chain.first.tool, chain.second.tool)
            if composite := composite_of(trajectory, *tools, chain.passed, situation):
                merged = _merge(trajectory, chain, composite, situation)
                added = draw_distractors(trajectory, 3 if self.level == 3 else 0, situation)
                added += unwanted_composite(trajectory, situation) if self.level > 1 else []
                merged = insert_tools(merged, [composite, *added], situation.rng)
                claims = Claims(
                    tool=composite.name,
                    merged=[chain.first.tool.name, chain.second.tool.name],
                    added=[tool.name for tool in (composite, *added)],
                )
                return self._label(merged, claims, chain.first.step.turn)
        return Skip("no lookup passes a unique value to the next")


def _chains(trajectory: Trajectory, context: Context) -> list[_LookupPair]:
    pairs = Counter(pairwise(step.call.name for step in trajectory.steps))
    chains = []
    for first, second in pairwise(open_uses(trajectory, context)):
        pair = (first.tool.name, second.tool.name)
        later = islice(trajectory.messages, second.step.turn + 2, None)
        if (
            second.step.turn == first.step.turn + 2
            and all(_can_merge(trajectory, use) for use in (first, second))
            # Taking the shortcut once and the long way later would teach neither.
            and pair[0] != pair[1]
            and pairs[pair] == 1
            and not any(refers_to(m.text, n) for m in later for n in pair)
            and can_call_again(trajectory, first.step.turn)
            and (passed := _passed(trajectory, first, second))
        ):
            chains.append(_LookupPair(first, second, passed))
    return chains


def _can_merge(trajectory: Trajectory, use: ToolUse) -> bool:
    is_brief = len(trajectory.messages[use.step.turn].text) < _LONGEST_REMARK
    is_plain = purpose(use.tool).kind == "ordinary" and is_editable(use.tool.parameters)
    return use.is_alone and use.reads and use.succeeded and is_brief and is_plain


def _passed(trajectory: Trajectory, first: ToolUse, second: ToolUse) -> list[str]:
    """The arguments that the first result leaves no choice about, if all others were known."""
    result, seen = first.step.result or "", evidence(trajectory)
    parsed: Any = jsontext.container(result)
    facts = list(jsontext.leaves(result.strip().strip('"') if parsed is None else parsed))
    passed = []
    for name, value in second.step.call.arguments.items():
        known = all(seen.seen_before(item, first.step.turn) for _, item in jsontext.leaves(value))
        if known and first.step.call.arguments.get(name, value) == value:
            continue
        places = {jsontext.keys_of(path)[-1:] for path, fact in facts if fact == value}
        rivals = {fact for path, fact in facts if jsontext.keys_of(path)[-1:] in places}
        if len(rivals) != 1:
            return []
        passed.append(name)
    return passed


def _merge(
    trajectory: Trajectory, chain: _LookupPair, composite: Tool, situation: Situation
) -> Trajectory:
    first, second = chain.first.step, chain.second.step
    own = {key: value for key, value in second.call.arguments.items() if key not in chain.passed}
    call = replace(first.call, name=composite.name, arguments=first.call.arguments | own)
    both = {}
    for number, use in enumerate((chain.first, chain.second), 1):
        key, text = "_".join(purpose(use.tool).object) or "result", use.step.result or ""
        parsed = jsontext.container(text)
        both[f"{key}_{number}" if key in both else key] = text if parsed is None else parsed
    # The agent's own reasons for the two calls are gone, so it speaks of the second one's goal.
    goal = replace(chain.second.tool, name=composite.name, origin=chain.second.tool.source_name)
    voice = Voice(trajectory, goal, None, first.turn, situation)
    speech = voice.before_call("shortcut", first.turn)
    answer = trajectory.messages[first.turn + 1]
    content = result_style(trajectory).dumps(both)
    turns = [
        replace(speech, tool_calls=(call,)),
        replace(answer, content=content, name=answer.name and composite.name),
    ]
    ids = [step.call.id for step in trajectory.steps]
    merged = splice(trajectory, first.turn, first.turn + 4, turns)
    return renumber(merged, counter_ids(ids, len(ids) - 1))
