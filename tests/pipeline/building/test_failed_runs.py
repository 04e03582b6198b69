"""A run that its log marks as failed is not learned."""

import pytest

from perturb.pipeline import build_dataset, validate_dataset
from perturb.pipeline.building.logged_tasks import logged_tasks
from perturb.pipeline.inputs.fields import failed_by, matches
from perturb.schemas import PerturbError
from tests.corpora import SHARED, needs_shared
from tests.pipeline.support import files_of, rows_of, with_call, write_jsonl


@pytest.mark.parametrize(
    "fields",
    [
        *({"reward": value} for value in (0, 0.0, -1, False, "0", "0,0", " FALSE", {"value": 0})),
        *({"Success": value} for value in ("FALSE", "no", "0", "FALSCH")),
        *({"status": value} for value in ("error", "FAILED", "timed_out", "internal_error")),
        {"isResolved": False},
        {"info.reward": "0.0"},
        {"info": '{"reward": 0}'},
        {"test_result": {"report": {"resolved": False}}},
        {"verifier_result": {"rewards": {"reward": 0.0}}},
        {"final_metrics": {"extra": {"reward": 0}}},
        {"epoch": 1, "scores": {"includes": "I", "style": "C"}},
        {"epoch": 1, "scores": {"swe_bench_scorer": 0.0}},
        {"exit_status": "submitted", "target": False},
        {"info": {"exit_status": "submitted (exit_cost)"}},
        {"info": {"exit_status": "LimitsExceeded"}},
        {"termination_reason": "max_steps"},
        {"finish_type": "give_up"},
        {"win": False},
        {"error": "RateLimitError: slow down", "success": True},
        {"error": {"code": 500, "message": "超时"}},
        {"is_error": True},
    ],
    ids=str,
)
def test_a_failure_is_found(fields):
    assert failed_by(fields)


@pytest.mark.parametrize(
    "fields",
    [
        *({"reward": value} for value in (1, 0.4, "1,0", None, "", "nan", [0, 0, 1])),
        *({"error": value} for value in (None, "", "None", "N/A", False, "false", 0, 0.2, {})),
        *({"status": value} for value in ("ok", "no_error", "cancelled", 0, "The login failed")),
        {"rating": 0},
        {"score": 2},
        {"score": -3.2},
        {"score": 0, "success": True},
        {"scores": {"toxicity": 0}},
        {"epoch": 1, "scores": {"includes": "C", "refusal": 0}},
        {"last_tool": {"success": False}},
        {"result": {"tool": "get_order", "success": False}},
        {"tool.success": False},
        {"reward": 1, "reward_info": {"db_check": {"reward": 0}}},
        {"target": False},
        {"exit_status": "Submitted", "termination_reason": "user_stop"},
        {"exit_status": "submitted (exit_cost)", "resolved": True},
        {"num_errors": 2, "errors": 1},
    ],
    ids=str,
)
def test_a_field_that_means_something_else_drops_nothing(fields):
    assert failed_by(fields) is None


def test_a_decimal_comma_is_no_thousands_separator():
    assert matches("1,0", "1") and matches("0,500", "0.5") and matches("TRUE", "1")
    assert not matches("1,000", "1") and not matches("1,5", "1")


def test_failed_runs_lend_nothing_and_alpha_holds(perturb, tmp_path, out, small_units):
    small_units(20_000, 10_000)
    records = [with_call(n, "get_parcel", reward=0) for n in range(70)]
    records += [with_call(n, reward=1) for n in range(100)]
    source = write_jsonl(tmp_path / "a.jsonl", records)
    flags = ["--only", "distractor_tools,transient_failure", "--workers", 1]
    said = perturb("build-dataset", source, "-o", out, *flags).out
    assert "70 left out (70 records by reward); --include-failed keeps them" in said
    rows = rows_of(out)
    assert len(rows) == 100 and "get_parcel" not in str(rows)
    assert sum(bool(row.original) for row in rows) == pytest.approx(30, abs=1)
    assert b"70 left out" in files_of(out)["README.md"] and validate_dataset(out).ok


@pytest.mark.parametrize(
    ("options", "written"),
    [({"include_failed": True}, 3), ({"keep": {"reward": 0}}, 1), ({"keep": {"trial": 0}}, 1)],
)
def test_failed_runs_can_be_asked_for(out, options, written):
    marks = [{"reward": 0, "success": False}, {"reward": 1}, {"reward": 1, "status": "error"}]
    records = [with_call(n, trial=0, **mark) for n, mark in enumerate(marks)]
    assert build_dataset(records, out, **options).counts.written == written


def test_the_preview_and_a_replay_leave_them_out(perturb, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [with_call(n, success=n > 1) for n in range(3)])
    assert "2 marked as failed, which --include-failed shows" in perturb("preview", source).out
    for options, count in (({}, 1), ({"include_failed": True}, 3)):
        assert len(logged_tasks([str(source)], options, "test", 10, 0)[0]) == count


@needs_shared
def test_the_shared_cases(out):
    cases = SHARED / "cases" / "defaults"
    with pytest.raises(PerturbError, match=r"7 marked as failed .* --include-failed"):
        build_dataset(cases / "failed_runs.jsonl", out)
    assert build_dataset(cases / "decimal_comma.csv", out, keep={"reward": 1}).counts.written == 3
