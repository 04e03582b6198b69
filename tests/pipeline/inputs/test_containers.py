"""However the same records are stored, they give the same rows."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc

import datasets
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from perturb.pipeline import build_dataset
from perturb.schemas import PerturbError
from tests.pipeline.support import (
    contents_of,
    jsonl,
    rejects_of,
    rows_of,
    tool,
    with_call,
    write_jsonl,
)


def varied(number):
    record = with_call(number, ["get_order", "get_parcel"][number % 2])
    record["messages"][0]["content"] += " Café 😀\u2028"
    if number % 2:
        record["messages"][1]["tool_calls"][0]["function"]["arguments"]["day"] = "2027-03-09"
        record["tools"] = [tool("get_parcel", order_id="string", day="string")]
    return record


RECORDS = [varied(number) for number in range(12)]
LINES = jsonl(RECORDS)
ARRAY = json.dumps(RECORDS, indent=2, ensure_ascii=False)


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=5)
    return file.getvalue()


AS_STRUCTS = pyarrow.json.read_json(io.BytesIO(LINES.encode()))
AS_TEXT = pa.Table.from_pylist([{k: json.dumps(v) for k, v in r.items()} for r in RECORDS])
STORED = {
    "array.json": ARRAY.encode(),
    "compact.json": json.dumps(RECORDS).encode(),
    "bom.jsonl": LINES.encode("utf-8-sig"),
    "bom.json": ARRAY.encode("utf-8-sig"),
    "joined-with-cat.jsonl": b"".join(jsonl([record]).encode("utf-8-sig") for record in RECORDS),
    "crlf.jsonl": LINES.replace("\n", "\r\n").encode(),
    "crlf.json": ARRAY.replace("\n", "\r\n").encode(),
    "cr.jsonl": LINES.replace("\n", "\r").encode(),
    "utf16.jsonl": LINES.encode("utf-16"),
    "utf16-no-bom.json": ARRAY.encode("utf-16-be"),
    "utf32.jsonl": LINES.encode("utf-32"),
    "blank-lines.jsonl": ("\n" + LINES.replace("\n", "\n \n")).encode(),
    "no-final-newline.jsonl": LINES.rstrip("\n").encode(),
    "ctrl-z.jsonl": LINES.encode() + b"\x1a",
    "commas.jsonl": LINES.replace("\n", ",\n").encode(),
    "UPPER.JSONL": LINES.encode(),
    "pretty.jsonl": "\n".join(json.dumps(record, indent=4) for record in RECORDS).encode(),
    "fenced.json": f"```json\n{ARRAY}\n```\n".encode(),
    "comment.json": f"// exported on Monday\n{ARRAY}".encode(),
    "wrapped.json": json.dumps({"version": 2, "tags": ["a"], "data": RECORDS}).encode(),
    "lines.json": LINES.encode(),
    "array.jsonl": ARRAY.encode(),
    "a.jsonl.gz": gzip.compress(LINES[:900].encode()) + gzip.compress(LINES[900:].encode()),
    "utf16.json.gz": gzip.compress(ARRAY.encode("utf-16")),
    "a.jsonl.zst": zstd(LINES[:900].encode()) + zstd(LINES[900:].encode()),
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "a.json.xz": lzma.compress(ARRAY.encode()),
    "compressed-in-secret.jsonl": gzip.compress(LINES.encode()),
    "structs.parquet": parquet(AS_STRUCTS),
    "text.parquet": parquet(AS_TEXT),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    build_dataset(write_jsonl(folder / "in.jsonl", RECORDS), folder / "out", alpha=0)
    return contents_of(folder / "out")


@pytest.mark.parametrize("name", STORED)
def test_same_rows(tmp_path, out, small_units, expected, name):
    small_units(1500, 800)
    (tmp_path / name).write_bytes(STORED[name])
    manifest = build_dataset(tmp_path, out, alpha=0, strict=True)
    assert contents_of(out) == expected
    assert len({row.id for row in rows_of(out)}) == manifest.counts.written == len(RECORDS)


@pytest.mark.parametrize(
    "name", ["a.jsonl.gz", "a.jsonl.zst", "a.jsonl.bz2", "a.json.xz", "utf16.jsonl"]
)
def test_cut_file_fails(tmp_path, out, name):
    (tmp_path / name).write_bytes(STORED[name][:-11])
    with pytest.raises(PerturbError, match="damaged or cut short"):
        build_dataset(tmp_path / name, out)


@pytest.mark.parametrize("name", ["array.json", "crlf.jsonl", "structs.parquet"])
def test_positions_hold_across_units(tmp_path, out, small_units, name):
    small_units(1500, 800)
    (tmp_path / name).write_bytes(STORED[name])
    assert len(build_dataset(tmp_path / name, out, alpha=0, test_size=0).shards) > 2
    for number, row in enumerate(rows_of(out)):
        assert row.id == f"{name}:{number + 1}:0"
        assert f"A{number:05d}" in row.trajectory.messages[0].content


def test_one_record_a_file_gives_one_shard(tmp_path, out, expected):
    for number, record in enumerate(RECORDS):
        (tmp_path / f"{number}.json").write_text(json.dumps(record, indent=1))
    assert len(build_dataset(tmp_path, out, alpha=0, test_size=0).shards) == 1
    assert contents_of(out) == expected


def test_line_that_is_only_a_list_of_messages(tmp_path, out, expected):
    source = write_jsonl(tmp_path / "in.jsonl", [record["messages"] for record in RECORDS])
    build_dataset(source, out, alpha=0)
    assert contents_of(out).keys() == expected.keys()


def test_binary_cells_are_text_and_cost_no_record(tmp_path, out, expected):
    table = AS_TEXT.cast(pa.schema(dict.fromkeys(AS_TEXT.column_names, pa.binary())))
    table = table.append_column("blob", pa.array([b"caf\xe9"] * len(table)))
    (tmp_path / "in.parquet").write_bytes(parquet(table))
    build_dataset(tmp_path / "in.parquet", out, alpha=0, strict=True)
    assert contents_of(out) == expected
    assert {row.metadata["blob"] for row in rows_of(out)} == {"caf\\xe9"}


def test_save_to_disk(tmp_path, out, expected):
    splits = {"train": datasets.Dataset(AS_STRUCTS), "test": datasets.Dataset(AS_STRUCTS[:2])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved", num_shards={"train": 3})
    manifest = build_dataset(tmp_path / "saved", out, alpha=0)
    assert contents_of(out) == expected
    assert manifest.passed_over == {"test": "another split"}
    assert build_dataset(tmp_path / "saved", tmp_path / "b", input_split="test").counts.read == 2
    assert build_dataset(tmp_path / "saved" / "test", tmp_path / "c").counts.read == 2


def test_folder_names_what_it_passes_over(perturb, tmp_path, out):
    folder = tmp_path / "in [1]"
    write_jsonl(folder / "deep" / "a.jsonl", [with_call(1, tools=None)])
    write_jsonl(folder / ".cache" / "b.jsonl", [with_call(2)])
    (folder / "README.md").write_text("# Hello")
    (folder / "tools.json").write_text(json.dumps([tool("get_order", order_id="string")]))
    (folder / "deep" / "loop").symlink_to(folder)
    said = perturb("build-dataset", folder, "-o", out).out
    assert [row.id for row in rows_of(out)] == ["deep/a.jsonl:1:0"]
    assert "README.md (not a data file)" in said
    assert "tools.json (a tool list" in said and "--tools" in said


def test_names_are_unique_and_a_file_is_read_once(tmp_path, out):
    for part in "ab":
        write_jsonl(tmp_path / part / "train.jsonl", [with_call(1)])
    inputs = [tmp_path / "a", tmp_path / "b" / "train.jsonl", tmp_path / "*" / "*.jsonl"]
    build_dataset(inputs, out)
    assert {row.id for row in rows_of(out)} == {"a/train.jsonl:1:0", "b/train.jsonl:1:0"}


def test_unusual_fields(perturb, tmp_path, out, expected):
    records = [{"log": {"turns": r["messages"]}, "apis": r["tools"]} for r in RECORDS]
    source = write_jsonl(tmp_path / "in.jsonl", records)
    assert "--messages-field" in perturb("build-dataset", source, "-o", out).only_error(1)
    flags = ["--messages-field", "log.turns", "--tools-field", "apis", "--alpha", 0]
    assert perturb("build-dataset", source, "-o", out, *flags).status == 0
    assert contents_of(out) == expected


def test_what_writers_get_wrong_is_mended_and_counted(tmp_path, out):
    record = with_call(1, score=float("nan"), serial=12345678901234567890123)
    record["messages"][1]["content"] = float("nan")
    record["messages"][3]["content"] = "Done 😀 \ud83d"
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    manifest = build_dataset(tmp_path / "in.jsonl", out, alpha=0)
    (row,) = rows_of(out)
    assert [message.content for message in row.trajectory.messages[1::2]] == ["", "Done 😀 \ufffd"]
    assert (row.metadata["score"], row.metadata["serial"]) == (None, 12345678901234567890123)
    assert manifest.repairs == {"nan_read_as_null": 1, "half_emoji_replaced": 1}


def nested(depth):
    return b'{"extra": ' + b"[" * depth + b"]" * depth + b"," + jsonl([with_call(1)]).encode()[1:]


@pytest.mark.parametrize(
    ("line", "options", "words"),
    [
        (jsonl([varied(1)]).encode("cp1252", "ignore"), {}, "save the file as UTF-8"),
        (repr(with_call(1)).encode(), {}, "Python's notation"),
        (b'{"messages": [],}', {}, "a comma before a closing bracket"),
        (b'{"score": 1e999}', {}, "too large"),
        (nested(100), {}, "--max-depth"),
        (nested(100_000), {}, "--max-depth"),
        (jsonl([with_call(1, pad="x" * 3000)]).encode(), {"max_record_mb": 0.002}, "--max-record"),
        (
            jsonl([{"messages": with_call(1)["messages"] * 2}]).encode(),
            {"max_messages": 7},
            "--max-m",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reject_names_the_cause(tmp_path, out, line, options, words):
    (tmp_path / "in.jsonl").write_bytes(line.rstrip() + b"\n" + nested(99))
    assert build_dataset(tmp_path / "in.jsonl", out, **options).counts.written == 1
    (reject,) = rejects_of(out)
    assert reject["position"] == 1 and words in reject["reason"]


def test_compressed_giant_is_rejected_in_bounded_memory(tmp_path, out):
    with gzip.open(tmp_path / "in.jsonl.gz", "wb", compresslevel=1) as file:
        file.writelines([b'{"text": "', *[b"x" * 2**20] * 100, b'"}\n', LINES.encode()])
    build_dataset(write_jsonl(tmp_path / "warm.jsonl", RECORDS), tmp_path / "warm", alpha=0)
    tracemalloc.start()
    counts = build_dataset(tmp_path / "in.jsonl.gz", out, alpha=0, max_record_mb=1).counts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.rejected, counts.written) == (1, len(RECORDS))
    assert peak < 20 * 2**20
