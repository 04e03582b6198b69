"""Rule 8: a row is labelled exactly when it changed, and the labels tell what happened."""

from collections.abc import Iterator

from perturb.schemas.claims import REFUSING_FAULTS, fits
from perturb.schemas.model import Perturbation, Role, Trajectory
from perturb.schemas.rules.audit import Audit

# Built-in families that never touch what the user says.
_TOOL_SIDE = ("symbolic", "feedback", "tool_noise", "reasoning")
# The rules read these keys in any label, so that a user's transform cannot use them otherwise.
_RESERVED = ("failed", "renamed", "renamed_parameters", "twins", "merged", "reshaped")
# What the rules need to know of each fault.
_NEEDED = {
    "retired": ("failed", "replacement"),
    "value": ("failed", "parameter", "old", "new"),
    "parameter": ("failed", "old", "new"),
    "rejected": ("failed", "parameter", "new"),
    "stale": ("failed", "tool"),
    "vague": ("said",),
    "corrected": ("slip", "said"),
    "fatal": ("failed", "tool"),
    "uncertain": ("failed", "tool"),
    "unknown_outcome": ("failed", "tool"),
    "missing_tool": ("removed",),
    "missing_value": ("tool", "parameter", "value"),
}


def check_labelling(row: Trajectory, source: Trajectory | None) -> Iterator[str]:
    """What must hold before the labels' claims can be checked."""
    if not row.perturbations:
        if row.outcome != "unchanged":
            yield f"a clean row has the outcome {row.outcome!r}"
        if source is not None and _differ(row, source):
            yield "the row changed, but has no label"
    elif source is None:
        yield "a perturbed row has no original"
    elif not _differ(row, source):
        yield "the row is labelled, but did not change"
    for label in row.perturbations:
        yield from _check_shape(label, row)


def _check_shape(label: Perturbation, row: Trajectory) -> Iterator[str]:
    """Labels come from stored files and from plugins, so they may hold anything."""
    if not isinstance(label.detail, dict):
        yield f"the detail of {label.name} is not an object"
        return
    claims, places = label.claims, range(len(row.messages))
    needed = (*_NEEDED.get(claims.fault, ()), *(["tool"] if claims.merged else []))
    for key in dict.fromkeys((*needed, *_RESERVED)):
        if key in label.detail and not fits(key, label.detail[key]):
            yield f"{key!r} in the detail of {label.name} has the wrong type"
        elif key in needed and key not in label.detail:
            yield f"the detail of {label.name} is incomplete: it lacks {key!r}"
    if label.position is not None and label.position not in places:
        yield f"the position of {label.name} is outside the row"
    for index in claims.failed:
        if index not in places or row.messages[index].role != "tool":
            yield f"{label.name} points at message {index}, which is no result"
    if (
        claims.fault in ("fatal", "missing_value", "unknown_outcome")
        and claims.tool not in row.tools_by_name
    ):
        yield f"{label.name} names the tool {claims.tool!r}, which is not listed"


def check(audit: Audit) -> Iterator[str]:
    row, source = audit.row, audit.source
    refuses = bool(audit.with_fault(*REFUSING_FAULTS))
    outcome = "refused" if refuses else "recovered" if audit.failed else None
    outcome = outcome or ("clarified" if audit.with_fault("vague") else "unchanged")
    if row.outcome != outcome:
        yield f"the outcome is {row.outcome!r}, but the labels say {outcome!r}"
    if not refuses:
        if audit.unreached:
            yield "calls of the source are missing"
        elif _replies(row) < _replies(source):
            yield "answers of the source are missing"
    roles: list[Role] = ["system"]
    if all(p.family in _TOOL_SIDE or p.claims.fault == "fatal" for p in audit.labels):
        roles.append("user")
    for role in roles:
        texts = ([m.content for m in t.messages if m.role == role] for t in (row, source))
        if any(not audit.same_text(a, b) for a, b in zip(*texts, strict=False)):
            yield f"a {role} message changed, and no label says so"
    reshaped = {audit.origin(name) for p in audit.labels for name in p.claims.reshaped}
    for chain in audit.chains:
        own, last = chain.sources[0], chain.attempts[-1]
        weight = source.messages[own.turn].weight
        if any((row.messages[step.turn].weight == 0) != (weight == 0) for step in chain.attempts):
            yield f"the call in message {last.turn} has not kept its loss weight"
        may_change = (
            last.answer in audit.failed or len(chain.sources) > 1 or own.call.name in reshaped
        )
        if not may_change and not audit.same_text(last.result or "", own.result or ""):
            yield f"the result in message {last.answer} changed, and no label says so"


def _differ(row: Trajectory, source: Trajectory) -> bool:
    def definitions(trajectory: Trajectory) -> list[object]:
        return [(tool.name, tool.description, tool.parameters) for tool in trajectory.tools]

    return row.messages != source.messages or definitions(row) != definitions(source)


def _replies(trajectory: Trajectory) -> int:
    return sum(m.role == "assistant" and not m.tool_calls for m in trajectory.messages)
