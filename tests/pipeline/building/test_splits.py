"""Related records fall on one side, and the splits that a user has made are kept."""

from collections import defaultdict

import pytest

from perturb.pipeline import build_dataset, validate_dataset
from perturb.pipeline.building.block import records_in
from perturb.pipeline.building.plan import make_plan
from perturb.pipeline.building.planning import index
from perturb.pipeline.building.preview import preview_rows
from perturb.pipeline.building.settings import resolve_settings
from perturb.pipeline.building.start import Build
from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.files import Span
from perturb.pipeline.inputs.named_splits import named_splits
from perturb.pipeline.storage import Folder
from perturb.schemas.identity import stable_fraction
from tests.corpora import SHARED, needs_shared
from tests.pipeline.support import files_of, rows_of, with_call, write_jsonl


@pytest.fixture
def split(tmp_path):
    """Each record's split and what decided it, as a build's plan has them."""

    def run(records, **options):
        settings = resolve_settings({"alpha": 0, "test_size": 0.2} | options)
        inputs = settings.discover([str(write_jsonl(tmp_path / "a.jsonl", records))])
        settings, (file,) = make_plan(inputs, settings, {}, lambda _: None).settings, inputs.files
        raws = ((file, raw) for raw in read_raw(Span(file), settings.reader.limits))
        found = records_in(raws, settings.reader)
        return [settings.splitter.place(record.entry, None) for record in found]

    return run


def check(records, placed, by, share=0.2, within=0.05):
    """`truth` is a field that means nothing to the build."""
    sides = defaultdict(set)
    for record, (side, _) in zip(records, placed, strict=True):
        sides[record["truth"]].add(side)
    assert {len(one) for one in sides.values()} == {1}
    assert {reason for _, reason in placed} == {by}
    tested = sum(side == "test" for side, _ in placed)
    assert tested / len(records) == pytest.approx(share, abs=within)


def exchange(request, reply="Go on."):
    return [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]


def trial(task, number, opening=(), **fields):
    record = with_call(task, truth=task, **fields)
    record["messages"][-1]["content"] += f" Try {number}."
    record["messages"][:0] = opening
    return record


def turns(conversation, opening=()):
    """The growing prefixes that a gateway logs, with the time in the system prompt."""
    for turn in range(3):
        record = trial(conversation, 0, opening)
        record["messages"] += [m for n in range(turn) for m in exchange(f"And parcel {n}?")]
        if not opening:
            record["messages"].insert(0, {"role": "system", "content": f"It is 9:0{turn}."})
        yield record


def warns(manifest, words):
    return any(words in warning for warning in manifest.warnings)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train.jsonl", "test.jsonl"),
        ("data/train-00000-of-00001.jsonl", "data/validation-00000-of-00001.jsonl"),
        ("Train/a.jsonl", "Test/a.jsonl"),
        ("sft_train.jsonl", "sft_test.jsonl"),
    ],
)
def test_the_users_splits_are_kept(train, test, tmp_path, out):
    write_jsonl(tmp_path / "in" / train, map(with_call, range(60)))
    write_jsonl(tmp_path / "in" / test, map(with_call, range(60, 80)))
    assert build_dataset(tmp_path / "in", out).splits == {"train": 60, "test": 20}
    chosen = build_dataset(tmp_path / "in", tmp_path / "o", input_split="train")
    assert chosen.counts.read == 60 and chosen.passed_over == {test: "another split"}


def test_a_lone_file_called_test_is_only_a_trial(tmp_path, out):
    source = write_jsonl(tmp_path / "test.jsonl", map(with_call, range(60)))
    assert build_dataset(source, out).splits["train"] > 50


