"""Finds a lookup that would show whether a write ran, and what the source says it would return."""

from bisect import bisect_left
from typing import Any, NamedTuple

from perturb.schemas import jsontext
from perturb.schemas.analysis.alternatives import singular_words
from perturb.schemas.analysis.purpose import is_known_write, is_read_only, purpose, works_locally
from perturb.schemas.analysis.results import is_error
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Trajectory
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.language.phrases import phrase_table

Record = dict[str, Any]


class Check(NamedTuple):
    """What `lookup` returns if the write did not run, and if it did. None where it is not known."""

    lookup: Step
    if_not_run: str
    if_run: str | None


def is_lone_write(use: ToolUse) -> bool:
    is_write = not use.reads and is_known_write(use.tool) and purpose(use.tool).kind == "ordinary"
    return is_write and use.is_alone


def find_read(row: Trajectory, write: Step) -> Check | None:
    """The lookup of the record or file that `write` changes. What is new cannot be stale."""
    tool = row.tools_by_name[write.call.name]
    if works_locally(tool):
        done = _done(row)
        for step in reversed(done[: bisect_left(done, write.turn, key=lambda s: s.turn)]):
            if not is_read_only(row.tools_by_name[step.call.name], step.call):
                break
            if step.result and _uses_keys_of(write, step):
                return Check(step, step.result, None)
        return None
    check = find_check(row, write)
    is_new = purpose(tool).verb in word_set("verbs", "adds_record")
    return check if check and (check.if_run or not is_new) else None


def state_if_run(row: Trajectory, write: Step, check: Check) -> Record | None:
    """The record after a write whose result the source lacks, where the call alone tells it."""
    verb, record = purpose(row.tools_by_name[write.call.name]).verb, _record(check.if_not_run)
    if status := phrase_table("status_after").get(verb):
        return record | {"status": status} if record.get("status", status) != status else None
    changes = {
        k: v for k, v in write.call.arguments.items() if k not in check.lookup.call.arguments
    }
    if verb not in word_set("verbs", "sets_fields") or not changes:
        return None
    for key, part in [("", record), *record.items()]:
        if isinstance(part, dict) and changes.keys() <= part.keys() and part | changes != part:
            return record | ({key: part | changes} if key else changes)
    return None


def find_check(row: Trajectory, write: Step) -> Check | None:
    """The latest lookup of the record that `write` changes, if the change would show there."""
    done, lookups = _done(row), _lookups_by_argument(row)
    places = {at for key in _argument_keys(write) for at in lookups.get(key, ())}
    for at in sorted(places, reverse=True):
        if (lookup := done[at]).turn >= write.turn or not _uses_keys_of(write, lookup):
            continue
        start, stop = (bisect_left(done, s.turn, key=lambda s: s.turn) for s in (lookup, write))
        before = _state_after(row, lookup, done[start:stop])
        if before is None:
            continue
        old, new = _record(before), _record(write.result)
        if _is_same_kind(old, new) and _shows(write, old, new):
            return Check(lookup, before, write.result)
        if _lacks_effect(row, write, lookup, old):
            return Check(lookup, before, None)
    return None


@cached_on_object
def _done(row: Trajectory) -> list[Step]:
    steps = (step for step in row.steps if step.answer not in row.failed_results)
    return [step for step in steps if not is_error(step.result or "")]


@cached_on_object
def _lookups_by_argument(row: Trajectory) -> dict[tuple[str, str], list[int]]:
    """Places in `_done`. Without this, each write would go through all the calls before it."""
    places: dict[tuple[str, str], list[int]] = {}
    for at, step in enumerate(_done(row)):
        if is_read_only(row.tools_by_name[step.call.name], step.call):
            for key in _argument_keys(step)[:1]:
                places.setdefault(key, []).append(at)
    return places


def _argument_keys(step: Step) -> list[tuple[str, str]]:
    return [(name, v if isinstance(v, str) else "") for name, v in step.call.arguments.items()]


def _state_after(row: Trajectory, lookup: Step, later: list[Step]) -> str | None:
    """The record after `later` calls. A write that returns no such record may have changed it."""
    state = lookup.result
    for step in later:
        if is_read_only(row.tools_by_name[step.call.name], step.call):
            continue
        if not _is_same_kind(_record(state), _record(step.result)):
            return None
        if _uses_keys_of(step, lookup):
            state = step.result
    return state if _record(state) else None


def _shows(write: Step, old: Record, new: Record) -> bool:
    """Whether `new` plainly holds the change that was asked for, and nothing against it."""
    asked, before, after = map(_by_field, (write.call.arguments, old, new))
    has_arrived = any(v & after.get(f, set()) - before.get(f, set()) for f, v in asked.items())
    scalars = {k: v for k, v in write.call.arguments.items() if not isinstance(v, list | dict)}
    agrees = all(new.get(name, value) == value for name, value in scalars.items())
    return agrees and (has_arrived or old.get("status") != new.get("status"))


def _lacks_effect(row: Trajectory, write: Step, lookup: Step, record: Record) -> bool:
    """Whether anyone who reads the unchanged record can tell that the write did not run."""
    about, read = (purpose(row.tools_by_name[step.call.name]) for step in (write, lookup))
    if about.verb in word_set("verbs", "adds_record"):
        return any(
            singular_words(k) == about.subject and isinstance(v, list) for k, v in record.items()
        )
    is_its_subject = not set(about.subject).isdisjoint(read.subject)
    if about.verb in word_set("verbs", "changes_status"):
        return is_its_subject and "status" in record
    others = write.call.arguments.keys() - lookup.call.arguments.keys()
    has_other_key = any(word_set("tools", "keys") & set(singular_words(name)) for name in others)
    if about.verb not in word_set("verbs", "sets_fields") or (has_other_key and not is_its_subject):
        return False
    held = _by_field(record)
    return any(
        field in held and not values <= held[field]
        for field, values in _by_field(write.call.arguments).items()
        if field[0] not in word_set("tools", "paying")  # how a change is paid for is no change
    )


def _by_field(record: Record) -> dict[tuple[str, ...], set[Any]]:
    """The values under each field name, at any depth. `new_item_ids` goes with `item_id`."""
    found: dict[tuple[str, ...], set[Any]] = {}
    for path, value in jsontext.leaves(record):
        key = jsontext.keys_of(path)[-1]
        if words := tuple(word for word in singular_words(key) if word != "new"):
            found.setdefault(words, set()).add(value)
    return found


def _uses_keys_of(write: Step, lookup: Step) -> bool:
    keys = lookup.call.arguments
    return bool(keys) and all(key in write.call.arguments.items() for key in keys.items())


def _is_same_kind(old: Record, new: Record) -> bool:
    return bool(old) and old.keys() <= new.keys()


def _record(result: str | None) -> Record:
    parsed = jsontext.container(result or "")
    return parsed if isinstance(parsed, dict) else {}
