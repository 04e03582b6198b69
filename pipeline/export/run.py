"""Exports each split of a dataset to a file of its own, and counts what was lost on the way."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct, field

from perturb.pipeline.dataset.manifest import has_manifest
from perturb.pipeline.dataset.reading import open_dataset
from perturb.pipeline.export.formats import FORMATS, ExportFormat, Record, with_short_ids
from perturb.pipeline.outputs import check_free, new_file
from perturb.pipeline.storage import Folder, Location, explaining
from perturb.schemas import jsontext
from perturb.schemas.dialects.writers.base import Loss, UnfitError
from perturb.schemas.dialects.writers.sharegpt import dataset_info
from perturb.schemas.errors import PerturbError, UsageError, unknown_choice
from perturb.schemas.model import Split
from perturb.schemas.numbers import loadable
from perturb.schemas.rows import Row

DATASET_INFO = "dataset_info.json"
SUFFIXES = (".jsonl", ".json", ".parquet")
_ROW_GROUP_BYTES = 32 << 20


class ExportedFile(Struct):
    path: str
    split: Split
    records: int = 0


class ExportReport(Struct):
    """`losses` counts the written rows that each loss touched; `skipped` the others, by reason.

    `dataset_names` are the entries of LLaMA-Factory's `dataset_info.json`, where one was written.
    """

    rows: int = 0
    files: list[ExportedFile] = field(default_factory=list)
    losses: Counter[Loss] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    dataset_names: list[str] = field(default_factory=list)


def export_dataset(
    dataset: Location,
    output: Location,
    *,
    format: str,
    split: str | None = None,
    mistral_ids: bool = False,
    overwrite: bool = False,
) -> ExportReport:
    """Write the build in `dataset` to `output`: a folder, or a file for the first split.

    Splits never share a file. Beside `out.jsonl`, the test split goes to `out.test.jsonl`.
    """
    if format not in FORMATS:
        raise unknown_choice("format", format, FORMATS)
    chosen = FORMATS[format]
    if mistral_ids and not chosen.has_ids:
        raise UsageError(f"--mistral-ids does not apply to {format}, which has no call ids")
    source = open_dataset(dataset)
    if split is not None and split not in source.splits:
        raise unknown_choice("split", split, source.splits)
    splits = [name for name in source.splits if split in (None, name)]
    folder, names = _destination(output, format, splits)
    for name in names.values():
        check_free(_shown(folder, name), overwrite)
    entries = _read_dataset_info(folder) if chosen.has_dataset_info else None

    report = ExportReport()
    for part, name in names.items():
        written = ExportedFile(_shown(folder, name), part)
        records = _records(source.rows(part), chosen, mistral_ids, written, report)
        if (first := next(records, None)) is None:
            continue
        with new_file(written.path, overwrite) as file:
            write_records(file, _suffix(name), chain([first], records), chosen.json_columns)
        report.files.append(written)
        if entries is not None:
            entry = posixpath.splitext(name)[0].replace(".", "_")
            entry = f"perturb_{entry}" if entry in splits else entry
            entries[entry] = dataset_info(name)
            report.dataset_names.append(entry)
    if not report.files:
        reasons = "; ".join(f"{why} ({count:,})" for why, count in report.skipped.most_common())
        raise PerturbError(f"no row can be written as {format}: {reasons}")
    # An earlier export's file would pass for part of this one.
    folder.remove(*(names[part] for part in names.keys() - {file.split for file in report.files}))
    if entries is not None:
        with explaining(f"write {_shown(folder, DATASET_INFO)}"):
            folder.write(DATASET_INFO, msgspec.json.format(msgspec.json.encode(entries)) + b"\n")
    return report


def _records(
    rows: Iterable[Row],
    chosen: ExportFormat,
    short_ids: bool,
    file: ExportedFile,
    report: ExportReport,
) -> Iterator[Record]:
    for row in rows:
        report.rows += 1
        losses: set[Loss] = set()
        try:
            # A format raises before its first record, so a row is never half written.
            for record in chosen.records(row, file.split, losses):
                file.records += 1
                written = with_short_ids(record, row.id) if short_ids else record
                if written != record:
                    losses.add(Loss.call_ids_rewritten)
                yield written
        except UnfitError as reason:
            report.skipped[str(reason)] += 1
        else:
            report.losses.update(losses)


def _destination(
    output: Location, format: str, splits: list[Split]
) -> tuple[Folder, dict[Split, str]]:
    text = os.fspath(output)
    takes_parquet = FORMATS[format].is_table
    if (suffix := _suffix(text)) in SUFFIXES:
        if suffix == ".parquet" and not takes_parquet:
            raise UsageError(f"{format} is a JSON format; name a .jsonl or .json file, or a folder")
        parent, name = posixpath.split(text.replace(os.sep, "/"))
        stem, ending = posixpath.splitext(name)
        folder = Folder(parent or ".")
        names = {s: name if s == splits[0] else f"{stem}.{s}{ending}" for s in splits}
    elif suffix in (".csv", ".gz", ".zst", ".txt", ".arrow"):
        raise UsageError(f"--output must be a folder or end in one of: {', '.join(SUFFIXES)}")
    else:
        folder = Folder(text)
        names = {s: f"{s}.parquet" if takes_parquet else f"{s}.jsonl" for s in splits}
    if folder.is_file():
        raise UsageError(f"{folder.label} is a file, not a folder")
    if has_manifest(folder):
        raise UsageError(f"{folder.label} holds a built dataset; export to another folder")
    return folder, names


def _read_dataset_info(folder: Folder) -> Record:
    """The entries already there, since the folder may be LLaMA-Factory's own `data/`."""
    if not folder.is_file(DATASET_INFO):
        return {}
    with explaining(f"read {_shown(folder, DATASET_INFO)}"):
        entries = jsontext.container(folder.read(DATASET_INFO).decode("utf-8-sig", "replace"))
    if not isinstance(entries, dict):
        raise UsageError(f"{_shown(folder, DATASET_INFO)} is not a JSON object; mend or remove it")
    return entries


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _shown(folder: Folder, name: str) -> str:
    return name if folder.label == "." else posixpath.join(folder.label, name)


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
