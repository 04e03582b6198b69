"""Writes the refusal or the hand-off: what failed, what stands, and what the user can do."""

import re
from typing import Literal

from msgspec.structs import replace

from perturb.schemas.analysis.alternatives import id_to_ask_for, key_to_ask_for
from perturb.schemas.analysis.arguments import fits_schema, schema_at
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import has_handoff, is_known_write, purpose
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.model import Message, Tool, ToolCall, Trajectory
from perturb.transforms.editing.dead_ends import action_of, blocked_write, completed_writes
from perturb.transforms.editing.speech import Voice, gist_of, why_speechless
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import DECLINED
from perturb.transforms.language.mentions import Mention
from perturb.transforms.language.phrases import listed, parameter_label, phrase_table, spoken
from perturb.transforms.language.requests import is_request
from perturb.transforms.language.wording import join_sentences

_RECORD = re.compile(r"(?s)\A(.*?)(\w+ \S*\d\S*|)\Z")
_LONGEST_QUOTE, _SHORT_REPLY = 240, 50
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s|\Z)|[。！？]|\Z)\s*", re.S)


def refusal(
    voice: Voice,
    move: str,
    cause: str | None = None,
    mention: Mention | None = None,
    error: str = "",
) -> Message:
    """What failed, which of the writes that `voice` can see stand, and what the user can do."""
    trajectory = voice.trajectory
    slots = {"label": mention.label_for("agent")} if mention else {}
    parts = [voice.line(f"refuse.{move}", None, cause, error=gist_of(error), **slots)]
    has_failed = move in ("fatal", "lasting", "denied")
    is_cut_short = has_failed and not has_handoff(trajectory.tools)
    if is_cut_short and (goal := blocked_write(trajectory, voice.tool, voice.visible)):
        parts.append(voice.line("refuse.goal", goal=goal))
    is_undone = has_failed and has_handoff(trajectory.tools) and is_known_write(voice.tool)
    parts.append(writes_made(voice) or (voice.line("refuse.unchanged") if is_undone else ""))
    if has_handoff(trajectory.tools):
        parts.append(voice.line("refuse.handoff"))
    elif mention and len(mention.label.split()) <= 3:  # a long label twice is clumsy
        parts.append(voice.line("refuse.closing_value", **slots))
    elif move == "unknown" or (has_failed and not _is_terse(trajectory)):
        closing = DECLINED if cause == DECLINED else move.replace("lasting", "later")
        parts.append(voice.line(f"refuse.closing_{closing}"))
    text = join_sentences(parts, habits(trajectory).language)
    thought = {"label": mention.label} if mention else {}
    # The tag of an answer ends the task, and the user may yet find the value or take the offer.
    may_go_on = mention or move == "unknown" or has_handoff(trajectory.tools)
    is_open = may_go_on and habits(trajectory).question_tag
    kind: Literal["question", "answer"] = "question" if is_open else "answer"
    return voice.to_user(text, kind, f"refuse_{move}", cause, error, **thought)


def _is_terse(row: Trajectory) -> bool:
    """An agent whose replies are all one short sentence adds no courtesy to a refusal."""
    replies = [m.content for m in row.messages if m.role == "assistant" and not m.tool_calls]
    return bool(replies) and all(len(reply.encode()) <= _SHORT_REPLY for reply in replies)


def request_instead(voice: Voice, use: ToolUse, cause: str | None, error: str) -> Message | None:
    """Asks for another lookup's key, or the id that a dead one was to supply, if that helps."""
    row, language = voice.trajectory, habits(voice.trajectory).language
    if other_way := key_to_ask_for(row, use.step):
        tool, parameter = other_way
    elif found := id_to_ask_for(row, use.step):
        tool, parameter = row.tools_by_name[found[0].call.name], found[1]
    else:
        return None
    label = parameter_label(parameter, schema_at(tool, (parameter,)), language)
    label = label or phrase_table(language)["label"].format(spoken(name_words(parameter)))
    if other_way and has_handoff(row.tools):  # a service desk is looking for the user themselves
        label = re.sub(r"\Athe ", "your ", label)
    goal = Voice(row, tool, None, use.step.turn, voice.situation).action(language, True)
    move = "ask_other" if other_way else "ask_instead"
    ask = voice.line(f"refuse.{move}", label=label, goal=goal or "")
    parts = [voice.line("refuse.fatal", None, cause), writes_made(voice), ask]
    text = join_sentences(parts, language)
    return voice.to_user(text, "question", move, cause, error, label=label)


