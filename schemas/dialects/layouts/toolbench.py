"""ToolBench answer files: the dialogue is the last and longest list of `train_messages`."""

from perturb.schemas.dialects.base import Draft, Envelope, as_object, other_fields
from perturb.schemas.dialects.layouts.chat import add_messages
from perturb.schemas.errors import RecordError


def matches(envelope: Envelope) -> bool:
    return "answer_generation" in envelope.record


def read(envelope: Envelope) -> Draft:
    answer = as_object(envelope.record.get("answer_generation"), "'answer_generation'")
    prefixes = answer.get("train_messages")
    if answer.get("valid_data") is False or not prefixes:
        raise RecordError("marked_invalid", "the search found no valid dialogue for this task")
    if not isinstance(prefixes, list) or not isinstance(prefixes[-1], list):
        raise RecordError("bad_messages", "'train_messages' is not a list of dialogues")
    # The search tree repeats the dialogue, with every abandoned branch.
    metadata = other_fields(envelope.record, "answer_generation", "tree", "compare_candidates")
    draft = Draft(metadata=metadata | other_fields(answer, "train_messages", "function", "chain"))
    draft.declare(answer.get("function"))
    add_messages(draft, prefixes[-1])
    return draft
