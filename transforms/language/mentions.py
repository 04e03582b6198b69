"""Finds where a user gave a value that a later call needs, and that nothing else supplies."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import schema_at
from perturb.schemas.analysis.evidence import argument_text, argument_values, evidence
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.caching import cached_by_key, cached_on_object
from perturb.schemas.model import Step, Tool, Trajectory
from perturb.transforms.context import Context
from perturb.transforms.language.dates import ANY_MONTH, MONTHS, date_pattern
from perturb.transforms.language.documents import LONGEST_TURN, parse
from perturb.transforms.language.phrases import is_personal, parameter_label, value_kind

if TYPE_CHECKING:
    from spacy.tokens import Span

Form = Literal["money", "percent", "number", "date", "list", "name", "text"]

_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "《": "》", "`": "`"}
_ENTITY_KINDS = {"GPE": "place", "LOC": "place", "ORG": "company", "PERSON": "person"}
_LIST_JOINT = r"(?:,? and |, |、|和|，)"
_GLOSS = re.compile(r"(?: \w+)?(?: \(|, (?:me|my \w+ and|that is|that's|i\.e|which is|meaning)\b)")
_PROPER = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}")
_NOT_AFTER = r"(?<![A-Za-z0-9_@/])(?<![A-Za-z0-9][.:,-])"
_NOT_BEFORE = r"(?![A-Za-z0-9_@/]|[.:,'’-][A-Za-z0-9])"
_STARTS_THERE = re.compile(_NOT_AFTER + ".+", re.DOTALL)
_ENDS_THERE = re.compile(_NOT_BEFORE)
_ODD_CASE = re.compile("[\u0130\u0131\u017f\u212a]")  # a pattern takes these for i, s and k


class Mention(NamedTuple):
    """`text[start:end]` of user turn `turn` gives `value`, with its quotes or currency sign."""

    start: int
    end: int
    bare_start: int  # of the value itself
    sentence: tuple[int, int]
    surface: str
    form: Form
    kind: str | None
    tool: Tool
    parameter: str
    value: Any
    schema: dict[str, Any]
    label: str
    is_required: bool
    is_personal: bool
    turn: int = 0
    step: Step | None = None  # None in a live request, whose call is still to come
    is_direct: bool = True  # the call follows before the user speaks again

    def label_for(self, speaker: Literal["agent", "user"]) -> str:
        """The label "the user ID" is "your user ID" to the agent, and "my user ID" to the user."""
        owner = "your" if speaker == "agent" else "my"
        return owner + self.label.removeprefix("the") if self.is_personal else self.label


def find_mentions(trajectory: Trajectory, context: Context) -> list[Mention]:
    language = habits(trajectory).language
    # Values that an earlier perturbation moved, and the turns round them, are left alone.
    positions = [p.position for p in trajectory.perturbations if p.family == "user_noise"]
    labelled = {at + offset for at in positions if at is not None for offset in (-2, 0, 2)}
    turns = [i for i, message in enumerate(trajectory.messages) if message.role == "user"]
    found: dict[tuple[int, int], Mention] = {}
    tried = set()
    for step in trajectory.steps:
        tool = trajectory.tools_by_name[step.call.name]
        asked = bisect(turns, step.turn)
        for parameter, value in step.call.arguments.items():
            turn = _turn_that_gives(trajectory, step, value) if asked else None
            given = (turn, tool.name, parameter, repr(value))
            if turn is None or turn in labelled or given in tried:
                continue
            tried.add(given)
            text, arguments = trajectory.messages[turn].content, argument_text(trajectory)
            if mention := mention_in(text, tool, parameter, value, arguments, language, context):
                placed = mention._replace(turn=turn, step=step, is_direct=turn == turns[asked - 1])
                found.setdefault((turn, mention.bare_start), placed)
    return list(found.values())


def mention_in(
    text: str,
    tool: Tool,
    parameter: str,
    value: Any,
    arguments: str,
    language: str,
    context: Context,
) -> Mention | None:
    """The one place where `text` gives `value`. `arguments` holds all that the calls need."""
    schema, date = schema_at(tool, (parameter,)), date_pattern(value)
    if (
        not purpose(tool).does_task
        or value == schema.get("default")
        or len(text) > LONGEST_TURN
        or not _items(value)
        or (label := parameter_label(parameter, schema, language)) is None
    ):
        return None
    matches = [*_literal_matches(text, _items(value)), *(date.finditer(text) if date else ())]
    if len(matches) != 1:
        return None
    (match,) = matches
    span = parse(text, language, context.spacy_model).char_span(*match.span())
    if span is None or not _stands_alone(span) or _is_inside_quotation(text, match.start()):
        return None
    start, end, form = _widened(text, match, value)
    if _is_given_away(arguments, text, start, end, form):
        return None
    entity = next((e.label_ for e in span.ents if len(e) == len(span)), "")
    return Mention(
        start=start,
        end=end,
        bare_start=match.start(),
        sentence=(min(start, span.sent.start_char), max(end, span[-1].sent.end_char)),
        surface=text[start:end],
        form=form,
        kind=value_kind(parameter) or _ENTITY_KINDS.get(entity),
        tool=tool,
        parameter=parameter,
        value=value,
        schema=schema,
        label=label,
        is_required=parameter in tool.required,
        is_personal=is_personal(parameter, label, text[span.sent.start_char : start]),
    )


def _items(value: Any) -> list[Any]:
    """The words or numbers that a user would say for `value`; none if it is of another type."""
    items = value if isinstance(value, list) else [value]
    return items if all(type(item) in (str, int, float) and item != "" for item in items) else []


def _turn_that_gives(trajectory: Trajectory, step: Step, value: Any) -> int | None:
    """The turn in which the value is first said, if the user says it before the call."""
    items = _items(value)
    if not items or argument_values(step).count(items[0]) > 1:
        return None  # there is no telling which parameter the user meant
    seen = evidence(trajectory)
    firsts = [first for item in items if (first := seen.first_seen(item)) is not None]
    if date := date_pattern(value):
        firsts.append(_first_dated(trajectory, date))
    first = min([*firsts, step.turn])
    return first if trajectory.messages[first].role == "user" else None


@cached_by_key
def _first_dated(trajectory: Trajectory, date: re.Pattern[str]) -> int:
    """The first message that spells the date out, or else the dialogue's end."""
    found = (index for index, text in _dated(trajectory) if date.search(text))
    return next(found, len(trajectory.messages))


