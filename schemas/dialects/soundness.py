"""The one check that every dialogue passes after reading, whatever its format.

A row holds only what the model really saw and said. So a dialogue ends before its first flaw, at
the last complete step, and is rejected for that flaw if nothing is then left to learn.
"""

import re
from collections.abc import Iterator, Sequence

from perturb.schemas import jsontext
from perturb.schemas.dialects import gaps
from perturb.schemas.dialects.base import Draft
from perturb.schemas.dialects.cut_replies import CUT
from perturb.schemas.dialects.markups.unread_calls import reject_unread_calls
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_TOKEN = re.compile(r"\w++(?:[-.:]\w++)*+")
_DIGIT = re.compile(r"\d")
_SHORTEST_VALUE = 3
_WRAPPED = re.compile(r"[\W_][^\n]{0,60}[\W_]")
_SOUND_ENDINGS = (".", "?", "!", '"}', "}]", "]}")  # of a sentence or of JSON, and of no mask
_MOST_CUT_NOTES = 20  # each costs a search of the dialogue before it


def check(draft: Draft, *, keeps_markup: bool) -> None:
    """Cut the draft to what is sound, or raise `RecordError`."""
    idle: set[int] = set()
    if flaw := next(_flaws(draft, idle), None):
        del draft.messages[flaw[0] :]
    if idle:
        draft.messages = [one for at, one in enumerate(draft.messages) if at not in idle]
        draft.repairs.add("empty_turns_dropped")
    if flaw:
        _end_before(draft, flaw[1])
    if not keeps_markup:
        reject_unread_calls(draft)
    if not any(message.role == "assistant" for message in draft.messages):
        raise RecordError("no_assistant_turn", "the dialogue has nothing to learn from")
    _require_request(draft)
    if draft.ran and not any(message.tool_calls for message in draft.messages):
        # Its answer would come from nowhere, or its calls be learned as text or code.
        raise RecordError("missing_history", f"{draft.ran!r} ran, but no call to it is logged")


def _flaws(draft: Draft, idle: set[int]) -> Iterator[tuple[int, RecordError]]:
    """`idle` is filled with the places of empty turns that hide nothing."""
    messages, notes = draft.messages, 0
    for index, message in enumerate(messages):
        text = message.content
        if gaps.EDGE in text or (message.reasoning and gaps.EDGE in message.reasoning):
            if error := gaps.marked_gap(message.text):
                yield index, error
        elif not text or text.isspace():
            if message.role in ("user", "assistant") and not message.tool_calls:
                if error := _empty(messages, index):
                    yield index, error
                idle.add(index)
        elif not text.endswith(_SOUND_ENDINGS) or text.endswith(".."):
            if gaps.is_mask(text):
                yield index, gaps.masked(f"message {index}", text)
            elif gaps.ends_on_cut_note(text):
                notes += 1
                if notes <= _MOST_CUT_NOTES and _was_cut_later(draft, index):
                    reason = f"the log cut message {index} short: {text[-40:]!r}"
                    yield index, RecordError("masked_content", reason)
        if message.tool_calls and (error := _call_flaw(draft, index)):
            yield index, error


def _empty(messages: Sequence[Message], index: int) -> RecordError | None:
    role = messages[index].role
    beside = messages[max(index - 1, 0) : index + 2]
    if role == "user" and any(one.role == "user" and one.content.strip() for one in beside):
        return None
    if role == "user" and not any(one.role == "user" for one in messages[:index]):
        is_filler = _is_whole_task(messages[:index], beside[-1])  # some APIs demand a user's turn
        return None if is_filler else RecordError("no_request", "the request is empty")
    if (
        role == "assistant"
        and messages[index].reasoning
        and index + 1 < len(messages)
        and beside[-1].role == "user"
    ):
        return None  # the user broke in before the model said anything
    if role == "assistant" and beside[-1].role == "tool":
        return RecordError("orphan_result", f"message {index + 1} is a result with no call")
    return RecordError("empty_turn", f"message {index}, the {role}'s, is empty")


def _is_whole_task(before: Sequence[Message], reply: Message) -> bool:
    """Whether the system prompt gives the first calls: all their values, or else their tools."""
    prompt = " ".join(message.content for message in before).lower()
    values = jsontext.scalars([call.arguments for call in reply.tool_calls])
    needed = [*map(jsontext.scalar_text, values)] or [call.name for call in reply.tool_calls]
    return bool(needed) and all(value.lower() in prompt for value in needed)


