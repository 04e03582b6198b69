"""`perturb validate` catches each way in which a folder can go wrong."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest

from perturb.pipeline import build_dataset, open_dataset, validate_dataset
from perturb.schemas import PerturbError, rules
from perturb.schemas.arrow import to_table
from tests.corpora import ROOT
from tests.pipeline.support import with_call, write_jsonl


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    source = write_jsonl(folder / "in.jsonl", map(with_call, range(10)))
    build_dataset(source, folder / "out", only="transient_failure", alpha=1, test_size=0)
    return folder / "out"


@pytest.fixture
def copy(built, out):
    return shutil.copytree(built, out)


def shard_of(folder):
    return next(folder.glob("data/*.parquet"))


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def edit_rows(folder, edit):
    """Changes rows and mends the checksum, so that only the rows' own checks can tell."""
    rows = pq.read_table(shard_of(folder)).to_pylist()
    edit(rows)
    pq.write_table(to_table(rows), shard_of(folder))
    checksum = hashlib.sha256(shard_of(folder).read_bytes()).hexdigest()
    edit_manifest(folder, lambda manifest: manifest["shards"][0].update(sha256=checksum))


def rules_broken(folder):
    return {problem.rule for problem in validate_dataset(folder).problems}


def test_sound_folder(perturb, copy):
    assert perturb("validate", copy) == (
        0,
        f"{copy} is valid: 10 rows (10 perturbed) in 1 shard\n",
        "",
    )


def test_changed_file(perturb, copy):
    pq.write_table(pq.read_table(shard_of(copy)), shard_of(copy))
    result = perturb("validate", copy)
    assert result.status == 1 and "checksum" in result.out and "1 problem" in result.err


def test_cut_and_missing_file(copy):
    shard_of(copy).write_bytes(shard_of(copy).read_bytes()[:-20])
    assert rules_broken(copy) == {"checksum", "file"}
    shard_of(copy).unlink()
    assert rules_broken(copy) == {"file"}
    with pytest.raises(PerturbError, match="is missing"):
        next(open_dataset(copy).rows())


def test_row_that_breaks_a_rule(copy):
    def drop_the_retry(rows):
        rows[3]["messages"] = rows[3]["messages"][:3] + rows[3]["messages"][-1:]

    edit_rows(copy, drop_the_retry)
    assert {problem.where for problem in validate_dataset(copy).problems} == {"in.jsonl:4:0"}


@pytest.mark.parametrize(
    ("edit", "rule"),
    [
        (lambda rows: rows[1].update(id=rows[0]["id"]), "ids"),
        (lambda rows: rows[1].update(source_id="0" * 32), "source_id"),
        (lambda rows: rows[1].update(original="{"), "format"),
        (lambda rows: rows.pop(), "counts"),
    ],
)
def test_edited_rows(copy, edit, rule):
    edit_rows(copy, edit)
    assert rule in rules_broken(copy)


def header(*configs):
    return f"---\n{json.dumps({'configs': configs})}\n---\n"


def config(name="default", path="data/train-*", split="train", **more):
    return {"config_name": name, "data_files": [{"split": split, "path": path}], **more}


@pytest.mark.parametrize(
    ("edit", "loads"),
    [
        (lambda card: card, True),
        (lambda card: card.replace("\n", "\r\n"), True),
        (lambda card: "My own words.", True),
        (lambda card: header(config()), True),
        (lambda card: header(config("all", split="test"), config("ours", default=True)), True),
        (lambda card: card.replace("data/train-", "data/other-"), False),
        (lambda card: card.replace("configs:", "configs: ["), False),
        (lambda card: header(config(split="test")), False),
        (lambda card: header(config(path="data/test-*")), False),
        (lambda card: header(config("one"), config("two")), False),
        (lambda card: header(5), False),
    ],
)
def test_a_card_is_judged_as_datasets_would_load_it(copy, edit, loads):
    card = copy / "README.md"
    card.write_text(edit(card.read_text()))
    assert rules_broken(copy) == (set() if loads else {"loading"})
    try:
        files = datasets.load_dataset_builder(str(copy)).config.data_files
    except Exception:
        files = {}
    assert (files == {"train": [str(shard_of(copy))]}) is loads


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads through /proc")
def test_no_thread_is_left_to_call_into_python_as_it_exits(built):
    script = """
import os, sys
from perturb.pipeline import open_dataset, validate_dataset
threads = set(os.listdir("/proc/self/task"))
assert validate_dataset(sys.argv[1]).ok and next(open_dataset(sys.argv[1]).rows())
assert set(os.listdir("/proc/self/task")) <= threads
"""
    subprocess.run([sys.executable, "-c", script, built], check=True)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda manifest: manifest.update(format_version=2), "upgrade perturb"),
        (lambda manifest: manifest.pop("counts"), "damaged"),
        (lambda manifest: manifest["shards"][0].update(path="../x.parquet"), "damaged"),
    ],
)
def test_unreadable_manifest(perturb, copy, edit, words):
    edit_manifest(copy, edit)
    assert words in perturb("validate", copy).only_error(1)


def test_folder_that_does_not_exist(perturb, out):
    assert "does not exist" in perturb("validate", out).only_error(2)


@pytest.mark.parametrize("release", ["1", "6c89101"])
def test_on_an_earlier_dataset_rules_warn_and_damage_fails(
    perturb, built, out, monkeypatch, release
):
    monkeypatch.setitem(rules._RULES, "newer", lambda audit: ["too strict"])
    assert rules_broken(built) == {"newer"}
    earlier = shutil.copytree(ROOT / f"tests/formats/dataset-{release}", out)
    result = perturb("validate", earlier)
    assert result.status == 0 and re.search("warning: .+: newer: too strict", result.out)
    edit_manifest(earlier, lambda manifest: manifest["shards"][0].update(sha256="0"))
    assert rules_broken(earlier) == {"checksum"}
