"""Gemini: `contents` made of parts, in the REST spelling or the Python SDK's."""

from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_object,
    as_objects,
    as_text,
    first_present,
)
from perturb.schemas.dialects.calls import read_call
from perturb.schemas.dialects.content import as_error, optional_text, read_result
from perturb.schemas.dialects.envelope import begin, dialogue, first_turn_has
from perturb.schemas.dialects.gaps import unreadable
from perturb.schemas.dialects.layouts.chat import read_role
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, ToolCall

_SYSTEM_FIELDS = ("systemInstruction", "system_instruction")
_SOURCE_FIELDS = ("groundingChunks", "grounding_chunks")
_BOOKKEEPING = ("thought", "thoughtSignature", "thought_signature", "part_metadata")
_HISTORY = "automatic_function_calling_history"


def matches(envelope: Envelope) -> bool:
    return (
        first_turn_has(envelope, "parts")
        or ("contents" in envelope.body and "candidates" in _response(envelope))
        or bool(_response(envelope).get(_HISTORY))
    )


def _response(envelope: Envelope) -> Record:
    """An SDK's response may also be the whole record."""
    return envelope.response if isinstance(envelope.response, dict) else envelope.record


def _contents(envelope: Envelope) -> list[Record]:
    """The SDK runs functions itself and logs that history, and takes a bare text for a turn."""
    given = _response(envelope).get(_HISTORY) or envelope.turns or envelope.body.get("contents")
    turns = [given] if isinstance(given, str | dict) and not envelope.turns else given
    turns = turns if isinstance(turns, list) else dialogue(envelope)
    return as_objects([{"parts": t} if isinstance(t, str) else t for t in turns], "'contents'")


def read(envelope: Envelope) -> Draft:
    body = envelope.body
    if first_present(body, "cachedContent", "cached_content"):
        raise RecordError("missing_history", "the earlier turns are only on the provider's server")
    config = body["config"] if isinstance(body.get("config"), dict) else {}
    draft = begin(envelope, *_SYSTEM_FIELDS, "contents", "candidates", _HISTORY, reply="candidates")
    draft.itemised = True
    draft.declare(config.get("tools"))
    turns = _contents(envelope)
    if isinstance(envelope.response, dict):
        draft.metadata["response"].pop(_HISTORY, None)
    if system := first_present({**config, **body}, *_SYSTEM_FIELDS):
        system = {"parts": system} if isinstance(system, str | list) else system
        turns = [{**as_object(system, "the system instruction"), "role": "system"}, *turns]
    for turn in [*turns, *_reply(envelope, draft.repairs)]:
        _add_turn(turn, draft)
    return draft


def _reply(envelope: Envelope, repairs: set[str]) -> list[Record]:
    candidates = as_objects(_response(envelope).get("candidates"), "'candidates'")
    if len(candidates) > 1:
        repairs.add("other_replies_dropped")
    if not candidates or not candidates[0].get("content"):
        return []
    grounding = first_present(candidates[0], "groundingMetadata", "grounding_metadata")
    if isinstance(grounding, dict) and any(map(grounding.get, _SOURCE_FIELDS)):
        # It draws on a hosted search whose findings are not logged, so it would teach invention.
        repairs.add("ungrounded_reply_dropped")
        return []
    return [{**as_object(candidates[0]["content"], "the reply"), "role": "model"}]


def _add_turn(turn: Record, draft: Draft) -> None:
    role = read_role(turn.get("role") or "user")
    role = "user" if role == "tool" else role
    texts: list[str] = []
    thoughts: list[str] = []
    calls: list[ToolCall] = []
    before = len(draft.messages)

    def flush() -> None:
        if (calls or thoughts) and role != "assistant":
            raise RecordError("bad_messages", f"a {role} message holds a call or reasoning")
        # The model's parts are chunks of one stream; a user's are separate passages.
        text = ("" if role == "assistant" else "\n").join(texts)
        if text or thoughts or calls:
            draft.messages.append(
                Message(role, text, (*calls,), reasoning="".join(thoughts) or None)
            )
        for collected in (texts, thoughts, calls):
            collected.clear()

    parts = turn.get("parts")
    parts = [parts] if isinstance(parts, dict | str) else parts
    if isinstance(parts, list):  # the SDK takes a bare string for a text part
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    for part in as_objects(parts, "'parts'"):
        if call := first_present(part, "functionCall", "function_call"):
            calls.append(read_call(call, draft.repairs))
        elif code := first_present(part, "executableCode", "executable_code"):
            calls.append(ToolCall("", "code_execution", as_object(code, "executable code")))
        elif result := _result(part, draft.repairs):
            if role == "assistant":
                flush()
            draft.messages.append(result)
        elif part.get("text") is not None:
            is_thought = part.get("thought") or part.get("type") == "reasoning"
            (thoughts if is_thought else texts).append(as_text(part["text"], "'text'"))
        elif kinds := [key for key in part if key not in _BOOKKEEPING and part[key] is not None]:
            texts.append(unreadable(f"a part of type {kinds[0]!r}"))
    flush()
    if len(draft.messages) == before and role != "system":
        draft.messages.append(Message(role))


def _result(part: Record, repairs: set[str]) -> Message | None:
    if response := first_present(part, "functionResponse", "function_response"):
        response = as_object(response, "a function response")
        if response.get("parts"):
            response = response | {"response": unreadable("media in a function response")}
        call_id, name = optional_text(response.get("id")), optional_text(response.get("name"))
        return Message("tool", read_result(response.get("response")), (), call_id, name)
    if run := first_present(part, "codeExecutionResult", "code_execution_result"):
        text = read_result(as_object(run, "a code result").get("output"))
        failed = run.get("outcome") not in (None, "OUTCOME_OK", 1)
        return Message("tool", as_error(text, repairs) if failed else text)
    return None
