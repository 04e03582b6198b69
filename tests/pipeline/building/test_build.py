"""`perturb build-dataset`: what it writes, and what it says."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import yaml

from perturb.pipeline import build_dataset, open_dataset
from perturb.pipeline.building.planning import index
from perturb.transforms import catalogue
from tests.corpora import SAMPLE
from tests.pipeline.support import (
    files_of,
    jsonl,
    rejects_of,
    rows_of,
    tool,
    with_call,
    without_call,
    write_jsonl,
)


def test_sample_builds_loads_and_validates(perturb, out, load):
    result = perturb("build-dataset", "sample", "--output", out)
    assert (result.status, result.err) == (0, "")
    manifest = json.loads((out / "manifest.json").read_text())
    counts = manifest["counts"]
    assert manifest["format_version"] == 1
    assert counts["read"] == counts["written"] == len(SAMPLE.read_bytes().splitlines())
    assert counts["perturbed"] == round(0.3 * counts["written"])
    assert f"Wrote {counts['written']} rows" in result.out
    assert all(name in result.out for name in manifest["transforms"])

    dataset = load(out)
    assert list(dataset) == ["train", "test"]
    assert sum(map(len, dataset.values())) == counts["written"]
    assert dataset["train"].column_names == [
        *("id", "source_id", "messages", "tools"),
        *("perturbations", "outcome", "original", "metadata"),
    ]
    assert all(bool(row["original"]) == bool(row["perturbations"]) for row in dataset["train"])
    assert perturb("validate", out).status == 0
    assert set(files_of(out)) == {"README.md", "manifest.json"} | {
        shard["path"] for shard in manifest["shards"]
    }
    column = pq.ParquetFile(out / manifest["shards"][0]["path"]).metadata.row_group(0).column(0)
    assert column.has_offset_index


def test_broken_records_are_rejected_and_the_rest_built(perturb, tmp_path, out):
    orphan = {"messages": [{"role": "tool", "content": "x"}, {"role": "assistant", "content": "y"}]}
    huge = with_call(9)
    huge["messages"][1]["tool_calls"][0]["function"]["arguments"]["order_id"] = 10**20
    source = tmp_path / "in.jsonl"
    source.write_text(
        jsonl([with_call(1)]) + '\n{"messages": [\n' + jsonl([orphan, 7, huge, with_call(2)])
    )
    result = perturb("build-dataset", source, "-o", out, "--copies", 3)
    assert result.status == 0
    assert [(r["source"], r["position"], r["kind"], r["record"]) for r in rejects_of(out)] == [
        ("in.jsonl", 3, "bad_json", '{"messages": ['),
        ("in.jsonl", 4, "orphan_result", orphan),
        ("in.jsonl", 5, "unknown_dialect", 7),
        ("in.jsonl", 6, "integer_too_large", huge),
    ]
    assert "in.jsonl:3: the record is cut short" in result.out
    counts = open_dataset(out).manifest.counts
    assert (counts.read, counts.rejected, counts.written) == (6, 4, 6)
    assert {row.id for row in rows_of(out)} == {
        f"in.jsonl:{line}:{copy}" for line in (1, 7) for copy in range(3)
    }


@pytest.mark.parametrize(
    ("records", "flags", "words"),
    [
        ([with_call(1), {"text": "hello"}], ["--strict"], "--strict met 1 rejected record"),
        ([{"text": "hello"}], [], "nothing usable in 1 record"),
    ],
)
def test_failed_build_leaves_rejects_and_no_dataset(
    perturb, tmp_path, out, load, records, flags, words
):
    source = write_jsonl(tmp_path / "in.jsonl", records)
    message = perturb("build-dataset", source, "-o", out, *flags).only_error(1)
    assert words in message and f"in.jsonl:{len(records)}" in message
    assert len(rejects_of(out)) == 1
    with pytest.raises(FileNotFoundError):
        load(out)
    assert "did not finish" in perturb("validate", out).only_error(1)

    write_jsonl(source, [with_call(1)])
    assert perturb("build-dataset", source, "-o", out, *flags).status == 0
    assert rejects_of(out) == []


def test_keep_and_group_by(perturb, tmp_path, out):
    records = [
        with_call(n, info={"reward": float(n % 2)}, task=n % 40, kind="abc"[n % 3])
        for n in range(240)
    ]
    source = write_jsonl(tmp_path / "in.jsonl", [*records, with_call(999)])
    flags = ["--keep", "info.reward=1", "--keep", "kind=a", "--keep", "kind=b", "--alpha", 0]
    result = perturb(
        "build-dataset", source, "-o", out, *flags, "--group-by", "task", "--test-size", 0.4
    )
    kept = {row.metadata["perturb"]["position"] - 1 for row in rows_of(out)}
    assert kept == {n for n in range(240) if n % 2 and n % 3 < 2}
    assert open_dataset(out).manifest.counts.filtered == 241 - len(kept)
    assert "1 record without the field 'info.reward'" in result.out
    train, test = ({row.metadata["task"] for row in rows_of(out, s)} for s in ("train", "test"))
    assert not train & test


@pytest.mark.parametrize("flags", [("--keep", "rewrad=1"), ("--group-by", "rewrad")])
def test_field_that_no_record_has(perturb, tmp_path, out, flags):
    source = write_jsonl(tmp_path / "in.jsonl", [with_call(1, reward=1, info={"task": 3})])
    message = perturb("build-dataset", source, "-o", out, *flags).only_error(2)
    assert (
        f"{flags[0]}: no record has the field 'rewrad'; fields seen: reward, info.task" in message
    )


def test_warnings(perturb, tmp_path, out):
    records = [with_call(0, tools=None), *map(without_call, range(9))]
    source = write_jsonl(tmp_path / "in.jsonl", [one | {"split": "test"} for one in records])
    said = perturb("build-dataset", source, "-o", out).out
    assert "--tools FILE" in said
    assert "Too few rows are eligible" in said and "9 have no tool call" in said
    assert "No row fell in the train split, as the records name their own" in said
    assert open_dataset(out).splits == ("test",)


def test_split_ignores_the_seed_and_rows_do_not(tmp_path):
    for seed in (1, 2):
        build_dataset("sample", tmp_path / str(seed), seed=seed, copies=2, alpha=0.1)
    first, second = (rows_of(tmp_path / seed, "test") for seed in "12")
    assert [row.id for row in first] == [row.id for row in second]
    assert rows_of(tmp_path / "1") != rows_of(tmp_path / "2")


def test_same_bytes_for_any_workers_and_hash_seed(tmp_path, monkeypatch):
    script = (
        "import sys; from perturb.pipeline import cli;"
        "from perturb.pipeline.building.planning import index;"
        "index._SMALLEST_UNIT_BYTES = 200_000; sys.exit(cli.main())"
    )
    command = ["build-dataset", "sample", "-o", tmp_path / "2", "--workers", "2"]
    other_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    done = subprocess.run(
        [sys.executable, "-c", script, *command],
        env=os.environ | {"PYTHONHASHSEED": other_seed},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    monkeypatch.setattr(index, "_SMALLEST_UNIT_BYTES", 200_000)
    build_dataset("sample", tmp_path / "1", workers=1)
    assert len(open_dataset(tmp_path / "1").manifest.shards) > 4
    assert files_of(tmp_path / "1") == files_of(tmp_path / "2")


def test_own_output_is_an_input(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    before = build_dataset("sample", first, alpha=0.2, test_size=0.3)
    after = build_dataset(first, second, alpha=0.5, test_size=0, seed=1)
    assert after.splits == before.splits
    assert after.counts.perturbed == round(0.5 * after.counts.written)
    for old, new in zip(rows_of(first), rows_of(second), strict=True):
        assert (old.source_id, old.metadata) == (new.source_id, new.metadata)
        if old.original:
            assert (old.trajectory, old.original) == (new.trajectory, new.original)


def test_each_record_gets_the_tool_list_that_covers_it(tmp_path, out):
    lists = {"orders": ["get_order", "get_cart"], "parcels": ["get_parcel", "get_depot"]}
    for name, tools in lists.items():
        definitions = [tool(one, order_id="string") for one in tools]
        (tmp_path / f"{name}.json").write_text(json.dumps(definitions))
    records = [with_call(1, "get_parcel", tools=None), with_call(2, "get_order", tools=None)]
    source = write_jsonl(tmp_path / "in.jsonl", records)
    files = [tmp_path / f"{name}.json" for name in lists]
    manifest = build_dataset(source, out, tools=files, alpha=0, test_size=0)
    declared = [[one.name for one in row.trajectory.tools] for row in rows_of(out)]
    assert declared == [lists["parcels"], lists["orders"]]
    assert manifest.repairs == {"tools_supplied": 2}


def test_no_absolute_path_is_written(tmp_path, out):
    source = write_jsonl(tmp_path / "private" / "in.jsonl", [with_call(1), {}])
    tools = write_jsonl(tmp_path / "private" / "tools.jsonl", [tool("get_cart")])
    build_dataset(source, out, tools=tools)
    written = repr(rows_of(out)).encode() + b"".join(files_of(out).values())
    assert b"in.jsonl" in written and b"private" not in written


def test_users_text_is_never_interpreted(perturb, tmp_path, out, load):
    name = "[red]`<b>\x1b[2J\n---\nconfigs: x.jsonl"
    write_jsonl(tmp_path / "in" / name, [with_call(1), {"\x1b]0;title\x07[/bold]": 1}])
    result = perturb("build-dataset", tmp_path / "in", "-o", out)
    assert "[red]" in result.out and "[/bold]" in result.out and "\x1b" not in result.out
    _, header, body = (out / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["configs"][0]["config_name"] == "default"
    assert r"- `` [red]`<b>\x1b[2J\n---\nconfigs: x.jsonl ``" in body
    assert sum(map(len, load(out).values())) == 1


def test_transforms_lists_the_catalogue(perturb):
    lines = perturb("transforms").out.splitlines()[1:]
    assert {tuple(line.split()[:1]) for line in lines} == {(name,) for name in catalogue()}


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from perturb.pipeline.cli import main; main(['--help']);"
        "print({'apache_beam', 'pyarrow', 'spacy', 'datasets', 'nltk', 'snowballstemmer'}"
        " & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "build-dataset" in done.stdout and done.stdout.endswith("set()\n")
