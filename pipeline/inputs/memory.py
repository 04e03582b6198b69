"""Turns records that a program holds into lines of JSON, which are then read as a file's are."""

import json
import os
import reprlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from perturb.pipeline.inputs.tables import restorer
from perturb.pipeline.inputs.unpacking import date_by_content, scratch
from perturb.pipeline.storage import Location, explaining
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError

# What the rows' ids give as their file.
RECORDS = "records.jsonl"
PathsOrRecords = Location | Iterable[Location] | Iterable[Mapping[str, Any]]
_BATCH_ROWS = 64


@contextmanager
def as_files(inputs: PathsOrRecords) -> Iterator[list[str]]:
    """The paths that were given, or that of a temporary file with the records."""
    if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable | os.PathLike):
        raise UsageError(
            f"the inputs are a {type(inputs).__name__}; give paths, a list of records, or one "
            "split of a dataset"
        )
    if hasattr(inputs, "with_format"):  # a dataset, told without the slow import of its library
        lines = _table_lines(inputs)
    else:
        items: list[Any] = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if all(isinstance(item, str | os.PathLike) for item in items):
            yield [os.fspath(item) for item in items]
            return
        lines = map(json_line, items)
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        path = Path(folder, RECORDS)
        with explaining(f"write the records to {folder}"), path.open("wb") as file:
            file.writelines(lines)
        date_by_content(path)
        yield [str(path)]


def json_line(record: Any) -> bytes:
    """What JSON cannot hold is spelt as Python would, and the reader rejects it."""
    try:
        text = json.dumps(record, ensure_ascii=False, default=_plain)
        if "null" in text and _is_from_table(json.loads(text)):
            text = json.dumps(json.loads(text, object_hook=_without_nulls), ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = " ".join(reprlib.repr(record).split())
    return f"{text}\n".encode(errors="surrogatepass")


def _table_lines(dataset: Any) -> Iterator[bytes]:
    """From its Arrow data, as `datasets` itself decodes the numbers in JSON cells inexactly."""
    for table in dataset.with_format("arrow").iter(_BATCH_ROWS):
        yield from map(json_line, map(restorer(pa.struct(table.schema)), table.to_pylist()))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's arrays and numbers


def _is_from_table(record: Any) -> bool:
    """A table gives each dict the keys of all others, and so even a user's turn has nulls."""
    lists = record.values() if isinstance(record, dict) else ()
    turns = (turn for turns in lists if isinstance(turns, list) for turn in turns)
    asked = [turn for turn in turns if isinstance(turn, dict) and turn.get("role") == "user"]
    return None in jsontext.scalars(asked)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
