"""tau2-bench results: one document of many simulations, in which the user may call tools too."""

from perturb.schemas.dialects.base import Draft, Envelope, Record, as_objects, dig
from perturb.schemas.dialects.envelope import begin, dialogue
from perturb.schemas.dialects.layouts.chat import add_messages
from perturb.schemas.model import Message


def split_simulations(document: Record) -> list[Record] | None:
    """The records of a JSON object that holds many, or None for an ordinary record."""
    if not isinstance(document.get("simulations"), list):
        return None
    environment = dig(document, "info", "environment_info")
    shared = {
        "domain": dig(environment, "domain_name"),
        "policy": dig(environment, "policy"),
        "tools": dig(environment, "tool_defs"),
    }
    shared = {key: value for key, value in shared.items() if value}
    # The key marks a record as tau2's even where a run was never scored.
    return [
        {**shared, "reward_info": None, **{k: v for k, v in run.items() if v is not None}}
        if isinstance(run, dict)
        else run
        for run in document["simulations"]
    ]


def matches(envelope: Envelope) -> bool:
    record = envelope.record
    return envelope.key == "messages" and (
        "reward_info" in record or "termination_reason" in record
    )


def read(envelope: Envelope) -> Draft:
    draft = begin(envelope, "policy")
    policy = envelope.record.get("policy")
    if policy and isinstance(policy, str) and "system" not in envelope.marks:
        draft.messages.append(Message("system", policy))
    if (reward := dig(envelope.record, "reward_info", "reward")) is not None:
        draft.metadata["reward"] = reward
    for turn in as_objects(dialogue(envelope), "'messages'"):
        for message in as_objects(turn.get("tool_messages"), "'tool_messages'") or [turn]:
            role = str(message.get("role")).lower()
            if message.get("requestor") == "user" or (role == "user" and message.get("tool_calls")):
                # These pass between the user and their device. The agent never saw them.
                draft.repairs.add("user_calls_dropped")
            elif role == "tool":
                call_id = message.get("tool_call_id") or message.get("id")
                add_messages(draft, [{**message, "tool_call_id": call_id}])
            else:
                add_messages(draft, [message])
    return draft
