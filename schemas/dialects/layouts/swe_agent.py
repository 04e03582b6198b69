"""SWE-agent `.traj` files: chat messages under `history`, with the run's outcome under `info`."""

from perturb.schemas.dialects.base import Draft, Envelope, as_objects
from perturb.schemas.dialects.envelope import begin, dialogue
from perturb.schemas.dialects.layouts.chat import read_message, unlearned
from perturb.schemas.errors import RecordError


def matches(envelope: Envelope) -> bool:
    return envelope.key == "history" and "trajectory" in envelope.record


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "trajectory")  # which repeats the history, step by step
    if isinstance(info := envelope.record.get("info"), dict) and "exit_status" in info:
        draft.metadata["exit_status"] = info["exit_status"]
    turns = as_objects(dialogue(envelope), "'history'")
    if len({str(turn["agent"]) for turn in turns if turn.get("agent")}) > 1:
        raise RecordError("bad_messages", "the history mixes the turns of several agents")
    for turn in turns:
        if isinstance(ids := turn.get("tool_call_ids"), list) and ids:
            turn = {**turn, "tool_call_id": ids[0]}
        message = read_message(turn, draft.repairs)
        draft.messages.append(unlearned(message) if turn.get("is_demo") else message)
    return draft
