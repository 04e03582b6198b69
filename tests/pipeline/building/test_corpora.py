"""Builds from public corpora, where they lie beside the clone."""

import json

import pytest

from perturb.pipeline import build_dataset, validate_dataset
from tests.corpora import CORPORA, SHARED, needs_shared
from tests.pipeline.support import rejects_of, rows_of

pytestmark = needs_shared
AIRLINE = CORPORA / "tau_bench_airline"


@pytest.mark.parametrize(
    ("corpus", "options", "records"),
    [
        (AIRLINE, {}, 200),
        (AIRLINE, {"tools": AIRLINE / "tools.json"}, 200),
        (CORPORA / "zava_retail", {}, 103),
        (CORPORA / "glaive_sharegpt", {}, 440),
    ],
    ids=["airline", "airline with tools", "zava", "glaive"],
)
def test_corpus(out, load, corpus, options, records):
    counts = build_dataset(corpus, out, include_failed=True, **options).counts
    assert counts.read == records and counts.written >= 0.98 * records
    assert counts.perturbed / counts.written == pytest.approx(0.3, abs=0.01)
    assert sum(map(len, load(out).values())) == counts.written
    assert validate_dataset(out).problems == ()


@pytest.mark.parametrize(
    ("corpus", "rows", "failed"),
    [(AIRLINE, 84, 116), (CORPORA / "tau2_results" / "gpt-4.1_retail.json", 34, 6)],
    ids=["airline", "retail"],
)
def test_successful_runs_are_grouped_by_task(out, corpus, rows, failed):
    manifest = build_dataset(corpus, out, test_size=0.1, alpha=0)
    assert (manifest.split_by, manifest.failed_by) == ({"task_id": rows}, {"reward": failed})
    assert {row.metadata["reward"] for row in rows_of(out)} == {1}
    train, test = ({row.metadata["task_id"] for row in rows_of(out, s)} for s in ("train", "test"))
    assert not train & test and manifest.splits["test"] == pytest.approx(rows / 10, abs=1)


def test_all_corpora_in_one_build(out):
    manifest = build_dataset(CORPORA, out)
    assert manifest.counts.read == 1139
    assert len(rejects_of(out)) <= 0.02 * manifest.counts.read
    assert {name for name, why in manifest.passed_over.items() if "tool list" in why} == {
        "tau2_results/retail_tools.json",
        "tau2_results/telecom_tools.json",
        "tau_bench_airline/tools.json",
    }
    assert validate_dataset(out).problems == ()


def test_awkward_values_survive_datasets(out, load):
    build_dataset(SHARED / "inputs" / "awkward.jsonl", out, alpha=0, test_size=0)
    tide, dimmer, rooms, _ = load(out)["train"]

    def arguments(row):
        calls = [call for message in row["messages"] for call in message.get("tool_calls", [])]
        return json.dumps([call["function"]["arguments"] for call in calls])

    assert arguments(tide) == '[{"harbour": "Bergen", "day": "2027-03-09"}]'
    assert tide["tools"][0]["function"]["parameters"]["properties"] == {
        "harbour": {"type": "string"},
        "day": {"type": "string"},
        "datum": {"type": ["string", "null"], "default": None},
    }
    assert tide["messages"][1]["content"] == ""
    assert arguments(dimmer) == '[{"room": 2, "level": 0.3}, {"room": 7, "level": 1}]'
    assert arguments(rooms) == "[{}]"
    assert rooms["messages"][2]["content"] == "42"


def test_awkward_rename_spares_ordinary_words(out):
    source = SHARED / "inputs" / "awkward.jsonl"
    build_dataset(source, out, only="rename_tools", alpha=1, test_size=0)
    row = rows_of(out)[3]
    (renamed,), (step,) = row.trajectory.tools, row.trajectory.steps
    assert renamed.name == step.call.name != "search"
    assert renamed.description == f"Search the library. Use {renamed.name} before giving up."
    assert step.call.arguments == {"query": "search history"}
    assert [m.content for m in row.trajectory.messages] == [
        m.content for m in row.original.messages
    ]
