"""Turns one parsed record of any known dialect into a well-formed `Source`.

A dialect is a layout or a markup. One of `layouts/` reads the record's fields into a draft. Those
of `markups/` then lift out the tools and calls that its text spells, `soundness` checks it, and
`normalise` finishes it. `tools/` reads tool definitions, and `writers/` goes the other way, for
exports. `traces/` finds the drafts in a trace or an agent's log, one for each agent.
"""

import sys
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft, Record
from perturb.schemas.dialects.cut_replies import read_uncut
from perturb.schemas.dialects.envelope import locate, with_fields
from perturb.schemas.dialects.layouts import LAYOUTS, detect_layout, own_rows
from perturb.schemas.dialects.layouts.llamaindex import split_store
from perturb.schemas.dialects.layouts.tau2 import split_simulations
from perturb.schemas.dialects.markups import MARKUPS
from perturb.schemas.dialects.normalise import normalise
from perturb.schemas.dialects.replies import clean_replies, join_turns
from perturb.schemas.dialects.soundness import check
from perturb.schemas.dialects.tools.definitions import read_tool_list
from perturb.schemas.dialects.traces import Conversation, read_trace
from perturb.schemas.errors import RecordError, unknown_choice
from perturb.schemas.model import Message, Source, Tool

__all__ = ["DIALECTS", "dialect_named", "read_record", "read_tool_list", "split_document"]

_LAYOUTS = {layout.name: layout for layout in LAYOUTS}
_MARKUPS = {markup.name: markup for markup in MARKUPS}
DIALECTS = tuple(sorted({*_LAYOUTS, *_MARKUPS, own_rows.NAME}))


def dialect_named(name: str) -> str:
    """`name`, or a `UsageError` that lists the dialects."""
    if name not in DIALECTS:
        raise unknown_choice("dialect", name, DIALECTS)
    return name


def split_document(document: Any) -> list[Any] | None:
    """What `read_record` takes from a document that holds many dialogues, or else None."""
    is_object = isinstance(document, dict)
    records = is_object and (split_simulations(document) or split_store(document))
    return records or read_trace(document)


def read_record(
    record: Any,
    *,
    dialect: str | None = None,
    tools: Sequence[Tool] = (),
    messages_field: str | None = None,
    tools_field: str | None = None,
    max_messages: int = sys.maxsize,
) -> Source:
    """Read a record, or raise `RecordError`. `tools` defines what the record itself does not.

    Naming a layout as the `dialect` also leaves any markup in the text as it is.
    """
    if dialect:
        dialect_named(dialect)
    if not isinstance(record, dict | Conversation):
        raise RecordError("unknown_dialect", "the record is not a JSON object")
    try:
        if isinstance(record, Conversation):
            return _finish(_draft_of(record), record.dialect, dialect, tools, max_messages)
        return _read(with_fields(record, messages_field, tools_field), dialect, tools, max_messages)
    except RecursionError:
        raise RecordError("too_deep", "a value is nested too deeply to read") from None
    except UnicodeEncodeError:
        raise RecordError("bad_text", "the text holds half of a surrogate pair") from None


def _read(record: Record, dialect: str | None, tools: Sequence[Tool], limit: int) -> Source:
    if dialect == own_rows.NAME or (not dialect and own_rows.is_own_row(record)):
        source = own_rows.read_own_row(record)
        _check_length(_length(source.trajectory.messages), limit)
        return source
    envelope = locate(record)
    _check_length(len(envelope.turns), limit)
    layout = _LAYOUTS[dialect] if dialect and dialect not in _MARKUPS else detect_layout(envelope)
    return _finish(read_uncut(layout.read, envelope), layout.name, dialect, tools, limit)


def _draft_of(conversation: Conversation) -> Draft:
    """A copy, as a record may be read again with other tools."""
    if isinstance(draft := conversation.outcome, RecordError):
        raise draft
    return replace(draft, messages=list(draft.messages), repairs=set(draft.repairs), is_logged=True)


def _finish(
    draft: Draft, name: str, dialect: str | None, tools: Sequence[Tool], limit: int
) -> Source:
    named = _MARKUPS.get(dialect or "")
    if named or not dialect:
        clean_replies(draft)
        # The prompt may list its tools in one markup while the turns call them in another.
        for markup in MARKUPS:
            if markup is named or (not named and markup.matches(draft)):
                markup.lift(draft)
                name = markup.name
    join_turns(draft)
    _check_length(_length(draft.messages), limit)
    check(draft, keeps_markup=bool(dialect and not named))
    return normalise(draft, name, tools)


def _length(messages: Sequence[Message]) -> int:
    """The messages, or the calls of an unanswered last turn if those are more."""
    return max(len(messages), len(messages[-1].tool_calls)) if messages else 0


def _check_length(count: int, limit: int) -> None:
    if count > limit:
        reason = f"{count:,} messages are past the limit of {limit:,}; --max-messages raises it"
        raise RecordError("too_many_messages", reason)
