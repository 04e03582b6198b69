"""Records from memory: `PerturbRecords`, and `build_dataset` on a list or a dataset."""

import datetime
import json

import apache_beam as beam
import datasets
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from perturb.pipeline import BuildDataset, PerturbRecords, build_dataset
from perturb.pipeline.building import unit
from perturb.schemas import UsageError
from perturb.schemas.rows import decode_row
from perturb.schemas.rules import check_row
from tests.corpora import SAMPLE, SHARED, needs_shared
from tests.pipeline.support import contents_of, rejects_of, rows_of, tool, with_call, write_jsonl

# These borrow nothing from other records, of which a PCollection gives another sample.
OPTIONS = {"only": "deprecate_tool,transient_failure,fatal_error", "alpha": 0.5, "seed": 3}
CIRCULAR = {}
CIRCULAR["messages"] = CIRCULAR


def with_arguments(number, **arguments):
    record = with_call(number)
    record["messages"][1]["tool_calls"][0]["function"]["arguments"] = arguments
    return record | {"tools": [tool("get_order", **dict.fromkeys(arguments, "number"))]}


UNEVEN = [with_arguments(1, weight=0.3), with_arguments(2, count=2), with_arguments(3)]


@pytest.fixture
def run(tmp_path):
    def perturb_records(records, **options):
        files = tmp_path / "rows", tmp_path / "rejects"

        def append(element, file):
            with file.open("a") as lines:
                print(json.dumps(element), file=lines)

        with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
            outputs = pipeline | beam.Create(records) | PerturbRecords(**options)
            for output, file in zip(outputs, files, strict=True):
                file.write_text("")
                _ = output | file.name >> beam.Map(append, file)
        return [sorted(map(json.loads, f.read_bytes().splitlines()), key=str) for f in files]

    return perturb_records


def test_the_transform_gives_the_rows_of_the_file_build(run, out):
    build_dataset("sample", out, **OPTIONS)
    rows, rejects = run([*map(json.loads, SAMPLE.read_bytes().splitlines())], **OPTIONS)
    assert {row["source_id"]: decode_row(row).trajectory for row in rows} == contents_of(out)
    tested = {row["source_id"] for row in rows if row["split"] == "test"}
    assert tested == {row.source_id for row in rows_of(out, "test")} != set()
    assert not rejects


def test_many_blocks_meet_alpha_whatever_the_order(run, small_units):
    small_units(20_000, 20_000)
    records = [with_call(n % 190, name=f"get_{'ab'[n % 2]}") for n in range(200)]
    rows, _ = run(records, alpha=0.3)
    assert rows == run(records[::-1], alpha=0.3)[0]
    assert len({row["id"] for row in rows}) == 200
    perturbed = [decode_row(row) for row in rows if row["perturbations"]]
    assert 56 <= len(perturbed) <= 64
    assert not any(check_row(row.trajectory, row.original) for row in perturbed)


def test_an_element_that_is_no_record_is_a_reject(run):
    rows, rejects = run([with_call(1), 7, None, "text", b"\xff", {"text": "hi"}, {(1, 2): 3}])
    assert (len(rows), len(rejects)) == (1, 6)
    assert all(reject["kind"] and reject["reason"] for reject in rejects)
    assert run([]) == [[], []]


def test_wrong_uses_of_the_transforms_are_named(out):
    with pytest.raises(UsageError, match="--dedup is for builds of a folder"):
        PerturbRecords(dedup=True)
    records = beam.Pipeline(FnApiRunner(), PipelineOptions([])) | beam.Create([with_call(1)])
    with pytest.raises(UsageError, match="PerturbRecords"):
        records | BuildDataset("sample", out)


def test_a_list_gives_the_rows_of_a_file(tmp_path, out):
    records = [*map(with_call, range(30)), with_arguments(30, limit=None), 7]
    build_dataset(write_jsonl(tmp_path / "records.jsonl", records), tmp_path / "file")
    build_dataset(records, out)
    assert rows_of(out) == rows_of(tmp_path / "file")
    assert rejects_of(out) == rejects_of(tmp_path / "file") != []


@pytest.mark.parametrize(
    "stored",
    [
        lambda table: datasets.Dataset(table).shuffle(seed=0).with_format("numpy"),
        lambda table: datasets.Dataset(table).to_iterable_dataset(),
        lambda table: datasets.Dataset.from_list(UNEVEN),
        lambda table: table.to_pylist(),
    ],
    ids=["dataset", "iterable", "from_list", "dicts"],
)
def test_the_nulls_that_a_table_fills_in_do_no_harm(tmp_path, out, stored):
    build_dataset(UNEVEN, tmp_path / "plain", **OPTIONS)
    build_dataset(stored(pa.Table.from_pylist(UNEVEN)), out, **OPTIONS)
    assert contents_of(out) == contents_of(tmp_path / "plain") and len(rows_of(out)) == 3


def test_values_that_json_lacks(out):
    extra = {"day": datetime.date(2026, 1, 2), "score": np.float32(0.5), "gap": float("nan")}
    build_dataset([with_call(1, **extra), CIRCULAR], out)
    (row,) = rows_of(out)
    assert [row.metadata[key] for key in extra] == ["2026-01-02", 0.5, None]
    assert [reject["position"] for reject in rejects_of(out)] == [2]


def test_a_build_from_memory_resumes_only_with_the_same_records(out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(unit, "store_report", interrupt)
        build_dataset([with_call(1)], out)
    with pytest.raises(UsageError, match=r"records\.jsonl changed"):
        build_dataset([with_call(2)], out)
    assert build_dataset([with_call(1)], out).counts.written == 1


@pytest.mark.parametrize("inputs", [with_call(1), datasets.DatasetDict(), 7, []])
def test_inputs_of_another_kind(out, inputs):
    with pytest.raises(UsageError, match="give"):
        build_dataset(inputs, out)


def test_the_spans_of_a_trace_are_gathered(run):
    def span(trace, turns):
        inputs, outputs = {"messages": turns[:-1]}, turns[-1]
        place = {"trace_id": f"t{trace}", "id": f"r{len(turns)}", "start_time": len(turns)}
        return {"run_type": "llm", "inputs": inputs, "outputs": outputs, **place}

    spans = [span(n, with_call(n)["messages"][:end]) for end in (4, 2) for n in range(3)]
    rows, rejects = run([*spans, with_call(9)], alpha=0)
    assert [len(row["messages"]) for row in rows] == [4] * 4 and not rejects


@needs_shared
def test_the_shared_spans_give_a_row_for_each_trace(run):
    lines = (SHARED / "cases" / "broken_logs" / "trace_spans.jsonl").read_bytes().splitlines()
    rows, rejects = run([*map(json.loads, lines)], alpha=0)
    assert [len(row["messages"]) for row in rows] == [6] * 5 and not rejects