def writes_made(voice: Voice, bank: str = "refuse.writes") -> str:
    """The sentence on the writes that went through before what `voice` can see ends, if any."""
    row, language = voice.trajectory, habits(voice.trajectory).language
    done = dict.fromkeys(action_of(row, s, s.call) for s in completed_writes(row, voice.visible))
    # "Cancel order 1" and "cancel order 2" become "cancel order 1 and order 2".
    records: dict[str, list[str]] = {}
    for action in filter(None, done):
        head, record = _RECORD.findall(action)[0]
        records.setdefault(head, []).append(record)
    named = [head + listed(own, language) for head, own in records.items()]
    return voice.line(bank, done=listed(named, language)) if named else ""


def can_hand_off(row: Trajectory, use: ToolUse) -> bool:
    has_words = why_speechless(row) is None
    return has_words and _transfer(row, use.step.turn, "summary") is not None


def hand_off(voice: Voice, use: ToolUse, cause: str | None) -> Message:
    """The transfer, with a summary for the colleague. Its result is unknown, so it ends the row."""
    row, turn = voice.trajectory, use.step.turn
    call = _transfer(row, turn, _summary(voice, use, cause))
    assert call  # the caller has asked `can_hand_off`
    return replace(voice.before_call("hand_off", turn, cause), tool_calls=(call,))


def _transfer(row: Trajectory, turn: int, summary: str) -> ToolCall | None:
    """None if a required argument is neither free text nor one that an earlier call had."""
    earlier = {
        k: v for step in row.steps if step.turn <= turn for k, v in step.call.arguments.items()
    }
    for tool in (tool for tool in row.tools if purpose(tool).kind == "handoff"):
        notes = [name for name in tool.properties if _is_note(tool, name)]
        arguments = {name: earlier[name] for name in tool.required if name in earlier}
        arguments |= dict.fromkeys([n for n in notes if n in tool.required] or notes[:1], summary)
        if arguments.keys() >= set(tool.required) and fits_schema(tool, arguments):
            return ToolCall("", tool.name, arguments)
    return None


def _is_note(tool: Tool, parameter: str) -> bool:
    schema = schema_at(tool, (parameter,))
    is_text = schema.get("type", "string") == "string" and "enum" not in schema
    return is_text and not word_set("tools", "notes").isdisjoint(name_words(parameter)[-1:])


def _summary(voice: Voice, use: ToolUse, cause: str | None) -> str:
    row, language = voice.trajectory, habits(voice.trajectory).language
    table = phrase_table(language)
    action = re.sub(r"\byour\b", "their", voice.action(language, or_vague=True) or "")
    parts = [voice.line("summary.failed", None, cause, action=action)]
    if request := _request(row, use.step.turn):
        parts.insert(0, voice.line("summary.request", who=table["who"], request=request))
    return join_sentences([*parts, writes_made(voice, "summary.writes")], language)


def _request(row: Trajectory, turn: int) -> str:
    """The opening sentences of what the user first asked for."""
    texts = (message.content for message in row.messages[:turn] if message.role == "user")
    quote = ""
    for sentence in _SENTENCE.findall(" ".join(next(filter(is_request, texts), "").split())):
        if len(quote + sentence) > _LONGEST_QUOTE:
            break
        quote += sentence
    return quote.strip() if is_request(quote) else ""