@pytest.mark.parametrize(
    ("fields", "by"),
    [
        (lambda n: {"task_id": n % 20}, "task_id"),
        (lambda n: {"info": {"instanceId": f"t{n % 20}"}, "session_id": n}, "info.instanceId"),
        (lambda n: {"task_id": f"run-{n}", "thread_id": n % 20}, "thread_id"),
        (lambda n: {"task_id": 0, "conversation_id": n % 20}, "conversation_id"),
        (lambda n: {"task_id": n % 20, "session_id": n // 40}, "task_id"),
        (lambda n: {"task_id": n % 20, "scenario_name": n % 2}, "task_id"),
        (lambda n: {"id": n % 20, "epoch": n // 20}, "id"),
    ],
)
def test_records_that_share_an_id_share_a_split(split, fields, by):
    records = [with_call(n, truth=n % 20, **fields(n)) for n in range(80)]
    check(records, split(records, test_size=0.1), by, share=0.1, within=1e-9)


@pytest.mark.parametrize(
    "fields",
    [lambda n: {}, lambda n: {"session_id": "default", "id": ""}, lambda n: {"session_id": n}],
    ids=["no id", "constant id", "an id for each trial"],
)
def test_trials_without_a_task_id_share_a_split(split, fields):
    records = [trial(n % 20, n, **fields(n)) for n in range(80)]
    check(records, split(records), "first_request")


@pytest.mark.parametrize(
    "openings",
    [
        [()],
        [exchange("Hi")],
        [exchange("Hi"), exchange("Hello"), ()],
        [exchange("I need help. " * 5)],
    ],
    ids=["request", "hi", "mixed", "canned"],
)
def test_growing_prefixes_share_a_split_however_they_open(split, openings):
    records = [one for n in range(30) for one in turns(n, openings[n % len(openings)])]
    check(records, split(records), "first_request")


def test_a_task_may_be_in_the_system_prompt(split):
    records = [with_call(0, truth=n % 20) for n in range(40)]
    for n, record in enumerate(records):
        record["messages"].insert(0, {"role": "system", "content": f"Work on ticket {n % 20}."})
    check(records, split(records), "first_request")


def test_reworded_trials_are_linked_by_their_write(split):
    records = [with_call(n % 20, "cancel_order", truth=n % 20) for n in range(80)]
    for n, record in enumerate(records):
        record["messages"][0]["content"] += "!" * n
    check(records, split(records), "first_request")


def test_the_forks_of_a_lone_session_stay_together(split):
    records = [with_call(0, session_id="root") for _ in range(8)]
    for n, record in enumerate(records):
        record["messages"] += exchange(f"And parcel {n}?")
    assert {side for side, _ in split(records)} == {"train"}


@pytest.mark.parametrize("groups", [2, 3, 5, 10])
@pytest.mark.parametrize("test_size", [0.05, 0.9])
def test_few_groups_fill_both_splits(split, groups, test_size):
    records = [with_call(n, task_id=n % groups, truth=n % groups) for n in range(30)]
    share = min(max(test_size, 1 / groups), 1 - 1 / groups)
    check(records, split(records, test_size=test_size), "task_id", share, within=1e-9)


def test_groups_hold_beyond_the_sample(split, monkeypatch):
    monkeypatch.setattr(index, "_MOST_SAMPLED", 10)
    records = [with_call(n, session_id=n // 2, truth=n // 2) for n in range(1000)]
    check(records, split(records), "session_id")


def test_stand_ins_do_not_part_a_group(split):
    records = [with_call(n, session_id=f"kim{n % 20}@corp.io", truth=n % 20) for n in range(80)]
    check(records, split(records, redact=True), "session_id")


def test_a_resumed_build_keeps_its_groups(tmp_path, out):
    records = [trial(n % 7, n, exchange("Hi"), session_id=0) for n in range(21)]
    source = str(write_jsonl(tmp_path / "a.jsonl", records))
    splitters = []
    for _ in range(2):
        build = Build([source], Folder(out), {"test_size": 0.9}, False)
        with build.claim:
            build.begin()
        splitters.append(build.plan.settings.splitter)
    assert splitters[0] == splitters[1] and splitters[0].too_common and splitters[0].constant_ids


def test_group_by_source_id_is_the_plain_hash(out):
    records = [with_call(n, task_id=n % 2) for n in range(40)]
    manifest = build_dataset(records, out, group_by="source_id", test_size=0.3, alpha=0)
    assert manifest.split_by == {"source_id": 40}
    tested = {row.source_id for row in rows_of(out, "test")}
    assert tested == {
        r.source_id for r in rows_of(out) if stable_fraction("split", r.source_id) < 0.3
    }


def test_workers_and_the_preview_agree(tmp_path, small_units):
    small_units(8000, 4000)
    source = write_jsonl(tmp_path / "a.jsonl", [trial(n % 7, n) for n in range(42)])
    for workers in (1, 2):
        build_dataset(source, tmp_path / str(workers), workers=workers, test_size=0.3)
    assert files_of(tmp_path / "1") == files_of(tmp_path / "2")
    shown = preview_rows(source, rows=42, test_size=0.3).rows
    tested = {row.id for row in rows_of(tmp_path / "1", "test")}
    assert len(tested) == 12 and {row.id for row in shown if row.split == "test"} == tested


def test_equal_dialogues_in_both_splits_are_reported(perturb, tmp_path, out):
    records = [with_call(0, user=number) for number in range(20)]
    options = {"group_by": "user", "test_size": 0.5}
    assert warns(build_dataset(records, out, **options), "in the train split too")
    assert "in the train split too" in perturb("validate", out).out
    assert not warns(build_dataset(records, tmp_path / "o", dedup=True, **options), "split too")
    assert not validate_dataset(tmp_path / "o").warnings


def test_an_earlier_output_is_read_only_when_named(tmp_path, out):
    source = write_jsonl(tmp_path / "in" / "a.jsonl", map(with_call, range(5)))
    build_dataset(source, tmp_path / "in" / "old")
    assert build_dataset(tmp_path / "in", out).counts.read == 5
    assert (
        build_dataset([tmp_path / "in", tmp_path / "in" / "old"], tmp_path / "o").counts.read == 10
    )


def test_repeats_from_copies_are_counted(out):
    assert warns(
        build_dataset([*map(with_call, range(5))], out, alpha=0, copies=3), "10 rows exact"
    )


def test_folders_outrank_words_in_file_names_also_when_named(tmp_path, out):
    write_jsonl(tmp_path / "train" / "dev_tools.jsonl", map(with_call, range(60)))
    write_jsonl(tmp_path / "test" / "training_days.jsonl", map(with_call, range(60, 80)))
    folders = [tmp_path / "train", tmp_path / "test"]
    assert build_dataset(folders, out).splits == {"train": 60, "test": 20}


def test_a_split_field_is_obeyed_and_its_group_follows(split):
    marks = [{"split": "train"}, {"split": "Validation"}, {"metadata": {"split": "test"}}]
    records = [with_call(n, task_id=n % 6, **(marks[n % 3] if n < 6 else {})) for n in range(24)]
    assert [side for side, _ in split(records)] == ["train", "test", "test"] * 8


def test_records_that_all_say_train_are_split(split):
    records = [with_call(n, split="train", truth=n) for n in range(20)]
    check(records, split(records), "first_request")


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train_sft-00000-of-00003.parquet test_sft-00000-of-00001.parquet", "train test"),
        ("train-00000-of-00001-3a9f0c.parquet dev.jsonl.gz", "train test"),
        ("sft_train_v2.jsonl sft_dev_v2.jsonl", "train test"),
        ("retail_train.jsonl airlineTest.jsonl", "train test"),
        ("training_data.csv test1.csv", "train test"),
        ("train.jsonl dev_tools.jsonl web_dev.jsonl test_runner_agent.json", "None " * 4),
        ("train_booking.jsonl test.jsonl", "None None"),
    ],
)
def test_a_word_in_a_name_is_not_always_a_split(names, splits):
    found = named_splits({name: name for name in names.split()}, None)
    assert [*map(str, found.values())] == splits.split()


@needs_shared
def test_the_shared_cases(perturb, tmp_path, out):
    cases = SHARED / "cases" / "defaults"
    build_dataset(cases / "split_field.jsonl", out)
    assert [row.metadata["split"] for row in rows_of(out, "test")] == ["test"] * 10
    said = perturb("build-dataset", cases / "topic_names", "-o", tmp_path / "o").out
    assert "30 records by first_request" in said and "(29 train, 1 test)" in said
