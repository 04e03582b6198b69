"""FunctionChat dialogues: each turn repeats all before it, so the last one holds the whole."""

from perturb.schemas.dialects.base import Draft, Envelope, as_objects
from perturb.schemas.dialects.envelope import begin
from perturb.schemas.dialects.layouts.chat import add_messages
from perturb.schemas.errors import RecordError


def matches(envelope: Envelope) -> bool:
    record = envelope.record
    turns = record.get("turns")
    last = turns[-1] if isinstance(turns, list) and turns else record
    return isinstance(last, dict) and "ground_truth" in last and isinstance(last.get("query"), list)


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "turns", "query", "ground_truth")
    last = (as_objects(envelope.record.get("turns"), "'turns'") or [envelope.record])[-1]
    if not last.get("ground_truth"):
        raise RecordError("bad_messages", "the last turn has no 'ground_truth'")
    add_messages(draft, [*as_objects(last.get("query"), "'query'"), last["ground_truth"]])
    return draft
