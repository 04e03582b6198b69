"""A row against its original, as the preview, the report and the card all show it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.dataset.diff.blocks import BlockPair, DiffBlock, pair_messages, pair_tools
from perturb.pipeline.dataset.diff.spans import Folding, TextSpan, compare_texts, side
from perturb.pipeline.text import plural
from perturb.schemas.claims import Claims
from perturb.schemas.model import Perturbation, Trajectory

EntryKind = Literal["same", "changed", "added", "removed", "fold"]

_REMOVED_SHOWN = 2
_OPENING_OF_A_CLEAN_ROW = 8
_LONGEST_NAME = Folding(context=64, change=128, spans=6, tools=0, messages=0)


class DiffEntry(Struct, frozen=True):
    """A message or a tool. `causes` names the transforms that changed it.

    A `fold` stands for several, and its `role` says how many. All text is safe to show.
    """

    kind: EntryKind
    role: str
    name: Sequence[TextSpan] = ()
    text: Sequence[TextSpan] = ()
    causes: Sequence[str] = ()


def diff_row(original: Trajectory, row: Trajectory, folding: Folding | None) -> list[DiffEntry]:
    """The tools, then the messages. Without `folding`, nothing is left out."""
    tools, messages = pair_tools(original, row), pair_messages(original, row)
    order = [before.position for before, after in tools if before and after]
    note = [DiffEntry("fold", "the tools are in a new order")] * (order != sorted(order))
    if folding:
        return _folded_tools(tools, row, folding) + note + _folded_messages(messages, row, folding)
    entries = [_entry(pair, row, None) for pair in tools + messages]
    return entries[: len(tools)] + note + entries[len(tools) :]


def unified(diff: Sequence[DiffEntry]) -> Iterator[tuple[str, DiffEntry]]:
    """The lines of a unified diff: a sign, and one side of an entry with its name in its text."""
    for entry in diff:
        colon = [TextSpan("same", ": ")] if entry.name and entry.text else []
        spans = [*entry.name, *colon, *entry.text]
        if entry.kind == "fold":
            yield " ", DiffEntry("fold", "", text=[TextSpan("fold", entry.role)])
        if entry.kind == "same":
            yield " ", replace(entry, text=spans)
        if entry.kind in ("removed", "changed"):
            yield "-", replace(entry, text=side(spans, "added"))
        if entry.kind in ("added", "changed"):
            yield "+", replace(entry, text=side(spans, "removed"))


def _kind(pair: BlockPair) -> EntryKind:
    before, after = pair
    if before is None or after is None:
        return "added" if before is None else "removed"
    return "same" if before == after else "changed"


def _folded_tools(pairs: Sequence[BlockPair], row: Trajectory, folding: Folding) -> list[DiffEntry]:
    called = {step.call.name for step in row.steps}
    changed = [pair for pair in pairs if _kind(pair) != "same"]
    changed.sort(key=lambda pair: pair[1] is not None and pair[1].name not in called)
    hidden = Counter(map(_kind, changed[folding.tools :]))
    counts = [plural(count, f"more {kind} tool") for kind, count in hidden.items()]
    counts += [plural(len(pairs) - len(changed), "unchanged tool")] * (len(pairs) > len(changed))
    entries = [_entry(pair, row, folding) for pair in changed[: folding.tools]]
    return [*entries, DiffEntry("fold", ", ".join(counts))] if counts else entries


def _folded_messages(
    pairs: Sequence[BlockPair], row: Trajectory, folding: Folding
) -> list[DiffEntry]:
    entries: list[DiffEntry] = []
    left = len(pairs)
    for run, is_folded in _runs(pairs, bool(row.perturbations)):
        if len(entries) == folding.messages:
            return [*entries, DiffEntry("fold", plural(left, "more message"))]
        noun = "unchanged message" if _kind(run[0]) == "same" else "more removed message"
        entries.append(
            DiffEntry("fold", plural(len(run), noun)) if is_folded else _entry(run[0], row, folding)
        )
        left -= len(run)
    return entries


def _runs(pairs: Sequence[BlockPair], is_perturbed: bool) -> Iterator[tuple[list[BlockPair], bool]]:
    """Each message to show by itself, and each run of those to fold."""
    runs = [(kind, list(run)) for kind, run in groupby(pairs, _kind)]
    for index, (kind, run) in enumerate(runs):
        head, tail = len(run), 0
        if kind == "removed":
            head = _REMOVED_SHOWN
        elif kind == "same" and not is_perturbed:
            head = _OPENING_OF_A_CLEAN_ROW
        elif kind == "same":  # a fault needs the call and the request before it to make sense
            head, tail = int(index > 0), 2 * (index < len(runs) - 1)
        if (hidden := len(run) - head - tail) < 2:
            head, hidden = len(run), 0
        yield from (([pair], False) for pair in run[:head])
        if hidden:
            yield run[head : head + hidden], True
        yield from (([pair], False) for pair in run[head + hidden :])


def _entry(pair: BlockPair, row: Trajectory, folding: Folding | None) -> DiffEntry:
    kind, latest = _kind(pair), next(filter(None, reversed(pair)))
    before, after = (block or DiffBlock(latest.role) for block in pair)
    name = compare_texts(before.name, after.name, folding and _LONGEST_NAME)
    text = compare_texts(before.text, after.text, folding)
    new_text = " ".join(span.text for span in (*name, *text) if span.kind == "added")
    if kind == "same":
        causes = []
    elif latest.role == "tool":
        causes = tool_causes(row, latest.name, new_text)
    else:
        position = None if kind == "removed" else after.position
        causes = message_causes(row, position, kind == "changed", new_text)
    return DiffEntry(kind, latest.role, name, text, causes)


def tool_causes(row: Trajectory, tool: str, new_text: str) -> list[str]:
    """The transforms that made a change, from what their labels claim.

    Each test narrows the choice less than the one before. If none tells, all transforms are named.
    """
    labels = row.perturbations
    listing = [p for p in labels if tool in _listed_or_removed(p.claims)]
    redefining = [p for p in labels if p.claims.tool == tool and p.claims.new]
    return _first(
        row,
        [*listing, *redefining, *_renaming(row, new_text)],
        [label for label in labels if label.position is None],
    )


def message_causes(
    row: Trajectory, position: int | None, is_edit: bool, new_text: str
) -> list[str]:
    """The same. `position` is None for a message that was removed. An edit has a counterpart."""
    placed = [label for label in row.perturbations if label.position is not None]
    faults = [label for label in placed if label.claims.fault]
    if position is None:
        return _first(row, [p for p in faults if p.family == "boundary"], faults, placed)
    exact = [p for p in placed if position in (p.position, *p.claims.failed)]
    earlier = [p for p in faults if (p.position or 0) <= position]
    if not is_edit:
        return _first(row, exact, sorted(earlier, key=lambda p: p.position or 0)[-1:], faults)
    roles = {index: message.role for index, message in enumerate(row.messages)}
    alike = [p for p in placed if p not in faults and roles.get(p.position or 0) == roles[position]]
    return _first(row, [*exact, *_renaming(row, new_text)], alike, earlier)


def _renaming(row: Trajectory, new_text: str) -> list[Perturbation]:
    def new_names(label: Perturbation) -> list[str]:
        return [*label.claims.renamed.values(), *label.claims.renamed_parameters.values()]

    return [p for p in row.perturbations if any(name in new_text for name in new_names(p))]


def _listed_or_removed(claims: Claims) -> list[str]:
    return [*claims.twins, *claims.added, *claims.decoys, claims.removed, *claims.merged]


def _first(row: Trajectory, *choices: list[Perturbation]) -> list[str]:
    chosen = next(filter(None, choices), list(row.perturbations))
    return list(dict.fromkeys(label.name for label in chosen))
