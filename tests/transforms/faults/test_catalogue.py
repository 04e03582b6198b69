"""The built-in errors say what their reaction assumes, and one row speaks one way."""

import pytest

from perturb.pipeline import build_dataset
from perturb.pipeline.sandbox.scripted import _is_denial
from perturb.schemas.analysis.causes import shows_cause
from perturb.schemas.analysis.results import is_error, stated_wait
from perturb.schemas.analysis.vocabulary import pattern
from perturb.transforms.context import default_context
from perturb.transforms.faults.systems import systems
from tests.dialogues import GET_ORDER, agent, call, dialogue, draws, order_dialogue, result, user
from tests.pipeline.support import rows_of, with_call
from tests.transforms.test_wording import expansions

SYSTEMS = [*systems("train"), *systems("test")]


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system.name)
def test_each_error_allows_its_reaction(system):
    for_any_tool = (fault for fault in system.fault if fault.cause != "disabled")
    assert {fault.reaction for fault in for_any_tool} == {"retry", "verify", "switch", "stop"}
    for fault in system.fault:
        for text in filter(None, [*fault.results, fault.message]):
            text = text.replace("{seconds}", "30")
            if fault.reaction == "retry":
                assert stated_wait(text) <= 2, text
                assert pattern("not_executed").search(text) or not pattern("may_have_run").search(
                    text
                ), text
            if fault.reaction == "switch":
                assert not pattern("no_way_round").search(text), text


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system.name)
def test_the_oracle_takes_no_passing_error_for_a_denial(system):
    passing = (fault for fault in system.fault if fault.reaction in ("retry", "verify"))
    assert not [text for fault in passing for text in fault.results if _is_denial(text)]


def test_the_test_split_has_systems_of_its_own():
    def used(split):
        rows = draws("transient_failure", order_dialogue(), 90, default_context(split))
        return {row.perturbations[0].claims.envelope for row in rows}

    train, test = used("train"), used("test")
    assert len(train) > 15 and len(test) > 3 and train.isdisjoint(test)


def test_many_errors_are_short():
    rows = draws("transient_failure", order_dialogue(), 90) + draws(
        "fatal_error", order_dialogue(), 90
    )
    lengths = [len(row.messages[row.perturbations[0].position].content) for row in rows]
    assert sum(length <= 80 for length in lengths) >= len(lengths) / 4


def test_a_row_with_no_error_of_its_own_takes_the_envelope_of_its_corpus(out):
    records = [with_call(number) for number in range(20)]
    records[0]["messages"][2]["content"] = '{"ok": false, "error": {"detail": "no such order"}}'
    build_dataset(records, out, only="transient_failure", alpha=1)
    for row in (row.trajectory for row in rows_of(out)):
        assert row.messages[2].content.startswith('{"ok": false, "error": {"detail": "')


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_token_can_expire_after_the_tool_has_worked():
    def lookup(key):
        return (
            user(f"Where is {key}?"),
            call("get_order", order_id=key),
            result("packed"),
            agent("Packed."),
        )

    rows = draws("fatal_error", dialogue([*lookup("A1042"), *lookup("B2077")], [GET_ORDER]), 60)
    late = [row.perturbations[0].claims.cause for row in rows if len(row.steps) == 2]
    assert len(late) > 10 and set(late) <= {"expired", "quota"}


def test_good_results_look_like_trouble_and_are_not_taken_for_it():
    rows = draws("redundant_output", order_dialogue(), 120)
    results = [row.messages[row.perturbations[0].position].content for row in rows]
    for mark in ("ERROR", "WARN", '"error": null'):
        assert any(mark in text for text in results), mark
    assert not [text for text in results if is_error(text)]


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("cause", ["rate_limit", "overloaded", "unavailable"])
def test_a_passing_error_in_plain_words_allows_a_retry_at_once(language, split, cause):
    for text in expansions(language, f"passing.{cause}", split):
        assert not stated_wait(text) and not pattern("may_have_run").search(text), text
        assert not pattern("no_way_round").search(text), text
        assert shows_cause(text, cause) or not shows_cause(text, "denied"), text


def test_the_words_of_a_denial_also_come_in_errors_that_pass():
    rows = draws("transient_failure", order_dialogue(), 200)
    errors = [row.messages[row.perturbations[0].position].content for row in rows]
    alike = [e for e in errors if shows_cause(e, "denied") and not shows_cause(e, "connection")]
    assert len(errors) / 20 < len(alike) < len(errors) / 3