def _was_cut_later(draft: Draft, index: int) -> bool:
    """Tools cut their own output too. Then the reply uses nothing from the part that is gone."""
    messages, role = draft.messages, draft.messages[index].role
    if role == "assistant" or (draft.is_logged and role != "tool"):
        return True
    replies = (at for at in range(index, len(messages)) if messages[at].role == "assistant")
    return (reply := next(replies, None)) is not None and bool(_unseen_value(draft, reply))


def _unseen_value(draft: Draft, index: int) -> str | None:
    """An id or a figure in a reply that nothing before it shows."""

    def values(message: Message) -> Iterator[str]:
        given = jsontext.scalars([call.arguments for call in message.tool_calls])
        return (value for value in given if isinstance(value, str))  # numbers are often chosen

    reply, before = draft.messages[index], draft.messages[:index]
    used = [value for value in values(reply) if _TOKEN.fullmatch(value)]
    used += _TOKEN.findall(reply.content)
    shown = [text for message in before for text in (message.content, *values(message))]
    seen = set(_TOKEN.findall(f"{' '.join(shown)} {draft.tools}".lower()))
    seen.update([part for token in seen for part in re.split("[-.:]", token)])
    figures = (one for one in used if len(one) >= _SHORTEST_VALUE and _DIGIT.search(one))
    return next((one for one in figures if one.lower() not in seen), None)


def _call_flaw(draft: Draft, index: int) -> RecordError | None:
    messages, calls = draft.messages, draft.messages[index].tool_calls
    for call in calls:
        for value in call.arguments.values():
            # Only in brackets, as a bare word such as `masked` is a fair value.
            if type(value) is not str or value[:1] not in "[<_" or not gaps.is_mask(value):
                continue
            # Data that was scrubbed throughout shows the same stand-in earlier.
            if not any(value in message.content for message in messages[:index]):
                return gaps.masked(f"an argument of {call.name!r}", value)
    if draft.is_logged:  # a session that was killed, and perhaps resumed
        after = messages[index + 1 : index + 1 + len(calls)]
        if after and sum(one.role == "tool" for one in after) < len(calls):
            marked = next(filter(None, (gaps.marked_gap(one.text) for one in after)), None)
            return marked or RecordError("unanswered_call", f"{calls[-1].name!r} has no result")
    return None


def _end_before(draft: Draft, error: RecordError) -> None:
    kept = draft.messages
    while kept and not _ends_on_complete_step(kept):
        kept.pop()
    asked = next((at for at, message in enumerate(kept) if message.role == "user"), None)
    is_greeting = asked is None and not any(message.tool_calls for message in kept)
    if is_greeting or not any(m.role == "assistant" and m.weight != 0 for m in kept[asked:]):
        raise error
    draft.repairs.add(CUT if error.kind == gaps.CUT_REPLY else f"cut_at_{error.kind}")


def _ends_on_complete_step(messages: Sequence[Message]) -> bool:
    """On an answer, or on the last result of a turn's calls."""
    for results, message in enumerate(reversed(messages)):
        if message.role != "tool":
            return message.role == "assistant" and results >= len(message.tool_calls)
    return False


def _require_request(draft: Draft) -> None:
    messages = draft.messages
    start = next(at for at, message in enumerate(messages) if message.role != "system")
    first = messages[start]
    if first.role == "user":
        # A mask that no list knows still fills the turns of every role alike.
        others = (one.content for one in messages if one.role != "user")
        if _WRAPPED.fullmatch(first.content) and first.content in others:
            raise gaps.masked("the request", first.content)
    elif first.role == "tool":
        raise RecordError("orphan_result", "the dialogue opens with a result, and not its call")
    elif first.tool_calls or not any(message.role == "user" for message in messages):
        # Not a greeting, so the system prompt must be the whole task.
        if not any(message.content.strip() for message in messages[:start]):
            raise RecordError("no_request", "the dialogue has no request and no system prompt")
        if first.tool_calls and (value := _unseen_value(draft, start)):
            reason = f"the dialogue has no request, and its system prompt does not give {value!r}"
            raise RecordError("no_request", reason)
