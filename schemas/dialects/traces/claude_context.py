"""What Claude Code shows the model beside the turns: attachments, and what a compaction kept."""

from typing import Any

from perturb.schemas.dialects.base import Record, dig, first_present
from perturb.schemas.dialects.content import json_text
from perturb.schemas.dialects.gaps import gap, unreadable
from perturb.schemas.dialects.traces.base import fields_of, items_of

KEPT = "kept by a compaction"  # a key that marks an event
_CONTENTS = ("content", "snippet", "text", "planContent", "files", "memories", "skills")
_NAMES = ("filename", "path", "uri", "planFilePath")
_SHOWN_HOOKS = ("hook_additional_context", "hook_blocking_error")
_MEDIA = ("image", "pdf", "parts")


def attached(event: Record) -> Any:
    """A text or blocks, or None for bookkeeping. Only later versions log the exact wording."""
    attachment = fields_of(event.get("attachment"))
    kind = str(attachment.get("type"))
    if kind == "queued_command":  # typed while the agent worked
        return attachment.get("prompt")
    if (medium := dig(attachment, "content", "type")) in _MEDIA:
        return unreadable(f"an attachment of type {medium!r}")
    texts = [one.get("content") for one in items_of(event.get("rendered"))]
    if texts and all(isinstance(text, str) for text in texts):
        return "\n".join(map(str, texts))
    content = first_present(attachment, *_CONTENTS, "blockingError")
    if not content or (kind.startswith("hook_") and kind not in _SHOWN_HOOKS):
        return None
    content = dig(content, "file", "content") or dig(content, "content") or content
    title = " ".join(map(str, filter(None, (kind, first_present(attachment, *_NAMES)))))
    text = content if isinstance(content, str) else json_text(content)
    return f"<system-reminder>\n{title}:\n{text}\n</system-reminder>"


def with_kept_messages(events: list[Record]) -> list[Record]:
    """The events, with a copy of those that each compaction kept after its summary."""
    earlier: dict[str, Record] = {}
    due: dict[str, list[Record]] = {}
    moved: dict[str, str] = {}  # a later event may name the summary, or the last that was kept
    listed: list[Record] = []
    logged = {str(event.get("uuid")) for event in events}
    for event in events:
        own = str(event.get("uuid"))
        earlier.setdefault(own, event)
        if event.get("subtype") == "compact_boundary":
            moved = {}
            due = _kept(fields_of(event.get("compactMetadata")), earlier, logged)
        parent = moved.get(str(event.get("parentUuid")))
        listed.append(event | {"parentUuid": parent} if parent else event)
        kept, last = due.pop(own, []), own
        for one in kept:
            copy = f"{own} {one.get('uuid')}"
            listed.append(one | {"uuid": copy, "parentUuid": last, KEPT: True})
            last = copy
        if kept:
            moved = dict.fromkeys([own, *(str(one.get("uuid")) for one in kept)], last)
    return listed


def _kept(
    compaction: Record, earlier: dict[str, Record], logged: set[str]
) -> dict[str, list[Record]]:
    """The kept events, under the id of the event that they follow."""
    given = fields_of(first_present(compaction, "preservedMessages", "preservedSegment"))
    ids = given.get("uuids")
    if not isinstance(ids, list):  # only the two ends are given
        chain, place = dict[str, None](), given.get("tailUuid")
        while place and str(place) not in chain and str(given.get("headUuid")) not in chain:
            chain[str(place)] = None
            place = dig(earlier, str(place), "parentUuid")
        ids = list(chain)[::-1]
    kept = [earlier[one] for one in map(str, ids) if one in earlier]
    if ids and logged.isdisjoint(map(str, ids)):
        lost = gap("missing_history", "the turns that a compaction kept are not in the log")
        kept = [{"type": "user", "message": {"content": lost}}]
    return {str(given.get("anchorUuid")): kept}
