"""What a build stores in order to resume: its plan, and the report of each finished unit."""

import json
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from perturb.pipeline.building.counters import Counters
from perturb.pipeline.building.plan import VERSION, Plan
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.dataset.workspace import PLAN, UNITS
from perturb.pipeline.inputs.discovery import Inputs
from perturb.pipeline.storage import Folder

_MOST_CHANGES_NAMED = 5
_LONGEST_VALUE = 40


def store_plan(folder: Folder, plan: Plan) -> None:
    folder.write(PLAN, json.dumps(msgspec.to_builtins(plan)).encode())


def stored_plan(folder: Folder) -> Plan | None:
    """None if there is none that this release can read."""
    try:
        return msgspec.convert(json.loads(folder.read(PLAN)), Plan)
    except (FileNotFoundError, NotADirectoryError, ValueError, msgspec.ValidationError):
        return None


def changes(plan: Plan, terms: Mapping[str, str]) -> str:
    """How a request differs from the one that made `plan`. Empty if it gives the same rows."""
    pairs = ((name, plan.terms.get(name), terms.get(name)) for name in {**plan.terms, **terms})
    found = [f"{name} {_change(old, new)}" for name, old, new in pairs if old != new]
    if not found and [*filter(_is_input, plan.terms)] != [*filter(_is_input, terms)]:
        found = ["the inputs come in another order"]
    if plan.version != VERSION:
        found = [f"perturb was {plan.version}, now {VERSION}"]
    more = len(found) - _MOST_CHANGES_NAMED
    return "; ".join(found[:_MOST_CHANGES_NAMED]) + (f"; and {more:,} more" if more > 0 else "")


def refreshed(plan: Plan, inputs: Inputs, settings: BuildSettings) -> Plan:
    """The plan with what may differ between tries, such as `--strict` and where the inputs lie."""
    files = {file.name: file for file in inputs.files}
    units = [
        replace(unit, spans=[replace(span, file=files[span.file.name]) for span in unit.spans])
        for unit in plan.units
    ]
    settings = replace(settings, splitter=plan.settings.splitter)
    return replace(plan, settings=settings, passed_over=inputs.passed_over, units=units)


def store_report(folder: Folder, plan: Plan, unit: int, counters: Counters) -> None:
    """This marks the unit as finished, so it comes after all of the unit's files."""
    folder.write(_report_name(plan, unit), msgspec.msgpack.encode(counters))


def stored_report(folder: Folder, plan: Plan, unit: int) -> Counters | None:
    """None unless the unit finished and its files are as it left them."""
    try:
        counters = msgspec.msgpack.decode(folder.read(_report_name(plan, unit)), type=Counters)
        if any(folder.sha256(shard.path) != shard.sha256 for shard in counters.shards):
            return None
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return counters if all(map(folder.is_file, counters.rejected_files)) else None


def count_finished(folder: Folder, plan: Plan) -> int:
    reports = set(folder.names(UNITS))
    return sum(_report_name(plan, unit.number) in reports for unit in plan.units)


def _report_name(plan: Plan, unit: int) -> str:
    return f"{UNITS}/{plan.name}-{unit:05d}.msgpack"


def _is_input(term: str) -> bool:
    return term.startswith("input ")


def _change(old: str | None, new: str | None) -> str:
    if old is None or new is None:
        return "is new" if old is None else "is gone"
    return f"was {old}, now {new}" if max(len(old), len(new)) <= _LONGEST_VALUE else "changed"