@cached_on_object
def _dated(trajectory: Trajectory) -> list[tuple[int, str]]:
    texts = enumerate(message.content for message in trajectory.messages)
    return [(index, text) for index, text in texts if ANY_MONTH.search(text)]


def _literal_matches(text: str, items: list[Any]) -> Iterator[re.Match[str]]:
    def spelling(item: Any) -> str:
        plain = re.escape(jsontext.scalar_text(item))
        if isinstance(item, str):
            return plain
        grouped = f"{int(item):,}" if item == int(item) else f"{item:,}"
        return rf"(?:{plain}|{re.escape(grouped)})(?:\.0+)?"

    value, *more = items
    if not more and isinstance(value, str) and value.isascii() and not _ODD_CASE.search(text):
        return _whole_matches(text, value.lower())
    joined = _LIST_JOINT.join(map(spelling, items))
    return re.finditer(_NOT_AFTER + joined + _NOT_BEFORE, text, re.IGNORECASE)


def _whole_matches(text: str, value: str) -> Iterator[re.Match[str]]:
    """The same for one text. Compiling a pattern for each value costs more than all the rest."""
    lower, start = text.lower(), 0
    while (start := lower.find(value, start)) >= 0:
        end = start + len(value)
        if _ENDS_THERE.match(text, end) and (match := _STARTS_THERE.match(text, start, end)):
            yield match
            start = end
        else:
            start += 1


def _is_given_away(arguments: str, text: str, start: int, end: int, form: Form) -> bool:
    """Whether other words imply the value: "2 guests, my wife and me", "Paris, for the Louvre"."""
    if _GLOSS.match(text, end):
        return True
    if form != "name" or not text[start:end].replace(" ", "").isalpha():
        return False
    line = text[:start].rpartition("\n")[2] + "x" + text[end:].partition("\n")[0]
    names = (name for name in _PROPER.findall(line) if name not in MONTHS)
    return any(name.lower() not in arguments.lower() for name in names)


def _stands_alone(span: Span) -> bool:
    """False where a trained model sees the value as a mere part of a longer name."""
    if not span.doc.has_annotation("DEP") or span[0].like_num or span.doc.lang_ != "en":
        return True
    chunks = (c for c in span.sent.noun_chunks if c.start <= span.start and span.end <= c.end)
    names = (e for e in span.sent.ents if e.label_ in _ENTITY_KINDS and len(e) > len(span))
    is_part_of_name = any(name.start <= span.start < name.end for name in names)
    return not is_part_of_name and all(c.root.i < span.end or c.root.is_lower for c in chunks)


def _is_inside_quotation(text: str, at: int) -> bool:
    """Whether `at` lies in the middle of quoted text or code, which must stay as it is."""
    before = text[: max(0, at - 1)]
    is_open = before.count('"') % 2 or before.count("```") % 2
    return bool(is_open) or before.count("“") > before.count("”")


def _widened(text: str, match: re.Match[str], value: Any) -> tuple[int, int, Form]:
    start, end = match.span()
    before, after = text[start - 1 : start], text[end : end + 1]
    form: Form = "list" if isinstance(value, list) and len(value) > 1 else "text"
    if date_pattern(value):
        form = "date"
    elif type(value) in (int, float):
        if before and before in "$€£¥":
            return start - 1, end, "money"
        return (start, end + 1, "percent") if after == "%" else (start, end, "number")
    elif form == "text" and (match[0][0].isupper() or re.search(r"[\d@]|\w\.\w", match[0])):
        form = "name"
    if before == "#":
        return start - 1, end, form
    # American style puts the full stop inside the quotes; such a value is left alone.
    if before in _QUOTES and after == _QUOTES[before]:
        return start - 1, end + 1, "name" if form == "text" else form
    return start, end, form
