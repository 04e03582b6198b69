"""Says what a call does as an agent would say it to its user: "cancel order W123"."""

import re
from itertools import islice

from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import Evidence
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.names import name_words, singular
from perturb.schemas.analysis.purpose import has_handoff, purpose
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.caching import cached_by_key, cached_on_object
from perturb.schemas.model import Tool, ToolCall, Trajectory
from perturb.transforms.language.lexicon import MOST_READ, words_said
from perturb.transforms.language.phrases import (
    action_phrase,
    is_quotable,
    object_text,
    phrase_table,
    spoken,
    value_kind,
)

_SPEAKERS = ("user", "assistant")
_ANY_RECORD = re.compile(r"\b(for|of|on|about) an? (?:specific |given |particular )?")


def spoken_action(
    trajectory: Trajectory, tool: Tool, call: ToolCall | None, visible: int, language: str
) -> str | None:
    """None if there are no plain words for it. It quotes only what was said before `visible`."""
    action = action_phrase(tool, language)
    if action is None:
        return None
    values = _said_values(call, _spoken(trajectory), visible) if call else {}
    if language == "zh":
        ids = [value for name, value in values.items() if value_kind(name) == "id"]
        return action + (phrase_table("zh")["value"].format(value=ids[0]) if len(ids) == 1 else "")
    about, table = purpose(tool), phrase_table("en")
    if not (about.verb and about.subject and action.endswith(object_text(tool))):
        # A description speaks of any record, and the agent of the user's.
        action = _ANY_RECORD.sub(r"\1 the ", re.split(table["method"], action)[0])
        return None if re.search(table["manual_word"], action) else action
    if not _has_plain_name(tool, trajectory, visible):
        return None
    if about.subject[0] in table["people"] and _is_own(trajectory, tool.name):
        rest = spoken(about.object[1:])
        own: str = table["own_account"] if about.reads else f"{about.verb} your {rest or 'account'}"
        return own
    action = re.sub(table["fetching"], table["look_up"], action)
    action = re.sub(table["needless"], "", action)
    return _with_record(action, tool, values) or action + _subject(tool, values)


@cached_on_object
def _spoken(trajectory: Trajectory) -> Evidence:
    """An agent that tags its answers reasons aloud, which the user does not read."""
    speakers = ("user",) if habits(trajectory).answer_tag else _SPEAKERS
    return Evidence([m.content if m.role in speakers else "" for m in trajectory.messages])


def _said_values(call: ToolCall, said: Evidence, visible: int) -> dict[str, str]:
    values = {
        name: text
        for name, value in call.arguments.items()
        if is_quotable(name, value)
        and said.seen_before((text := jsontext.scalar_text(value)).removeprefix("#"), visible)
    }
    places = {name for name in call.arguments if value_kind(name) == "place"}
    if places <= values.keys():
        return values
    # One end of a route would read as "flights in JFK".
    return {name: value for name, value in values.items() if name not in places}


def _has_plain_name(tool: Tool, trajectory: Trajectory, visible: int) -> bool:
    """False for `get_gdpdata`, and for `initiate_recovery_process`, whose last word is no verb."""
    about = purpose(tool)
    if name_words(tool.source_name)[-1] == about.verb != "search":
        return about.verb not in word_set("verbs", "also_nouns")
    if _has_noun_first(tool):
        return False
    if not tool.description or not (unknown := _undescribed_subject(tool)):
        return True
    said = ""
    for message in islice(trajectory.messages, visible):
        if message.role in _SPEAKERS and len(said := f"{said}{message.content}\n") > MOST_READ:
            break
    return unknown <= words_said([said])


@cached_on_object
def _has_noun_first(tool: Tool) -> bool:
    """`get_username_point_blank` gets "the username for a Point Blank ID"."""
    told, subject = [*map(singular, name_words(tool.description))], purpose(tool).subject
    ends = [told.index(word) for word in (subject[0], subject[-1]) if word in told]
    return len(ends) == 2 and ends[1] - ends[0] > len(subject)


@cached_on_object
def _undescribed_subject(tool: Tool) -> set[str]:
    return words_said(purpose(tool).subject[-1:]) - words_said([tool.description])


@cached_by_key
def _is_own(trajectory: Trajectory, name: str) -> bool:
    """A customer service agent (one with a hand-off) who deals with one person has the user."""
    uses = {repr(s.call.arguments) for s in trajectory.steps if s.call.name == name}
    return has_handoff(trajectory.tools) and len(uses) < 2


def _with_record(action: str, tool: Tool, values: dict[str, str]) -> str | None:
    """Names the record by the id of one of the tool's own nouns: "the flights for booking B12"."""
    about = purpose(tool)
    for name, value in values.items():
        noun = name_words(name)[:-1]
        if value_kind(name) != "id" or len(noun) != 1:
            continue
        if found := re.fullmatch(rf"(.*) the {re.escape(noun[0])}\b ?(.*)", action):
            verb, part = found.groups()
            record = f"{noun[0]} {value}"
            joint = "for" if about.reads else "on"
            is_whole = about.subject[-1] == noun[0]
            return f"{verb} {record}" if is_whole else f"{verb} the {part} {joint} {record}"
    return None


def _subject(tool: Tool, values: dict[str, str]) -> str:
    about, joints = purpose(tool), phrase_table("en")
    if "origin" in values and "destination" in values:
        return str(joints["route"].format(**values))
    last_word = singular(about.object[-1])
    kinds = {name: value_kind(name) for name in values}
    # The value that names the object comes first: the order's id, not the payment's.
    for name in sorted(values, key=lambda name: last_word not in name_words(name)):
        kind = kinds[name]
        if kind == "id" and name_words(name)[:-1] == (last_word,):
            kind = "named"
        elif about.verb in ("send", "forward") and (kind == "email" or name == "to"):
            kind = "recipient"
        elif about.verb == "search" and f"searched_{kind}" in joints:
            is_store = last_word in phrase_table("searched_in").split() and kind != "place"
            kind = "searched_for" if is_store else f"searched_{kind}"
        elif kind == "title" and name_words(name)[0] in ("first", "last"):
            continue
        elif not about.reads:
            # "Add the customer for kim@example.com" would misstate a call whose assignee that is.
            is_own_title = kind == "title" and (name in ("title", "subject") or last_word in name)
            kind = "made_title" if is_own_title else None
        if kind in joints and list(kinds.values()).count("place") < 2:
            return str(joints[kind].format(value=values[name]))
    return ""
