"""Codex CLI rollouts: the items of the Responses API, among events that repeat them."""

from typing import Any

from perturb.schemas.dialects.base import Draft, Record, dig, first_present, other_fields
from perturb.schemas.dialects.envelope import locate
from perturb.schemas.dialects.gaps import gap
from perturb.schemas.dialects.layouts import responses
from perturb.schemas.dialects.layouts.chat import unlearned
from perturb.schemas.dialects.traces.base import (
    COPIED,
    FAILED,
    FORKED,
    LogFormat,
    attempt,
    fields_of,
    items_of,
    known,
    own_rows,
)
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_LINES = ("session_meta", "response_item", "turn_context", "event_msg")
_NOT_DIALOGUE = ("ghost_snapshot", "other")
_OLD = "learned elsewhere"  # a key that marks an item
_LOST_HISTORY = {
    "role": "user",
    "content": gap("missing_history", "the fork's earlier turns are only in its parent's file"),
}
_HIDDEN_SUMMARY = gap("missing_history", "the summary of the earlier turns is encrypted")
# The program writes these as user turns.
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
_INTERRUPTED = "<turn_aborted>"


def _is_event(event: Record) -> bool:
    return (event.get("type") in _LINES and "payload" in event) or "record_type" in event


def _session_id(event: Record) -> Any:
    return dig(event, "payload", "id") if event.get("type") == "session_meta" else None


def _parent_id(event: Record) -> Any:
    if event.get("type") != "session_meta":
        return None
    settings = fields_of(event.get("payload"))
    spawner = dig(settings, "source", "subagent", "thread_spawn", "parent_thread_id")
    return first_present(settings, "forked_from_id", "parent_thread_id") or spawner


def _turn(event: Record) -> tuple[bool, Any, Any] | None:
    """A subagent's copy of the history leaves out some items, so only replies are compared."""
    item = fields_of(event.get("payload")) if event.get("type") == "response_item" else {}
    is_reply = item.get("role") == "assistant" or str(item.get("type")).endswith("_call")
    return (True, None, other_fields(item, "id")) if is_reply else None


def _read(events: list[Record]) -> list[Draft | RecordError]:
    """A compaction begins a new row, as the model then sees a summary in place of the history."""
    head = fields_of(events[0].get("payload"))
    settings: Record = {}
    rows: list[list[Record]] = [[_LOST_HISTORY] if head.get("history_base") else []]
    repairs, root, failed = set(), None, False
    for event in events:
        # The first versions wrote the settings and the items with no wrapping.
        kind, payload, items = event.get("type"), fields_of(event.get("payload", event)), rows[-1]
        if kind in ("session_meta", "turn_context", None):
            settings = payload | settings
            root = _parent_id(event) or _session_id(event) or root  # a fork repeats its parent's
        elif kind == "compacted":
            summary = [{"role": "user", "content": payload.get("message")}]
            carried = items_of(payload.get("replacement_history")) or summary
            rows.append([item | {_OLD: "carried"} for item in carried])
        elif payload.get("type") == "thread_rolled_back":
            requests = [index for index, item in enumerate(items) if _is_request(item)]
            if isinstance(count := payload.get("num_turns"), int) and requests and count > 0:
                del items[requests[-count:][0] :]
                repairs.add("abandoned_replies_dropped")
        elif kind == "response_item" or "payload" not in event:
            items.append(payload | {_OLD: COPIED} if _is_copied(event, head) else payload)
            failed = False
        elif payload.get("type") == "error" or (
            payload.get("type") == "task_complete" and payload.get("error")
        ):
            failed = sum(_is_request(item) for row in rows for item in row) == 1
    root = dig(events[0], FORKED, "sessionId") or root or settings.get("id")
    metadata = known(session_id=root, model=settings.get("model")) | (FAILED if failed else {})
    rows = [row for row in rows if any(item.get(_OLD) != "carried" for item in row)]
    return own_rows([attempt(_dialogue, row, settings, repairs, metadata) for row in rows])


def _is_copied(event: Record, head: Record) -> bool:
    place, start = event.get("ordinal"), head.get("subagent_history_start_ordinal")
    return FORKED in event or (isinstance(place, int) and isinstance(start, int) and place < start)


def _is_request(item: Record) -> bool:
    text = str(dig(item, "content", 0, "text"))
    is_users = item.get("role") == "user" and item is not _LOST_HISTORY
    return is_users and not text.lstrip().startswith((*_CONTEXT, _INTERRUPTED))


def _dialogue(items: list[Record], settings: Record, repairs: set[str], metadata: Record) -> Draft:
    old = max((at for at, item in enumerate(items, 1) if _OLD in item), default=0)
    earlier, draft = _read_items(items[:old]), _read_items(items[old:])
    messages = [*map(unlearned, earlier.messages), *draft.messages]
    if any(item.get(_OLD) == COPIED for item in items[:old]):
        draft.repairs.add(COPIED)
    while messages[1:] and messages[-1].role in ("user", "system"):
        messages.pop()
    prompts = []
    while messages and (messages[0].role == "system" or messages[0].content.startswith(_CONTEXT)):
        prompts.append(messages.pop(0).content)
    instructions = dig(settings, "base_instructions", "text") or settings.get("instructions")
    if isinstance(instructions, str) and not any(instructions.strip() in text for text in prompts):
        prompts.insert(0, instructions)
    draft.messages = [Message("system", "\n\n".join(prompts))] * bool(prompts) + messages
    draft.declare(settings.get("dynamic_tools") or None)
    draft.repairs |= repairs
    draft.metadata = metadata
    return draft


def _read_items(items: list[Record]) -> Draft:
    listed = [_as_function(item) for item in items if item.get("type") not in _NOT_DIALOGUE]
    return responses.read(locate({"input": listed}))


def _as_function(item: Record) -> Record:
    match item.get("type"):
        case "local_shell_call":
            arguments = known(**fields_of(item.get("action")) | {"type": None})
            return item | {"type": "function_call", "name": "local_shell", "arguments": arguments}
        case "compaction" | "compaction_summary":
            return {"role": "user", "content": _HIDDEN_SUMMARY}
        case "tool_search_call":
            return item | {"type": "function_call", "name": "tool_search"}
        case "tool_search_output":
            return item | {"type": "function_call_output", "output": item.get("tools")}
    return item


CODEX = LogFormat("codex", _is_event, _session_id, _parent_id, _turn, _read)
