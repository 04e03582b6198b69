"""How the agent in a row behaves, so that injected turns can behave the same."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import singular
from perturb.schemas.analysis.purpose import known_verbs, purpose
from perturb.schemas.analysis.vocabulary import pattern, word_set
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Message, Tool, Trajectory

Language = Literal["en", "zh", "other"]

_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA = re.compile(r"[\u3040-\u30ff]")
_OTHER_SCRIPT = re.compile(r"[\u0370-\u1dff\u3040-\u30ff\uac00-\ud7af]")
_LATIN_WORD = re.compile(r"[a-z\u00df-\u024f\u1e00-\u1eff]+")
_THOUGHT_BLOCK = re.compile(r"\s*<(think\w*|thought\w*|reason\w*|scratch\w*)>(.*?)</\1>\s*", re.S)
_THOUGHT_LABEL = re.compile(r"(?:Thought|THOUGHT|Reasoning|思考)[:：] ?")
_REASON_FIRST = re.compile(
    r"(?i)\b(?:reasoning|think|thoughts?|explain)\b[^.\n]{0,60}\bbefore\b[^.\n]{0,30}\b(?:tool|call)"
    r"|\bbefore\b[^.\n]{0,30}\b(?:tool|call)[^.\n]{0,60}\b(?:reasoning|think|thoughts?|explain)\b"
)
# A false alarm only costs a row, so any denial in a sentence about parallel calls counts.
_ONE_CALL = re.compile(
    r"(?i)\b(?:one|single|1)\b[^.\n]{0,30}\b(?:at a time|at once|per (?:turn|message|response))"
    r"|(?:\bno|\bnot|never|n't|avoid)\b[^.\n]{0,40}\b(?:parallel|simultaneous)"
    r"|\b(?:parallel|simultaneous)[^.\n]{0,40}(?:\bnot|n't|forbid|disa|unsupported)"
)
_GAGS = ("hides_tools", "reply_format")
_FENCED = re.compile(r"\A```\w*\n(.*)\n```\Z", re.S)
_SAMPLE = 300  # characters of each message; enough to tell a language
_LONGEST_KEPT = 4000
_OFTEN = 15
_POLICY = 500  # characters
_MANY_TOOLS = 8


class Habits(Struct, frozen=True):
    """`speaks` is false where the agent answers only through a tool or as data, or may not
    speak of its tools. With `has_failure_policy`, its prompt may say what to do when a tool fails.
    """

    language: Language
    speaks: bool
    has_failure_policy: bool
    narrates: bool
    must_call_silently: bool
    thought_tag: str | None
    thought_language: Language
    thinks_before_replies: bool
    answer_tag: str | None
    question_tag: str | None


def language_of(text: str) -> Language:
    return (_kept_language if len(text) <= _LONGEST_KEPT else _language)(text)


def _language(text: str) -> Language:
    words = _LATIN_WORD.findall(text.lower())
    if not text.isascii():
        han, foreign = len(_HAN.findall(text)), len(_OTHER_SCRIPT.findall(text))
        if han + foreign > len(words):
            is_chinese = han > foreign and len(_KANA.findall(text)) * 10 < han
            old, new = (word_set("languages", script) for script in ("traditional", "simplified"))
            is_traditional = len(old.intersection(text)) > len(new.intersection(text))
            return "zh" if is_chinese and not is_traditional else "other"
    english = sum(map(word_set("languages", "english").__contains__, words))
    if not english and known_verbs().isdisjoint(map(singular, words)):
        return "other"  # "Bestellung 48213 stornieren" has no telling word of any language
    other = sum(map(word_set("languages", "other").__contains__, words))
    # Terse English has few function words, but a long text with almost none is not English.
    too_few = len(words) >= 20 and english * 20 < len(words)
    accented = sum(not word.isascii() for word in words)
    return "other" if max(other, accented) > english or too_few else "en"


# Each step of a recipe asks again, and rows share their tools.
_kept_language = lru_cache(maxsize=256)(_language)


def documentation_language(trajectory: Trajectory, tools: Sequence[Tool]) -> Language:
    """The language of these tools' descriptions, or the dialogue's if they have none."""
    described = " ".join(tool.description[:_SAMPLE] for tool in tools).strip()
    return language_of(described) if described else habits(trajectory).language


def split_thought(message: Message) -> tuple[str, str]:
    """A turn's private reasoning, from its field or its leading tag, and what it says aloud."""
    if "</" in message.content and (block := _THOUGHT_BLOCK.match(message.content)):
        return block[2].strip(), message.content[block.end() :]
    return message.reasoning or "", message.content.strip()


