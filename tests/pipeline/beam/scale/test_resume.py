"""A build that is killed goes on where it stopped, and only as the same build."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from backports import zstd

from perturb.pipeline import BuildDataset, build_dataset
from perturb.pipeline.beam import graph
from perturb.pipeline.building import plan, unit
from perturb.pipeline.building.finish import finish
from perturb.pipeline.building.folder.resume import stored_plan
from perturb.pipeline.inputs.unpacking import scratch
from perturb.pipeline.storage import Folder
from tests.corpora import ROOT
from tests.pipeline.beam.scale.support import (
    PERTURB,
    finished_shards,
    identities,
    records,
    wait_for,
)
from tests.pipeline.support import files_of, rejects_of, rows_of, tool, write_jsonl


def loadable(folder):
    """The shards that the card lists, or None if `datasets` would raise."""
    files = files_of(folder)
    if "README.md" not in files:
        assert not any(name.endswith(".parquet") for name in files)
        return None
    splits = yaml.safe_load(files["README.md"].split(b"---\n")[1])["configs"][0]["data_files"]
    listed = [path for split in splits for path in split["path"]]
    return {path: files[path] for path in listed} if set(listed) <= set(files) else None


@pytest.mark.parametrize("flags", [["--dedup"], ["--overwrite"]], ids=["new", "overwrite"])
def test_sigkill_before_every_change_to_the_folder(machine, perturb, tmp_path, flags):
    source = write_jsonl(tmp_path / "in.jsonl", records(13) + records(1))
    arguments = ["build-dataset", source, "--only", "deprecate_tool", "--test-size", 0, *flags]
    (template := tmp_path / "template").mkdir()
    if "--overwrite" in flags:
        assert perturb(*arguments, "--seed", 1, "-o", template).status == 0
    command = (
        sys.executable,
        "-m",
        "tests.pipeline.beam.scale.every_kill",
        tmp_path / "tries",
        template,
    )
    assert machine.start(*command, *arguments, cwd=ROOT).result().status == 0
    *killed, whole = sorted((tmp_path / "tries").iterdir(), key=lambda path: int(path.name))
    expected = files_of(whole)
    assert len(killed) > 15 and len(loadable(whole)) == 2

    for folder in killed:
        assert loadable(folder) in (loadable(template), loadable(whole)), folder.name
        finished = finished_shards(folder)
        result = perturb(*arguments, "-o", folder)
        files = files_of(folder)
        if result.status:  # the kill came after the build was complete
            assert "already holds a dataset" in result.err
            files = {name: files[name] for name in files if not name.startswith(".perturb/")}
        assert files == expected, folder.name
        if "Resuming" in result.out or result.status:
            assert finished.items() <= identities(folder).items(), folder.name
        else:  # only a dataset that was complete is built again, as --overwrite asks
            assert not finished or ("--overwrite" in flags and len(finished) <= 2)


def test_workers_die_with_their_launcher(machine, perturb, source, out, undisturbed, load):
    machine.traps.lay("mid-unit", "hold", "os.rename", r"-0000[23]-000\.parquet", times=2)
    launcher = machine.start(*PERTURB, "build-dataset", source, "-o", out, "--workers", 2)
    workers = machine.traps.wait("mid-unit", 2)
    assert {launcher.pid, *workers} == set(launcher.builders())
    launcher.kill()
    wait_for(lambda: not launcher.survivors(), "the workers to exit")
    with pytest.raises(FileNotFoundError):
        load(out)

    finished = finished_shards(out)
    assert "Resuming: 2 of 6 units are done" in perturb("build-dataset", source, "-o", out).out
    assert finished and finished.items() < identities(out).items()
    assert files_of(out) == undisturbed()


@pytest.fixture
def interrupt(monkeypatch):
    """Starts a build, and presses Ctrl-C when three units are done."""

    def build(*arguments, **options):
        def store(folder, plan, number, counters, real=unit.store_report):
            real(folder, plan, number, counters)
            if len(folder.names(".perturb/units")) == 3:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(unit, "store_report", store)
            build_dataset(*arguments, **options)

    return build


@pytest.mark.parametrize(
    ("module", "has_room"), [(gzip, True), (gzip, False), (zstd, True), (bz2, True), (lzma, False)]
)
def test_a_compressed_file_is_cut_and_resumed_as_the_plain_one(
    interrupt, source, out, undisturbed, tmp_path, monkeypatch, module, has_room
):
    if not has_room:  # which is also what a worker on another machine finds
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    (packed := tmp_path / "packed" / source.name).parent.mkdir()
    packed.write_bytes(module.compress(source.read_bytes()))
    interrupt(packed, out)
    units = stored_plan(Folder(out)).units
    assert len(units) == 6 and bool(units[0].spans[0].file.copy) == has_room
    build_dataset(packed, out)
    undisturbed()
    assert rows_of(out) == rows_of(tmp_path / "undisturbed")
    assert rejects_of(out) == rejects_of(tmp_path / "undisturbed")
    assert not any(path.is_file() for path in Path(scratch()).iterdir())


def test_a_different_build_is_refused_and_told_why(perturb, interrupt, source, out, tmp_path):
    interrupt(source, out)
    before = files_of(out)
    other = write_jsonl(tmp_path / "more.jsonl", records(3))
    tools = write_jsonl(tmp_path / "tools.jsonl", [tool("get_cart")])

    def refusal(*arguments):
        message = perturb("build-dataset", *arguments, "-o", out).only_error(2)
        assert "--overwrite" in message and files_of(out) == before
        return message

    assert "--seed was 0, now 7" in refusal(source, "--seed", 7)
    assert "--alpha was 0.3, now 0.5" in refusal(source, "--alpha", 0.5)
    assert "--dedup was false, now true" in refusal(source, "--dedup")
    assert "the recipe's steps changed" in refusal(source, "--only", "typos")
    assert "the content of --tools changed" in refusal(source, "--tools", tools)
    assert "input more.jsonl is new" in refusal(source, other)
    assert "input in.jsonl is gone" in refusal(other)
    source.write_text(source.read_text().replace("shipped", "shopped"))
    assert "input in.jsonl changed" in refusal(source)

    assert perturb("build-dataset", source, "-o", out, "--overwrite").status == 0
    build_dataset(source, tmp_path / "new")
    assert files_of(out) == files_of(tmp_path / "new")


def test_an_edited_transform_is_refused(perturb, interrupt, source, out, tmp_path, monkeypatch):
    code = "from perturb.transforms.registry import BUILT_IN\n"
    code += "class Own(BUILT_IN['deprecate_tool'], frozen=True): name = 'own'\n"
    (tmp_path / "edited_later.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    interrupt(source, out, only="edited_later:Own")
    (tmp_path / "edited_later.py").write_text(code + "# and more")
    result = perturb("build-dataset", source, "-o", out, "--only", "edited_later:Own")
    assert "the code of edited_later changed" in result.only_error(2)


def test_another_release_is_refused(perturb, interrupt, source, out):
    interrupt(source, out)
    stored = out / ".perturb" / "plan.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"version": "0.0.1"}))
    assert "perturb was 0.0.1" in perturb("build-dataset", source, "-o", out).only_error(2)


def test_resuming_makes_no_new_plan_and_follows_moved_inputs(
    interrupt, source, out, undisturbed, monkeypatch
):
    expected = undisturbed()
    interrupt(source, out)
    (moved := source.parent / "elsewhere").mkdir()
    monkeypatch.delattr(plan, "index_inputs")
    build_dataset(shutil.move(source, moved), out)
    assert files_of(out) == expected


def test_a_finished_unit_whose_files_were_harmed_is_redone(interrupt, source, out, undisturbed):
    interrupt(source, out)
    os.truncate(next(out.glob("data/train-*-00000-000.parquet")), 100)
    next(out.glob("rejected/*-00001.jsonl")).unlink()
    os.truncate(next(out.glob(".perturb/units/*-00002.msgpack")), 10)
    build_dataset(source, out)
    assert files_of(out) == undisturbed()


def test_overwrite_killed_between_card_and_manifest_then_given_up(machine, perturb, source, out):
    build_dataset(source, out)
    with (out / "README.md").open("a") as card:
        card.write("A note of the owner's.\n")
    before = files_of(out)
    machine.traps.lay("switch", "kill", "os.rename", r"manifest\.json")
    flags = ["-o", out, "--overwrite", "--seed"]
    assert machine.start(*PERTURB, "build-dataset", source, *flags, 1).result().status == -9
    assert (out / "README.md").read_bytes() != before["README.md"]
    perturb("build-dataset", source, *flags, 2, "--strict").only_error(1)
    assert files_of(out) == before


def test_steps_that_a_runner_repeats_duplicate_nothing(source, out, undisturbed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(graph, "run_plan", lambda begin, build: build.handle)
        handle = BuildDataset(source, out).expand(None)
    quotas = stored_plan(Folder(out)).quotas
    for quota in quotas:
        unit.build_unit(quota, handle)
    shutil.rmtree(out / ".perturb" / "units")  # as if each worker died before it could report
    reports = dict(unit.build_unit(quota, handle) for quota in quotas * 2)
    assert finish(reports, handle) == finish(reports, handle)
    assert files_of(out) == undisturbed()
