"""What a build counts in its sources, and where it says so."""

import pytest

from perturb.pipeline import build_dataset, report_dataset
from perturb.pipeline.building.unseen_ids import calls_with_unseen_ids
from perturb.schemas import read_record
from tests.corpora import SHARED, needs_shared
from tests.pipeline.support import with_call, write_jsonl


def asking(request, **arguments):
    record = with_call(1)
    record["messages"][0]["content"] = request
    record["messages"][1]["tool_calls"][0]["function"]["arguments"] = arguments
    return record


@pytest.mark.parametrize(
    ("request_", "arguments", "unseen"),
    [
        ("Yes, the second one.", {"order_id": "#W4471"}, 1),
        ("Refund it.", {"items": [{"itemId": 99812}], "flight": "HAT170"}, 1),
        ("Where is w4471?", {"order_id": "#W4471"}, 0),
        ("Where is order 4471?", {"order_id": "ORD-4471"}, 0),
        ("Where is order 14,471?", {"order_id": 14471}, 0),
        ("Book tomorrow.", {"day": "2027-03-09", "price": 1200, "hash": "sha256"}, 0),
    ],
)
def test_an_id_must_have_been_shown(request_, arguments, unseen):
    assert calls_with_unseen_ids(read_record(asking(request_, **arguments)).trajectory) == unseen


def test_the_summary_card_and_report_give_the_counts(perturb, tmp_path, out):
    records = [with_call(0), with_call(2), asking("That one.", order_id="B7001"), with_call(3)]
    records[0]["messages"][1]["weight"] = records[1]["messages"][3]["weight"] = 0
    said = perturb("build-dataset", write_jsonl(tmp_path / "a.jsonl", records), "-o", out).out
    report_dataset(out, tmp_path / "r.html")
    for text in (said, (out / "README.md").read_text(), (tmp_path / "r.html").read_text("utf-8")):
        assert "2 turns that must not be learned" in text
        assert "1 of 4 calls (25.0%) had an id that appears nowhere earlier" in text
    assert "first in a.jsonl:3" in said


@needs_shared
def test_the_shared_case(out):
    source = SHARED / "cases" / "defaults" / "weight_zero.jsonl"
    assert build_dataset(source, out).counts.unlearned_turns == 20