def narration_label(message: Message) -> str:
    """The "Thought: " or the like that opens what the turn says."""
    label = _THOUGHT_LABEL.match(split_thought(message)[1])
    return label[0] if label else ""


@cached_on_object
def must_reason(trajectory: Trajectory) -> bool:
    """Whether the opening orders ask for words before each call, or the agent labels such words."""
    opening = takewhile(lambda message: message.role != "assistant", trajectory.messages)
    return any(_REASON_FIRST.search(message.content) for message in opening) or any(
        narration_label(message) for message in trajectory.messages if message.tool_calls
    )


def has_written_policy(trajectory: Trajectory) -> bool:
    return sum(len(m.content) for m in trajectory.messages if m.role == "system") > _POLICY


@cached_on_object
def is_one_api(trajectory: Trajectory) -> bool:
    """Whether the tools are one house's own, and not a few picked from many vendors."""
    own = len({tool.source_name for tool in trajectory.tools})
    return own >= _MANY_TOOLS or has_written_policy(trajectory)


@cached_on_object
def must_call_singly(trajectory: Trajectory) -> bool:
    return any(_ONE_CALL.search(m.content) for m in trajectory.messages if m.role == "system")


@cached_on_object
def habits(trajectory: Trajectory) -> Habits:
    # An injected reaction follows the habits, and must not shift them for the next one.
    failed = trajectory.failed_results
    turns = [
        message
        for index, message in enumerate(trajectory.messages)
        if message.role == "assistant" and index - 1 not in failed
    ]
    calls = [split_thought(turn) for turn in turns if turn.tool_calls]
    replies = [split_thought(turn) for turn in turns if not turn.tool_calls]
    requests = [message.content for message in trajectory.messages if message.role == "user"]
    dialogue = requests[:4] + [said for _, said in replies[:4]]
    thoughts = [thought for thought, _ in calls + replies if thought]
    narration = [said for _, said in calls if said]
    blocks = (_THOUGHT_BLOCK.match(turn.content) for turn in turns if "</" in turn.content)
    is_machine_read = any(map(_is_data, (said for _, said in replies)))
    has_finish = any(purpose(tool).kind == "finish" for tool in trajectory.tools)
    system = "\n".join(m.content for m in trajectory.messages if m.role == "system")
    return Habits(
        language=language_of(" ".join(text[:_SAMPLE] for text in dialogue)),
        speaks=not (is_machine_read or has_finish or any(_says(system, rule) for rule in _GAGS)),
        has_failure_policy=_rules_on_failures(system),
        must_call_silently=_says(system, "silent_calls"),
        narrates=bool(narration) and 2 * len(narration) >= len(calls),
        thought_tag=next((block[1] for block in blocks if block), None),
        thought_language=language_of(" ".join(text[:_SAMPLE] for text in thoughts[:4])),
        thinks_before_replies=any(thought for thought, _ in replies or calls),
        answer_tag=_tag_in_use(trajectory, "answer"),
        question_tag=_tag_in_use(trajectory, "question"),
    )


@lru_cache(maxsize=64)
def _rules_on_failures(prompt: str) -> bool:
    """A prompt of some length in a language that we cannot read may hold any rule."""
    if len(prompt.encode()) > 120 and language_of(prompt[:_LONGEST_KEPT]) == "other":
        return True
    # Where the service is the product, as a phone company's is, its problems are the customer's.
    if prompt.lower().count("service") >= _OFTEN:
        prompt = re.sub(r"(?i)service(?=,? (?:\w+ ){0,2}problems\b)", "", prompt)
    return _says(prompt, "failure_policy")


def _is_data(reply: str) -> bool:
    fenced = _FENCED.match(reply)
    return jsontext.container(fenced[1] if fenced else reply) is not None


@lru_cache(maxsize=64)  # a corpus repeats its long system prompt
def _says(prompt: str, rule: str) -> bool:
    return bool(pattern(rule).search(prompt))


def _tag_in_use(trajectory: Trajectory, kind: str) -> str | None:
    """The tag that the agent wraps such turns in, or is told to."""
    texts = [m.content for m in trajectory.messages if m.role != "tool" and "</" in m.content]
    tags = sorted(word_set("tags", kind)) if texts else []
    return next((tag for tag in tags if any(f"</{tag}>" in text for text in texts)), None)
