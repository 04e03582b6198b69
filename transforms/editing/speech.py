"""Builds the agent's injected turns in the row's own manner: language, tags, reasoning, silence."""

import re
from functools import partial
from typing import Literal

from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import (
    habits,
    must_call_singly,
    must_reason,
    narration_label,
    split_thought,
)
from perturb.schemas.analysis.names import is_plain_word
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.language.actions import spoken_action
from perturb.transforms.language.phrases import phrase_table
from perturb.transforms.language.wording import LANGUAGES, built_in_banks, join_sentences

NO_WORDING = "there is no wording in the row's language"
_LONGEST_QUOTE = 80  # characters
_ERROR_SENTENCES = re.compile(r"[\r\n]|</?\w+>|(?<=\w\.) (?=[A-Z])")
_WRAPPING = re.compile(r"\AError(?: executing tool \S+)?: | for url: \S+")
_CODE = re.compile(
    r"\b(?:[45]\d\d(?: [A-Z][a-z]+)+|[A-Z]\w+(?:Error|Exception)"
    r"|E(?!RR)[A-Z]{4,}|[A-Z]+(?:_[A-Z]+)+)\b"
    r'|(?<=: ")[a-z]+(?:_[a-z]+)+(?=")|(?<=error: )[45]\d\d\b'
)


def marked(name: str) -> str:
    """A name as injected text writes it. Backticks let a later rename find a plain word."""
    return f"`{name}`" if is_plain_word(name) else name


def can_call_again(trajectory: Trajectory, turn: int) -> bool:
    thinks, narrates = _manner(trajectory, turn)
    style = habits(trajectory)
    if not (thinks or narrates) and must_reason(trajectory):
        return False  # it would copy the source's lapse
    if len(trajectory.messages[turn].tool_calls) > 1 and must_call_singly(trajectory):
        return False
    return (not thinks or style.thought_language in LANGUAGES) and (
        not narrates or style.language in LANGUAGES
    )


def narrates(trajectory: Trajectory, turn: int) -> bool:
    """Whether the agent says something when it calls again after `turn`."""
    return _manner(trajectory, turn)[1]


def why_speechless(trajectory: Trajectory) -> str | None:
    """Why the agent cannot address the user in this row, or None if it can."""
    style = habits(trajectory)
    if not style.speaks:
        return "the agent may not speak freely to the user"
    thoughts_fit = not style.thinks_before_replies or style.thought_language in LANGUAGES
    return None if style.language in LANGUAGES and thoughts_fit else NO_WORDING


