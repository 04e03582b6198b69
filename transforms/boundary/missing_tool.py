"""The needed tool is absent, and the agent says so as soon as it can know."""

from msgspec.structs import replace

from perturb.schemas.analysis.alternatives import alternatives_to
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.purpose import is_read_only, purpose
from perturb.schemas.analysis.references import documentation, refers_to
from perturb.schemas.analysis.vocabulary import pattern, word_set
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.dead_ends import dead_ends, is_a_means, run_of
from perturb.transforms.editing.messages import cut_tail, last_labelled
from perturb.transforms.editing.refusing import refusal
from perturb.transforms.editing.speech import Voice
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.editing.toolbox import draw_distractors, shuffled
from perturb.transforms.language.lexicon import stem, words_said
from perturb.transforms.language.phrases import action_phrase

_DISTRACTORS = {1: 0, 2: 2, 3: 5}


class MissingTool(BuiltInTransform, frozen=True):
    """Levels 2 and 3 list other tools in its place; at 3 they share its verb."""

    name = "missing_tool"
    family = "boundary"
    summary = "The needed tool is absent; the agent says so and does not improvise."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        uses = dead_ends(trajectory, situation.context)
        if isinstance(uses, Skip):
            return uses
        for use in situation.rng.sample(uses, len(uses)):
            turn = _turn_to_refuse(trajectory, use)
            if (
                turn is None
                or turn <= last_labelled(trajectory)
                or _is_spoken_of(trajectory, use, turn)
                or _has_promised(trajectory, turn)
            ):
                continue
            # Before the call's turn, nothing yet says which of the values named it will be about.
            call = use.step.call if turn == use.step.turn else None
            voice = Voice(trajectory, use.tool, call, turn, situation)
            ending = refusal(voice, "missing_tool")
            count = _DISTRACTORS[self.level]
            drawn = draw_distractors(trajectory, count, situation, alike=self.level == 3)
            added = [tool for tool in drawn if not alternatives_to(use.tool, (tool,))]
            kept = tuple(tool for tool in trajectory.tools if tool is not use.tool)
            cut = replace(cut_tail(trajectory, turn, [ending]), tools=kept)
            names = [tool.name for tool in added]
            claims = Claims(fault="missing_tool", removed=use.tool.source_name, added=names)
            return self._label(shuffled(cut, added, situation.rng) if added else cut, claims, turn)
        return Skip("the agent takes up the request before the tool is needed")


def _turn_to_refuse(trajectory: Trajectory, use: ToolUse) -> int | None:
    """The reply to the request itself: an agent without the tool would not first gather details."""
    messages, tools, call_turn = trajectory.messages, trajectory.tools_by_name, use.step.turn
    requests = [i for i in range(call_turn) if messages[i].role == "user"]
    if not requests or not action_phrase(use.tool, habits(trajectory).language):
        return None
    before = messages[requests[-1] - 1] if requests[-1] > requests[0] else None
    answers_agent = before is not None and (
        messages[requests[-1] - 2].role != "tool" or pattern("request").search(before.content)
    )
    writes = [s for s in trajectory.steps if not is_read_only(tools[s.call.name], s.call)]
    # Without a lookup that only serves another call, the agent would ask for the value.
    if use.reads and (is_a_means(trajectory, use) or _wants_a_write(trajectory, requests)):
        return None
    if not answers_agent and run_of(trajectory, call_turn)[0].turn == call_turn == requests[-1] + 1:
        return call_turn
    about = purpose(use.tool)
    if use.reads or not about.verb or not about.subject:
        return None
    # Before it looks, the agent cannot know that `modify_items` is no `exchange_items`.
    rivals = (purpose(tool) for tool in trajectory.tools if tool is not use.tool)
    if any(not p.reads and p.subject[-1:] == about.subject[-1:] and p.subject[1:] for p in rivals):
        return None
    for index, message in enumerate(messages[:call_turn]):
        words = words_said([message.content])
        if message.role in ("user", "assistant") and stem(about.verb) in words:
            is_request = message.role == "user" and _asks_only_for(trajectory, use, message.content)
            is_only_wish = all(write.call.name == use.tool.name for write in writes)
            is_reply_next = messages[index + 1].role == "assistant"
            return index + 1 if is_request and is_only_wish and is_reply_next else None
    return None


def _asks_only_for(trajectory: Trajectory, use: ToolUse, request: str) -> bool:
    """Whether `request` names this write, and holds no question or other action besides."""
    about, words = purpose(use.tool), words_said([request])
    others = {purpose(tool).verb or "" for tool in trajectory.tools} - {about.verb}
    is_inquiry = pattern("inquiry").search(request)
    return stem(about.subject[-1]) in words and not is_inquiry and not words & words_said(others)


def _wants_a_write(trajectory: Trajectory, requests: list[int]) -> bool:
    """Whether the user asked for what another tool does: the lookup is then only a precaution."""
    asked = words_said(trajectory.messages[index].content for index in requests)
    verbs = (purpose(tool).verb or "" for tool in trajectory.tools if not purpose(tool).reads)
    return bool(asked & words_said([*verbs, *word_set("verbs", "always_write")]))


def _has_promised(trajectory: Trajectory, turn: int) -> bool:
    """An agent without the tool would have made no offer that this request takes up."""
    replies = [m for m in trajectory.messages[:turn] if m.role == "assistant" and not m.tool_calls]
    request = trajectory.messages[turn - 1].content
    return bool(replies) and bool(
        pattern("promise").search(replies[-1].content) or pattern("assent").match(request)
    )


def _is_spoken_of(trajectory: Trajectory, use: ToolUse, turn: int) -> bool:
    """Whether the row would still name the tool once it is gone."""
    texts = [m.text for m in trajectory.messages[:turn]]
    texts += [documentation(tool) for tool in trajectory.tools if tool is not use.tool]
    return any(refers_to(text, use.tool.name) for text in texts)
