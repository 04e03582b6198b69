"""`perturb export`, as a user runs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from perturb.pipeline import build_dataset, export_dataset, open_dataset
from perturb.pipeline.cli import main
from perturb.pipeline.export.formats import FORMATS
from perturb.schemas.dialects import read_record
from perturb.schemas.dialects.writers.base import Loss
from perturb.schemas.errors import PerturbError
from tests.pipeline.export.support import records_of
from tests.schemas.dialects.records import say


def export(built: Path, format: str, output: Path, *flags: str) -> int:
    return main(["export", str(built), "--format", format, "--output", str(output), *flags])


@pytest.mark.parametrize("format", FORMATS)
def test_every_row_is_written_or_counted_and_splits_stay_apart(
    built: Path, tmp_path: Path, format: str
) -> None:
    report = export_dataset(built, tmp_path / "out", format=format)
    dataset = open_dataset(built)
    assert [file.split for file in report.files] == ["train", "test"]
    written = 0
    for file in report.files:
        records = records_of(file.path)
        assert len(records) == file.records
        if format == "openai":
            written += len(records)
            continue
        assert len({record["id"] for record in records}) == len(records)
        is_per_turn = bool(FORMATS[format].json_columns)
        rows = {r["id"].rpartition("-")[0] if is_per_turn else r["id"] for r in records}
        assert rows <= {row.id for row in dataset.rows(file.split)}
        written += len(rows)
    assert written + report.skipped.total() == report.rows == dataset.manifest.counts.written


def test_all_file_types_hold_the_same_records(built: Path, tmp_path: Path) -> None:
    paths = [tmp_path / f"pairs{suffix}" for suffix in (".jsonl", ".json", ".parquet")]
    for path in paths:
        assert export(built, "preference", path) == 0
        assert path.with_stem("pairs.test").is_file()
    assert records_of(paths[0]) == records_of(paths[1]) == records_of(paths[2])


def test_sharegpt_alternates_and_joins_an_existing_dataset_info(
    built: Path, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    (tmp_path / "dataset_info.json").write_text('{"mine": {"file_name": "mine.json"}}')
    assert export(built, "sharegpt-tagged", tmp_path / "tools.json") == 0
    info = json.loads((tmp_path / "dataset_info.json").read_text())
    assert list(info) == ["mine", "tools", "tools_test"]
    assert "tools, tools_test" in capsys.readouterr().out
    records = records_of(tmp_path / info["tools"]["file_name"])
    for record in records:
        speakers = [turn["from"] for turn in record[info["tools"]["columns"]["messages"]]]
        assert len(speakers) % 2 == 0
        assert set(speakers[::2]) <= {"human", "observation"}
        assert set(speakers[1::2]) <= {"gpt", "function_call"}
    assert any(t["value"].startswith('[{"name"') for r in records for t in r["conversations"])


@pytest.mark.parametrize("format", ["openai", "preference"])
def test_mistral_ids_have_nine_characters_and_stay_paired(
    built: Path, tmp_path: Path, format: str
) -> None:
    assert export(built, format, tmp_path / "out.jsonl", "--mistral-ids") == 0
    for record in records_of(tmp_path / "out.jsonl"):
        messages = record.get("messages") or record["prompt"] + record["rejected"]
        ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
        assert all(re.fullmatch("[a-zA-Z0-9]{9}", call_id) for call_id in ids)
        assert len(set(ids)) == len(ids)
        assert {m["tool_call_id"] for m in messages if m["role"] == "tool"} <= set(ids)


def test_values_reach_a_trainer_exactly(tmp_path: Path) -> None:
    import datasets

    arguments = [{"day": "2027-03-09", "level": 0.3}, {"level": 1}, {}]
    calls = [say("assistant", None, tool_calls=[{"name": "f", "arguments": a}]) for a in arguments]
    lines = (json.dumps({"messages": [say("user", "Go."), call]}) for call in calls)
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    build_dataset(tmp_path / "in.jsonl", tmp_path / "built", alpha=0, test_size=0)
    export_dataset(tmp_path / "built", tmp_path / "out", format="prompt-completion")
    rows = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))["train"]
    loaded = [row["completion"][0]["tool_calls"][0]["function"]["arguments"] for row in rows]
    assert sorted(map(repr, loaded)) == sorted(map(repr, arguments))


def test_a_turn_of_weight_zero_is_never_learned(tmp_path: Path) -> None:
    ask, wrong = say("user", "Tide?"), say("assistant", "Never.", weight=0)
    record = {"messages": [ask, wrong, ask, say("assistant", "06:12."), say("user", "Bye.")]}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    build_dataset(tmp_path / "in.jsonl", built := tmp_path / "built", alpha=0, test_size=0)

    report = export_dataset(built, tmp_path / "openai.jsonl", format="openai")
    assert records_of(tmp_path / "openai.jsonl") == [{"messages": record["messages"][:-1]}]
    assert report.losses == {Loss.closing_turns: 1, Loss.unlearned_turns: 1}
    turns = export_dataset(built, tmp_path / "turns.jsonl", format="prompt-completion")
    assert turns.losses == report.losses
    (only,) = records_of(tmp_path / "turns.jsonl")
    assert only["completion"] == [say("assistant", "06:12.")]
    assert only["prompt"] == [ask, say("assistant", "Never."), ask]
    for format in FORMATS.keys() - {"openai", "prompt-completion", "preference"}:
        with pytest.raises(PerturbError, match=r"weight 0 would be learned.* \(1\)"):
            export_dataset(built, tmp_path / "none", format=format)
    assert not (tmp_path / "none").exists()


def test_help_lists_every_format(capsys: pytest.CaptureFixture[str]) -> None:
    assert main(["export", "--help"]) == 0
    assert FORMATS.keys() <= set(
        re.findall(r"[\w-]+", re.sub(r"-\s+", "-", capsys.readouterr().out))
    )


@pytest.mark.parametrize(
    ("format", "output", "flags", "message"),
    [
        ("alpaca", "out", [], "choose from: openai"),
        ("openai", "out", ["--split", "dev"], "choose from: train, test"),
        ("openai", "out.parquet", [], "JSON format"),
        ("openai", "out.csv", [], ".jsonl"),
        ("hermes", "out", ["--mistral-ids"], "no call ids"),
        ("openai", "taken.jsonl", [], "--overwrite"),
        ("openai", "taken.jsonl/out.jsonl", [], "not a folder"),
    ],
)
def test_wrong_usage_is_explained_and_writes_nothing(
    built: Path,
    tmp_path: Path,
    capsys: pytest.CaptureFixture[str],
    format: str,
    output: str,
    flags: list[str],
    message: str,
) -> None:
    (taken := tmp_path / "taken.jsonl").write_text("mine")
    assert export(built, format, tmp_path / output, *flags) == 2
    assert message in capsys.readouterr().err
    assert (list(tmp_path.iterdir()), taken.read_text()) == ([taken], "mine")


def test_the_built_dataset_is_never_written_into(built: Path) -> None:
    assert export(built, "openai", built / "manifest.json", "--overwrite") == 2


def test_overwriting_one_split(built: Path, tmp_path: Path) -> None:
    (path := tmp_path / "out.jsonl").write_text("old")
    assert export(built, "hermes", path, "--overwrite", "--split", "test") == 0
    assert list(tmp_path.iterdir()) == [path]
    assert len(records_of(path)) == open_dataset(built).manifest.splits["test"]


@pytest.mark.skipif(not os.environ.get("PERTURB_TEST_OLD_DATASETS"), reason="needs datasets 4.3")
def test_text_chat_loads_in_an_old_datasets_and_in_pandas(built: Path, tmp_path: Path) -> None:
    path = export_dataset(built, tmp_path / "out", format="text-chat").files[0].path
    script = """if True:
        import json, sys, datasets, pandas
        loaded = datasets.Dataset.from_parquet(sys.argv[1], cache_dir=sys.argv[2])
        frame = pandas.read_parquet(sys.argv[1])  # as verl reads it
        print(json.dumps([datasets.__version__, loaded.to_list(), list(frame["messages"][0])]))"""
    environment = os.environ | {"PYTHONPATH": os.environ["PERTURB_TEST_OLD_DATASETS"]}
    command = [sys.executable, "-c", script, path, str(tmp_path / "cache")]
    version, rows, first = json.loads(subprocess.check_output(command, env=environment))
    assert version.startswith("4.3") and rows == records_of(path) and first == rows[0]["messages"]
    assert any(read_record(row).trajectory.has_call for row in rows[:9])
