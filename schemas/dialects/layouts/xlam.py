"""xLAM: one `query`, and under `answers` the calls that serve it. There are no results."""

import re

from perturb.schemas.dialects.base import Draft, Envelope, as_text
from perturb.schemas.dialects.calls import read_calls
from perturb.schemas.dialects.envelope import begin
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_PROSE = re.compile(r"\w++ [^(\[{]++\Z")


def matches(envelope: Envelope) -> bool:
    record = envelope.record
    return envelope.key is None and "query" in record and "answers" in record and "tools" in record


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "query", "answers")
    query = as_text(envelope.record.get("query"), "'query'")
    answers = envelope.record.get("answers")
    if isinstance(answers, str) and _PROSE.match(answers):  # it says why no tool fits
        reply = Message("assistant", answers)
    elif calls := read_calls(answers, draft.repairs):
        reply = Message("assistant", tool_calls=calls)
    else:
        raise RecordError("no_assistant_turn", "'answers' is empty, and there is no reply to learn")
    draft.messages += [Message("user", query), reply]
    return draft
