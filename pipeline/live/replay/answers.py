"""What a log says that a call would return, given the writes made so far."""

import re
from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from perturb.pipeline.live.replay.tasks import LoggedTask, looks_like_id
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import argument_values, mentions
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.results import is_error
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.dialects.base import dig
from perturb.schemas.model import Step, Tool, ToolCall
from perturb.transforms.editing.write_checks import find_check


def is_same_call(made: ToolCall, logged: ToolCall, tool: Tool) -> bool:
    """Allowing for defaults, letter case, the order of lists, and the wording of free text."""
    if made.name != logged.name:
        return False
    defaults = {name: dig(schema, "default") for name, schema in tool.properties.items()}
    is_write = not is_read_only(tool, logged)
    either = made.arguments | logged.arguments
    free = {name for name, value in either.items() if is_write and _is_prose(name, value, tool)}

    def essence(call: ToolCall) -> Any:
        given = {k: v for k, v in (defaults | call.arguments).items() if v is not None}
        told = {name: bool(given.get(name)) for name in free if name in logged.arguments}
        return _plain({k: v for k, v in given.items() if k not in free} | told)

    return bool(essence(made) == essence(logged))


def logged_read(
    task: LoggedTask, call: ToolCall, done: Collection[Step], answered: Collection[Step]
) -> Step | None:
    """The same read anywhere in the log, unless a write that may bear on it lies between.

    `done` are the writes that have taken effect now. A read that the task repeats, to retry or to
    poll, gets each result in turn and then the last.
    """
    log, tool = task.log, task.log.tools_by_name[call.name]
    writes = [s for s in log.steps if task.is_write(s.call) and not is_error(s.result or "")]
    same = (s for s in log.steps if s.answer is not None and is_same_call(call, s.call, tool))

    def preference(step: Step) -> tuple[bool, bool, int]:
        distance = abs(step.turn - task.turn)
        return step not in task.steps, step in answered, -distance if step in answered else distance

    for read in sorted(same, key=preference):
        at = log.steps.index(read)
        missed = (w for w in writes if log.steps.index(w) > at and w in done)
        foreseen = (w for w in writes if log.steps.index(w) < at and w not in done)
        is_stale = any(_bears_on(write, read) for write in missed)
        if not is_stale and all(_is_about_another(write, read) for write in foreseen):
            return read
    # A write that returns its record shows what a read of it would, before it and after.
    for write in task.writes:
        earlier = [w for w in writes if log.steps.index(w) < log.steps.index(write)]
        is_now = all((w in done) == (w in earlier) for w in writes if w is not write)
        check = find_check(log, write) if is_now else None
        result = check and (check.if_run if write in done else check.if_not_run)
        if check and result and is_same_call(call, check.lookup.call, tool):
            return replace(check.lookup, result=result)
    return None


def _is_about_another(write: Step, read: Step) -> bool:
    """Such as two orders. Sharing no id is not enough, as a refund changes a balance."""
    return read.call.arguments.keys() <= write.call.arguments.keys() and not _bears_on(write, read)


def _bears_on(write: Step, read: Step) -> bool:
    keys = [value for value in argument_values(read) if isinstance(value, str | int)]
    written = f"{jsontext.dumps(write.call.arguments)} {write.result}"
    # A search by a name or a day may find what a write has added under a new id.
    if not any(map(looks_like_id, keys)) or any(mentions(written, key) for key in keys):
        return True
    ids = filter(looks_like_id, argument_values(write))
    return any(mentions(read.result or "", one) for one in ids)


def _is_prose(name: str, value: Any, tool: Tool) -> bool:
    """Not a choice from a list, and not code, whose every word counts."""
    is_named = not word_set("tools", "free_text").isdisjoint(name_words(name)[-1:])
    is_open = isinstance(value, str) and not dig(tool.properties, name, "enum")
    return is_named and is_open and not re.search(r"[={}<>;|]|--", value)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return " ".join(value.casefold().split())
    if isinstance(value, list):
        return [*map(_plain, value)]
    if not isinstance(value, dict):
        return (value,) if isinstance(value, bool) else value  # true is not 1
    plain = {key: _plain(item) for key, item in value.items()}
    # Lists of ids go together by their places, as old items do with new ones.
    lists = {k: v for k, v in plain.items() if isinstance(v, list) and all(map(looks_like_id, v))}
    if len(set(map(len, lists.values()))) == 1:
        rows = sorted(zip(*(lists[key] for key in sorted(lists)), strict=True))
        plain |= {key: [row[at] for row in rows] for at, key in enumerate(sorted(lists))}
    return plain
