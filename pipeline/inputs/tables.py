"""Reads the rows of Parquet and Arrow files as the JSON records that they were made from."""

import datetime
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from perturb.pipeline.inputs.files import MB, Limits, RawRecord, Span
from perturb.pipeline.inputs.streams import reading
from perturb.pipeline.storage import open_file
from perturb.schemas import jsontext
from perturb.schemas.errors import RecordError

ARROW_FILE_MAGIC = b"ARROW1"
_BATCH_ROWS = 64

_Restore = Callable[[Any], Any]


def split_table(span: Span, _: Limits) -> Iterator[RawRecord]:
    position, restore = span.position, None
    with reading(span.file), open_file(span.file.url) as file:
        parquet = span.file.container == "parquet"
        for offset, batch in _parquet_batches(file, span) if parquet else _arrow_batches(file):
            restore = restore or restorer(pa.struct(batch.schema))
            size = batch.nbytes // max(len(batch), 1)
            for index in range(len(batch)):
                row = partial(_row, batch, index, restore)
                yield RawRecord(position, None if index else offset, size, row)
                position += 1


def _parquet_batches(file: BinaryIO, span: Span) -> Iterator[tuple[int | None, pa.RecordBatch]]:
    parquet = pq.ParquetFile(file, buffer_size=MB, pre_buffer=False)
    for group in range(parquet.num_row_groups)[span.start : span.stop]:
        batches = parquet.iter_batches(_BATCH_ROWS, row_groups=[group], use_threads=False)
        for number, batch in enumerate(batches):
            yield (None if number else group), batch


def _arrow_batches(file: BinaryIO) -> Iterator[tuple[int | None, pa.RecordBatch]]:
    has_footer = file.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
    file.seek(0)
    if has_footer:
        reader = pa.ipc.open_file(file)
        return ((None, reader.get_batch(number)) for number in range(reader.num_record_batches))
    return ((None, batch) for batch in pa.ipc.open_stream(file))


def _row(batch: pa.RecordBatch, index: int, restore: _Restore) -> Any:
    try:
        return restore(batch.slice(index, 1).to_pylist()[0])
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise RecordError("bad_cell", str(error)) from None


def restorer(kind: pa.DataType) -> _Restore:
    """A function that undoes what storing a JSON value as this type did to it."""
    if isinstance(kind, pa.JsonType):
        return lambda text: text and jsontext.loads(text)
    if pa.types.is_struct(kind):
        fields = {field.name: restorer(field.type) for field in kind}
        # A struct gives every row the keys of all rows, filled with nulls.
        return lambda row: row and {k: fields[k](v) for k, v in row.items() if v is not None}
    if pa.types.is_map(kind):
        item = restorer(kind.item_type)
        return lambda pairs: None if pairs is None else {str(k): item(v) for k, v in pairs}
    if pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        element = restorer(kind.value_type)
        return lambda values: values and [element(value) for value in values]
    return _scalar


def _scalar(value: Any) -> Any:
    if value is None or isinstance(value, str | int | list):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.datetime):
        # Arrow's JSON reader takes "2027-03-09" for a timestamp.
        is_day = value.tzinfo is None and value.time() == datetime.time()
        return value.date().isoformat() if is_day else value.isoformat()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)
