"""Rows that this package wrote. They keep their identity, split, labels and clean original."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from perturb.schemas.dialects.base import Record, dig
from perturb.schemas.dialects.normalise import check_linked
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Outcome, Source
from perturb.schemas.rows import decode_row

NAME = "perturb"
_Cell = str | dict[str, Any]


class _Label(Struct):
    name: str
    family: str
    level: Literal[1, 2, 3]
    position: int | None = None
    detail: _Cell = "{}"


class _Cells(Struct):
    source_id: str
    messages: list[_Cell]
    perturbations: list[_Label]
    outcome: Outcome
    id: str = ""
    tools: list[_Cell] = []
    original: _Cell | None = None
    metadata: _Cell = "{}"


def is_own_row(record: Record) -> bool:
    return "source_id" in record and "perturbations" in record and "outcome" in record


def read_own_row(record: Record) -> Source:
    try:
        checked = msgspec.convert(record, _Cells)
        labels = [msgspec.structs.asdict(label) for label in checked.perturbations]
        row = decode_row({**msgspec.structs.asdict(checked), "perturbations": labels})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RecordError("bad_row", f"a column is damaged: {error}") from None
    trajectory = row.trajectory
    places = (None, *range(len(trajectory.messages)))
    if not isinstance(row.metadata, dict) or not all(
        isinstance(label.detail, dict) and label.position in places
        for label in trajectory.perturbations
    ):
        raise RecordError("bad_row", "the metadata or a label is damaged")
    if trajectory.perturbations and row.original is None:
        raise RecordError("bad_row", "a perturbed row has lost its 'original'")
    check_linked(trajectory)
    split = dig(row.metadata, "perturb", "split")
    added = {key: value for key, value in record.items() if key not in _Cells.__struct_fields__}
    return Source(
        trajectory=trajectory,
        source_id=row.source_id,
        metadata=row.metadata | added,
        dialect=NAME,
        split=split if split in ("train", "test") else None,
        original=row.original,
    )
