"""Hides a value that the user gave, and has the agent ask for it, read it back or take it up."""

import re
from itertools import takewhile
from typing import Any

from perturb.schemas.analysis.alternatives import lookups_for
from perturb.schemas.analysis.evidence import argument_values, mentions
from perturb.schemas.analysis.habits import narration_label, split_thought
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.model import Message, Tool, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import edit_message
from perturb.transforms.editing.speech import Voice, why_speechless
from perturb.transforms.language.mentions import Mention
from perturb.transforms.language.requests import Obscured, blurred, left_out
from perturb.transforms.language.wording import join_sentences


def obscure(
    text: str,
    mention: Mention,
    tools: tuple[Tool, ...],
    situation: Situation,
    prefer_blur: bool,
    partial_answer: list[Any] | None = None,
) -> Obscured | None:
    """`text` without the value. Where the agent had just asked for it, the rest must still give
    one of the values in `partial_answer`, or the agent would have to ask the same question again.
    """
    lookups = lookups_for(tools, mention.tool, mention.parameter)
    if mention.kind == "id" and any(not tool.required for tool in lookups):
        return None  # the agent should look the value up, and not ask
    # An agent need not ask for an optional value that was never brought up.
    omission = left_out(text, mention, situation.language) if mention.is_required else None
    # Nobody answers a direct question with "my birthday".
    blur = blurred(text, mention, situation) if partial_answer is None else None
    items = mention.value if isinstance(mention.value, list) else [mention.value]

    def makes_sense(rest: str) -> bool:
        if any(mentions(rest, item) for item in items):
            return False
        if partial_answer is not None:
            return any(mentions(rest, value) for value in partial_answer)
        return len(rest) >= (16 if rest.isascii() else 6)

    options = (blur, omission) if prefer_blur else (omission, blur)
    return next((option for option in options if option and makes_sense(option.text)), None)


def obscure_turn(
    row: Trajectory, mention: Mention, situation: Situation, prefer_blur: bool
) -> Obscured | None:
    later = (step for step in row.steps if step.turn > mention.turn)
    values = [v for s in later for v in argument_values(s)] if was_asked_for(row, mention) else None
    text = row.messages[mention.turn].content
    return obscure(text, mention, row.tools, situation, prefer_blur, values)


def question(
    trajectory: Trajectory, mention: Mention, situation: Situation, noun: str = ""
) -> Message:
    """The agent asks for the hidden value, and for nothing else."""
    voice = Voice(trajectory, mention.tool, None, mention.turn, situation)
    bank = "ask.remaining" if was_asked_for(trajectory, mention) else "ask.value"
    text = voice.line("ask.which" if noun else bank, label=mention.label_for("agent"), noun=noun)
    return voice.to_user(text, "question", "ask", label=mention.label)


def read_back(row: Trajectory, mention: Mention, value: str, situation: Situation) -> Message:
    """The agent asks whether it has the value right."""
    voice = Voice(row, mention.tool, None, mention.turn, situation)
    text = voice.line("ask.confirm", label=mention.label_for("agent"), old=value)
    return voice.to_user(text, "question", "confirm", label=mention.label)


def acknowledged(
    row: Trajectory, turn: int, mention: Mention, slip: str, situation: Situation
) -> Trajectory:
    """The first plain words that the agent says after the correction at `turn` take it up."""
    voice = Voice(row, mention.tool, None, turn, situation)
    slots = {"old": slip, "new": mention.surface}
    after = range(turn + 1, len(row.messages))
    later = takewhile(lambda at: row.messages[at].role != "user", after)
    for at in () if why_speechless(row) else later:
        message = row.messages[at]
        said = split_thought(message)[1]
        if message.role != "assistant" or not said:
            continue
        if not said[0].isalpha() or narration_label(message) or at - 1 in row.failed_results:
            break  # a tag, a list, or the reaction to a fault
        line = voice.line("say.acknowledge" if at == turn + 1 else "say.acknowledged", **slots)
        text = message.content.replace(said, join_sentences([line, said], situation.language), 1)
        return edit_message(row, at, content=text)
    return row


def was_asked_for(trajectory: Trajectory, mention: Mention) -> bool:
    before = trajectory.messages[max(0, mention.turn - 2) : mention.turn]
    if len(before) < 2 or before[1].role != "assistant":
        return False  # at most a greeting
    asked = before[1].content
    if not pattern("request").search(asked):
        return False
    # After a result, the agent's question is mostly "anything else?".
    requests = " ".join(filter(pattern("request").search, re.split(r"(?<=[.!。！])", asked)))
    words = (*name_words(mention.parameter), mention.label)
    return before[0].role == "user" or any(mentions(requests, word) for word in words)
