"""Streams records into a JSONL, JSON or Parquet file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from perturb.pipeline.export.formats import Record
from perturb.schemas import jsontext
from perturb.schemas.numbers import loadable

SUFFIXES = (".jsonl", ".json", ".parquet")
_ROW_GROUP_BYTES = 32 << 20


def write_records(
    file: BinaryIO, suffix: str, records: Iterable[Record], json_columns: tuple[str, ...]
) -> None:
    if suffix == ".parquet":
        _write_parquet(file, records, json_columns)
        return
    lines = (jsontext.dumps(record).encode() for record in records)
    if suffix == ".jsonl":
        file.writelines(line + b"\n" for line in lines)
        return
    file.write(b"[")
    for number, line in enumerate(lines):
        file.write((b",\n" if number else b"\n") + line)
    file.write(b"\n]\n")


def _write_parquet(file: BinaryIO, records: Iterable[Record], columns: tuple[str, ...]) -> None:
    batches = _batches(records, columns)
    first = next(batches)
    as_text, schema = (_schema(first[0], columns, kind) for kind in (pa.string(), pa.json_()))
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in chain([first], batches):
            writer.write_table(pa.Table.from_pylist(batch, schema=as_text).cast(schema))


def _batches(records: Iterable[Record], columns: tuple[str, ...]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        cells = {key: [jsontext.utf8(loadable(item)) for item in record[key]] for key in columns}
        batch.append(record | cells)
        size += len(jsontext.dumps(record))
        if size >= _ROW_GROUP_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _schema(record: Record, columns: tuple[str, ...], json_type: pa.DataType) -> pa.Schema:
    kinds = dict.fromkeys(columns, pa.list_(json_type))
    return pa.schema([(key, kinds.get(key) or pa.array([record[key]]).type) for key in record])