class Voice:
    """The agent's lines about one call. `visible` ends the messages that they may draw on."""

    def __init__(
        self,
        trajectory: Trajectory,
        tool: Tool,
        call: ToolCall | None,
        visible: int,
        situation: Situation,
    ) -> None:
        self.trajectory, self.tool, self._call, self.visible = trajectory, tool, call, visible
        self.situation = situation
        self._style = habits(trajectory)

    def line(
        self, bank: str, language: str | None = None, cause: str | None = None, **slots: str
    ) -> str:
        """A line of `bank`, with the slots that describe the call filled in."""
        language = language or self._style.language
        situation, name = self.situation, marked(self.tool.name)
        reason = f"reason.{cause}"
        if reason not in built_in_banks(language):
            # Built-in lines before a call, and thoughts, can do without a reason.
            is_own = situation.context.wording.has_own(bank, language)
            reason = (
                "" if bank.startswith(("say.", "think.")) and not is_own else "reason.tool_error"
            )
        why = situation.line(reason, language, error=slots.get("error")) if reason else None
        values = {
            "tool": name,
            "action": self.action(language, or_vague=not bank.startswith(("ask.", "think."))),
            "reason": why,
        }
        text = situation.line(bank, language, **(values | slots))
        return situation.context.reword("agent", text, [name.strip("`"), *slots.values()])

    def action(self, language: str, or_vague: bool = False) -> str | None:
        """What the call does. With `or_vague`, "do that" where there are no plain words for it."""
        action = spoken_action(self.trajectory, self.tool, self._call, self.visible, language)
        vague = "some_read" if purpose(self.tool).reads else "some_write"
        return action or (phrase_table(language)[vague] if or_vague else None)

    def before_call(
        self, move: str, turn: int, cause: str | None = None, error: str = "", **slots: str
    ) -> Message:
        """A turn without its calls, as talkative as the turn at `turn`. Thoughts quote `error`."""
        thinks, narrates = _manner(self.trajectory, turn)
        style, label = self._style, narration_label(self.trajectory.messages[turn])

        reasoning = partial(self._reasoning, move, turn, cause, error, slots)
        thought, said = reasoning(style.thought_language) if thinks else "", ""
        if narrates:
            is_aloud = style.speaks and not thinks and (label or style.answer_tag)
            if is_aloud:
                said = reasoning(style.language)
            else:
                said = self.line(f"say.{move}", None, cause, **slots)
        return self._turn(thought, said and label + said, turn)

    def _reasoning(
        self,
        move: str,
        turn: int,
        cause: str | None,
        error: str,
        slots: dict[str, str],
        language: str,
    ) -> str:
        """What came back, if it was an error, and then what to do about it."""
        gist = gist_of(error) or _code_of(error)
        is_again = turn - 1 in self.trajectory.failed_results
        bank = "failed_again" if is_again else "error" if gist else "failed"
        seen = self.line(f"think.{bank}", language, error=gist) if error else ""
        plan = self.line(f"think.{move}", language, cause, error=gist, **slots)
        return join_sentences([seen, plan], language)

    def to_user(
        self,
        text: str,
        kind: Literal["answer", "question"],
        move: str,
        cause: str | None = None,
        error: str = "",
        **slots: str,
    ) -> Message:
        """A turn that says `text`, after the thought `think.<move>` where the agent thinks."""
        style, thought = self._style, ""
        reasoning = partial(self._reasoning, move, self.visible, cause, error, slots)
        if tag := style.answer_tag if kind == "answer" else style.question_tag:
            text = f"<{tag}>{text}</{tag}>"
            if style.narrates and not style.thinks_before_replies:  # it reasons aloud, then tags
                first = next(m for m in self.trajectory.messages if m.role == "assistant")
                text = f"{narration_label(first)}{reasoning(style.language)}\n\n{text}"
        if style.thinks_before_replies:
            thought = reasoning(style.thought_language)
        return self._turn(thought, text, self.trajectory.steps[0].turn)

    def _turn(self, thought: str, said: str, like: int) -> Message:
        weight = None if self.trajectory.messages[like].weight is None else 1
        if tag := thought and self._style.thought_tag:
            content = f"<{tag}>\n{thought}\n</{tag}>\n\n{said}".rstrip()
            return Message("assistant", content, weight=weight)
        return Message("assistant", said, reasoning=thought or None, weight=weight)


def gist_of(error: str) -> str:
    """What an error opens with, or nothing if a person would not quote it.

    Later sentences are often a framework's own advice, which says nothing of this error.
    """
    parsed = jsontext.container(error)
    texts = [error] if parsed is None else map(str, jsontext.scalars(parsed))
    sentences = _ERROR_SENTENCES.split(max(texts, key=_wordiness, default=""))
    first = _WRAPPING.sub("", next(filter(str.strip, sentences), ""))
    for gist in (first, max(re.split(r": |\b\w+ = |\('|'\)", first), key=_wordiness)):
        is_words = " " in gist or not gist.isascii() or (gist.istitle() and len(gist) > 8)
        is_prose = is_words and not re.search(r"[/{}()\[\]=]", gist)
        if is_prose and len(gist) <= _LONGEST_QUOTE:
            return gist.strip(" .。").replace('"', "'")
    return ""


def _code_of(error: str) -> str:
    """A status, an exception or a code, which a thought can quote from an error with no prose."""
    code = _CODE.search(error)
    return code[0] if code else ""


def _wordiness(text: str) -> tuple[int, int]:
    words = [word for word in text.split() if word.strip(".,:;!'\"").isalpha()]
    return len(words), len("".join(words)) or len(text)


def _manner(trajectory: Trajectory, turn: int) -> tuple[bool, bool]:
    """Whether a call made again after `turn` comes with reasoning, and with narration."""
    thought, said = split_thought(trajectory.messages[turn])
    style = habits(trajectory)
    return bool(thought), bool(said) and style.narrates and not style.must_call_silently
