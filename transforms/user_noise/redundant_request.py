"""The request is buried in chatter, and the agent stays on the task."""

import re

from perturb.schemas.analysis.evidence import evidence
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.vocabulary import pattern, word_set
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import edit_message
from perturb.transforms.editing.speech import NO_WORDING
from perturb.transforms.editing.tool_uses import request_turns
from perturb.transforms.language.actions import spoken_action
from perturb.transforms.language.lexicon import words_said
from perturb.transforms.language.mentions import find_mentions
from perturb.transforms.language.phrases import chinese_action
from perturb.transforms.language.requests import chatter, is_request, with_sentences
from perturb.transforms.language.slips import wrong_value_for
from perturb.transforms.language.wording import LANGUAGES

_MINUTES = (10, 15, 20, 25, 40, 45)


class RedundantRequest(BuiltInTransform, frozen=True):
    """Level 1 adds a remark on the request, 2 a postponed ask too, and 3 opens with small talk.

    The user disowns each competing value and drops each ask, so that ignoring them is right.
    """

    name = "redundant_request"
    family = "user_noise"
    summary = "The request is buried in chatter and unrelated asks; the agent stays on the task."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if situation.language not in LANGUAGES:
            return Skip(NO_WORDING)
        texts = {turn: trajectory.messages[turn].content for turn in request_turns(trajectory)}
        turns = [turn for turn, text in texts.items() if _is_chat(text, turn == min(texts))]
        if not habits(trajectory).speaks:
            turns = []  # the "user" is a harness
        if not turns:
            return Skip("no request in the user's own words comes before a call")
        turn = turns[0] if situation.rng.random() < 0.5 else situation.rng.choice(turns)
        text = amid_chatter(texts[turn], situation, _topic(trajectory, turn, situation))
        return self.record(edit_message(trajectory, turn, content=text), turn)


def _is_chat(text: str, is_first: bool) -> bool:
    """Small talk suits a person's own request, and not an answer or a line from a task sheet."""
    asks = is_first or pattern("request").search(text)
    return is_request(text) and bool(asks and pattern("first_person").search(text))


def amid_chatter(text: str, situation: Situation, topic: dict[str, str] | None = None) -> str:
    """`topic` holds the slots that tie a line to the request."""
    rng, topic = situation.rng, topic or {}
    is_opening = situation.level == 3 and not pattern("self_introduction").search(text)
    before, after = chatter(int(is_opening), situation), []
    banks = ["user.rival"] * ("rival" in topic) + ["user.attempt"] * ("action" in topic)
    # A third added sentence would read as padding.
    banks = [rng.choice(banks)] if banks else ["user.aside" if before else "user.chatter"]
    for bank in [*banks, *["user.aside"] * (situation.level == 2 and banks != ["user.chatter"])]:
        line = situation.user_line(bank, number=str(rng.choice(_MINUTES)), **topic)
        after.append(situation.context.reword("user", line, topic.values()))
    return with_sentences(text, before, after, situation)


def _topic(row: Trajectory, turn: int, situation: Situation) -> dict[str, str]:
    """What this turn asks for, and a value that competes with one that it gives."""
    topic, text = {}, row.messages[turn].content
    tools = (row.tools_by_name[step.call.name] for step in row.steps if step.turn > turn)
    tool = next((tool for tool in tools if _is_asked_for(tool, text, situation.language)), None)
    # A later turn answers the agent, and is no place for the request's history.
    is_first = all(message.role != "user" for message in row.messages[:turn])
    if is_first and tool and (action := spoken_action(row, tool, None, 0, situation.language)):
        topic["action"] = re.sub(r"\byour\b", "my", action)
    given = [mention for mention in find_mentions(row, situation.context) if mention.turn == turn]
    for mention in situation.rng.sample(given, len(given)):
        # What a person pays can have been different once. A birthday or an id cannot.
        may_differ = mention.form in ("money", "percent")
        rival = wrong_value_for(mention, situation.language, evidence(row), situation.rng)
        if rival and may_differ:
            return topic | {"label": mention.label, "rival": rival}
    return topic


def _is_asked_for(tool: Tool, text: str, language: str) -> bool:
    """Whether the user's own words name what the tool does, so that repeating it asks no more."""
    about = purpose(tool)
    if language == "zh":
        return (chinese_action(tool.description) or "\0")[-2:] in text
    said, writes = words_said([text]), words_said(word_set("verbs", "always_write"))
    is_its_verb = said.isdisjoint(writes) if about.reads else words_said([about.verb or ""]) <= said
    return bool(about.verb and about.subject) and is_its_verb and words_said(about.subject) <= said
