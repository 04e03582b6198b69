"""Results that only the tools' own spans hold."""

from perturb.schemas.dialects.base import Draft, dig
from perturb.schemas.dialects.content import as_error, read_result
from perturb.schemas.dialects.cut_replies import BROKEN_REPLY
from perturb.schemas.dialects.traces.base import Operation, decoded, fields_of
from perturb.schemas.dialects.traces.payloads import has_broken_off, read_request, read_response
from perturb.schemas.model import Message, ToolCall


def from_outputs(speakers: list[Operation], ran: list[Operation]) -> Draft:
    """For instrumentations that log the prompt once, with the first of `speakers`."""
    draft = read_request(speakers[0])
    draft.metadata = speakers[0].metadata
    for speaker in speakers:
        if has_broken_off(speaker):
            draft.messages.append(BROKEN_REPLY)
            break
        replies = read_response(speaker, joined=False).messages
        for reply, following in zip(replies, [*replies[1:], None], strict=False):
            is_answered = following and following.role == "tool"
            draft.messages += [reply, *([] if is_answered else _results(reply, ran, draft))]
    return draft


def add_last_results(draft: Draft, ran: list[Operation]) -> None:
    """No later prompt repeats them. `ran` began after the dialogue's last call to the model."""
    last = draft.messages[-1]
    if results := _results(last, list(ran), draft):
        is_whole = len(results) == len(last.tool_calls)
        draft.messages += results if is_whole else []
        draft.repairs.add("results_taken_from_spans" if is_whole else "partial_results_dropped")


def _results(reply: Message, ran: list[Operation], draft: Draft) -> list[Message]:
    """Each span that is used leaves `ran`."""
    results = []
    for call in reply.tool_calls:
        if (span := _span_of(call, ran)) and span.response is not None:
            ran[:] = [one for one in ran if one is not span]
            text = read_result(_shown(span.response))
            text = as_error(text, draft.repairs) if span.failed else text
            results.append(Message("tool", text, tool_call_id=call.id or None))
    return results


def _span_of(call: ToolCall, ran: list[Operation]) -> Operation | None:
    """By its id, or else by its name. Parallel calls of one tool may start in any order."""
    if fitting := [one for one in ran if call.id and one.call_id == call.id]:
        return fitting[0]
    named = [one for one in ran if one.name == call.name and not (call.id and one.call_id)]
    given = ((one, fields_of(one.request)) for one in named)
    same = (one for one, fields in given if call.arguments in (fields, *fields.values()))
    return next(same, named[0] if named else None)


def _shown(response: object) -> object:
    """Of a tool message or an MCP result, the model sees the content."""
    fields = decoded(response)
    fields = dig(fields, "kwargs") or fields
    is_wrapped = dig(fields, "tool_call_id") or dig(fields, "content", 0, "type")
    return fields.get("content") if is_wrapped else response
