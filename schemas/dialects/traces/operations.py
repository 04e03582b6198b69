"""Reads the model calls among the operations of one trace, whichever system recorded it.

Some results are held only by the tools' own spans.
"""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from perturb.schemas.dialects.base import Draft, Record, dig
from perturb.schemas.dialects.content import as_error, read_result
from perturb.schemas.dialects.cut_replies import BROKEN_REPLY, CUT
from perturb.schemas.dialects.gaps import marked_gap
from perturb.schemas.dialects.traces.agents import ModelCall, join_calls
from perturb.schemas.dialects.traces.base import FAILED, Operation, decoded, fields_of, known
from perturb.schemas.dialects.traces.payloads import has_broken_off, read_request, read_response
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, ToolCall

_DEEPEST_ANCESTOR = 50


def read_operations(operations: list[Operation]) -> list[Draft | RecordError]:
    """A dialogue for each agent, and an error for each kind of call that cannot be read."""
    operations = sorted(_once(operations), key=lambda operation: _time(operation.start))
    by_id = {operation.id: operation for operation in operations if operation.id}
    ran = [one for one in operations if one.kind == "tool"]
    dialogues, errors = _dialogues(operations, by_id)
    if not dialogues:
        return [*errors] or [_nothing_logged(operations)]
    executed = {one.name: one for one in ran if one.name}
    called = [
        {call.name for m in draft.messages for call in m.tool_calls} for draft, _ in dialogues
    ]
    shared: Record = {}
    for operation in operations:
        fields = operation.metadata
        scores = fields.get("scores", {}) | shared.get("scores", {})
        shared = (fields if operation.kind == "other" else _of_the_run(fields)) | shared
        shared |= known(scores=scores)
    for (draft, last), names in zip(dialogues, called, strict=True):
        # A call's own conversation id may be that of one response on the provider's server.
        draft.metadata = shared | draft.metadata | _of_the_run(shared)
        draft.metadata |= FAILED if _has_run_failed(last, by_id) else {}
        draft.ran = "" if any(called) else min(executed, default="")
        for name in sorted(names & executed.keys()):
            draft.declare(executed[name].tools)
        if draft.messages and draft.messages[-1].tool_calls:
            add_last_results(draft, [one for one in ran if _time(one.start) >= _time(last.start)])
    return [*(draft for draft, _ in dialogues), *errors]


def _once(operations: list[Operation]) -> list[Operation]:
    """Exports overlap, and may list a span once with its content and once without."""
    kept: dict[Hashable, Operation] = {}
    for index, one in enumerate(operations):
        key = (one.id, str(one.start)) if one.start and one.id not in ("", "None") else index
        if key not in kept or one.request or one.response:
            kept[key] = one
    return list(kept.values())


def _of_the_run(metadata: Record) -> Record:
    return {key: metadata[key] for key in ("session_id", "scores") if key in metadata}


def _has_run_failed(call: Operation, by_id: dict[str, Operation]) -> bool:
    """Only the root says so. The agent may have recovered from any error below it."""
    root = call
    for _ in range(_DEEPEST_ANCESTOR):
        root = by_id.get(root.parent, root)
    return root.failed and root.kind in ("agent", "other")


def _dialogues(
    operations: list[Operation], by_id: dict[str, Operation]
) -> tuple[list[tuple[Draft, Operation]], list[RecordError]]:
    """Each dialogue with its last call."""
    models = [one for one in operations if one.kind == "model"]
    logged = [one for one in models if one.request or one.loss]
    summaries = [] if logged else [one for one in operations if one.kind == "agent"][:1]
    replied = [one for one in models if one.response]
    ran = [one for one in operations if one.kind == "tool"]
    is_prompted_once = len(logged) == 1 < len(replied) and replied[0] is logged[0]
    is_summed_up = summaries and summaries[0].response and any(one.call_id for one in ran)
    if is_prompted_once or is_summed_up:
        speakers = replied if is_prompted_once else summaries
        _inherit(speakers[0], by_id)
        return [(from_outputs(speakers, ran), speakers[-1])], []
    calls, failures = [], []
    for operation in logged or summaries:
        _inherit(operation, by_id)
        try:
            calls.append(_read_either(operation))
        except RecordError as error:
            failures.append((operation, error))
    # A framework's own view of a call is not needed where the client's inside it was read.
    outer = {one.id for call in calls for one in _ancestors(call.operation, by_id)}
    errors = {error.kind: error for one, error in failures if one.id not in outer}
    dialogues = join_calls(calls) if calls else []
    if dialogues and logged and replied and not (replied[-1].request or replied[-1].loss):
        is_repeated = replied[-1].id in outer or replied[-1].parent in {one.id for one in logged}
        if not is_repeated:
            dialogues[-1][0].repairs.add("replies_without_prompt_dropped")
    return dialogues, list(errors.values())


def _time(start: Any) -> float:
    if isinstance(start, list) and len(start) == 2:  # JavaScript's seconds and nanoseconds
        return _time(start[0]) + _time(start[1]) / 1e9
    for read in (float, lambda text: datetime.fromisoformat(text).timestamp()):
        try:
            return read(str(start))
        except (ValueError, OverflowError):
            continue
    return 0  # the file's order decides


def _inherit(operation: Operation, by_id: dict[str, Operation]) -> None:
    for ancestor in _ancestors(operation, by_id):
        operation.system = operation.system or ancestor.system
        operation.tools = operation.tools or ancestor.tools


def _read_either(operation: Operation) -> ModelCall:
    """The first copy of the call that is whole, or else the first, with its gaps or its error."""
    if not operation.request:
        raise RecordError("missing_history", operation.loss)
    copies = [operation]
    request, response = operation.spare or (None, None)
    if request:
        copies.append(replace(operation, request=request, response=response or operation.response))
    for copy in copies:
        with suppress(RecordError):
            if _is_whole(call := _read_call(copy)):
                return call
    try:
        return _read_call(operation)
    except RecordError as error:
        raise RecordError("missing_history", operation.loss) if operation.loss else error from None


def _is_whole(call: ModelCall) -> bool:
    return not any(marked_gap(one.content) for one in (*call.system, *call.prompt, *call.reply))


def _read_call(operation: Operation) -> ModelCall:
    request = read_request(operation)
    response = Draft(repairs={CUT}) if has_broken_off(operation) else read_response(operation)
    system = list(takewhile(lambda message: message.role == "system", request.messages))
    prompt = request.messages[len(system) :]
    payloads = fields_of(operation.request), fields_of(operation.response)
    is_continued = any(
        one.get("previous_response_id") or one.get("conversation") for one in payloads
    )
    if is_continued and prompt and prompt[0].role != "tool":  # a result finds its call by the id
        raise RecordError("missing_history", "the earlier turns are only on the provider's server")
    repairs = request.repairs | response.repairs
    return ModelCall(operation, system, prompt, response.messages, request.tools, repairs)


def _ancestors(operation: Operation, by_id: dict[str, Operation]) -> Iterator[Operation]:
    """Up to the tool that the call runs in, as that tool's own calls are not its agent's."""
    for _ in range(_DEEPEST_ANCESTOR):
        if (parent := by_id.get(operation.parent)) is None or parent.kind == "tool":
            return
        yield (operation := parent)


def _nothing_logged(operations: list[Operation]) -> RecordError:
    if any(operation.kind == "model" for operation in operations):
        reason = (
            "the model calls have no messages; turn on content capture in the instrumentation, "
            "and if it writes them as log records, give the export of those too"
        )
        return RecordError("missing_history", reason)
    return RecordError("no_model_call", "the trace holds no call to a model")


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
