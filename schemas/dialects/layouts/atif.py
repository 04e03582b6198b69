"""The Agent Trajectory Interchange Format: steps that hold their own calls and observations."""

from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_object,
    as_objects,
    other_fields,
)
from perturb.schemas.dialects.content import as_error, optional_text, read_result
from perturb.schemas.dialects.layouts.chat import read_message, unlearned
from perturb.schemas.model import Message


def matches(envelope: Envelope) -> bool:
    record = envelope.record
    return "steps" in record and str(record.get("schema_version")).upper().startswith("ATIF")


def read(envelope: Envelope) -> Draft:
    record = envelope.record
    agent = as_object(record.get("agent") or {}, "'agent'")
    metadata = other_fields(record, "steps", "tools")
    draft = Draft(metadata={**metadata, "agent": other_fields(agent, "tool_definitions")})
    draft.declare(record.get("tools") or agent.get("tool_definitions"))
    for step in as_objects(record.get("steps"), "'steps'"):
        source = str(step.get("source")).lower()
        fields = {
            "role": "assistant" if source == "agent" else source,
            "content": step.get("message"),
            "tool_calls": step.get("tool_calls"),
            "reasoning_content": step.get("reasoning_content"),
        }
        message = read_message(fields, draft.repairs)
        # Copied context is learned in the file that it came from; a scripted step is no model's.
        is_learned = not step.get("is_copied_context") and step.get("llm_call_count") != 0
        draft.messages.append(message if is_learned else unlearned(message))
        draft.messages += _observed(step, message, draft.repairs)
    return draft


def _observed(step: Record, message: Message, repairs: set[str]) -> list[Message]:
    observation = as_object(step.get("observation") or {}, "an observation")
    results = []
    for result in as_objects(observation.get("results"), "an observation's results"):
        if result.get("subagent_trajectory_ref"):
            repairs.add("subagent_references_dropped")
        text = read_result(result.get("content"))
        if isinstance(extra := result.get("extra"), dict) and extra.get("is_error"):
            text = as_error(text, repairs)
        results.append(Message("tool", text, (), optional_text(result.get("source_call_id"))))
    answers = [result for result in results if result.tool_call_id is not None]
    if not message.tool_calls or len(answers) == len(message.tool_calls):
        answers = answers if message.tool_calls else []
        notes = (r.content for r in results if not answers or r.tool_call_id is None)
        if not (text := "\n".join(filter(None, notes))):
            return answers
        repairs.add("observations_as_user_turns")
        return [*answers, Message("user", text)]
    if len(results) == 1 < len(message.tool_calls) and results[0].tool_call_id is None:
        # A terminal agent sends several commands, then reads the screen once.
        repairs.add("shared_result_on_last_call")
        return [Message("tool")] * (len(message.tool_calls) - 1) + results
    return results
