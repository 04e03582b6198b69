"""The rules catch a transform whose own judgement is broken, and hide no bug of their own."""

import pytest
from msgspec.structs import replace

from perturb.schemas.rules import check_row, no_tells
from perturb.transforms import Skip, edit_message
from perturb.transforms.boundary import missing_condition
from perturb.transforms.editing import dead_ends, refusing
from tests.dialogues import (
    GET_ORDER,
    agent,
    apply,
    call,
    dialogue,
    draws,
    order_dialogue,
    result,
    tool,
    user,
)


def complaints(name, source):
    rows = (apply(name, source, seed) for seed in range(20))
    found = (check_row(row, source) for row in rows if not isinstance(row, Skip))
    return " ".join(v.message for violations in found for v in violations)


def one_lookup(*tools, name="get_order"):
    turns = [user("Please check my order. The order ID is A1042."), call(name, order_id="A1042")]
    return dialogue([*turns, result({"status": "packed"}), agent("It is packed.")], tools)


DOUBTFUL_WRITE = edit_message(order_dialogue(), 6, content='{"cancelled": false}')
SCRATCHPAD = tool("calculate_sum", "Work out a sum.", order_id="The ID of the order.")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            order_dialogue(tool("send_receipt_by_sms", "Text a receipt.")),
            "another tool offers a route",
        ),
        (DOUBTFUL_WRITE, "cannot tell whether 'cancel_order' changed something"),
        (one_lookup(SCRATCHPAD, name="calculate_sum"), "does not depend on 'calculate_sum'"),
    ],
)
def test_a_transform_that_always_refuses(monkeypatch, source, words):
    assert not complaints("fatal_error", source)
    monkeypatch.setattr(dead_ends, "why_not_refuse", lambda *_: None)
    assert words in complaints("fatal_error", source)


def test_a_transform_that_overlooks_writes(monkeypatch):
    assert not complaints("fatal_error", order_dialogue())
    for module in (dead_ends, refusing):
        monkeypatch.setattr(module, "completed_writes", lambda *_: [])
    assert "'cancel_order' went through" in complaints("fatal_error", order_dialogue())


def test_a_transform_that_overlooks_lookups(monkeypatch):
    finder = tool("find_order_id", "Find an order's ID.", email="The buyer's address.")
    source = one_lookup(GET_ORDER, finder)
    assert not complaints("missing_condition", source)
    monkeypatch.setattr(missing_condition, "_only_user_has", lambda *_: True)
    assert "a lookup could supply" in complaints("missing_condition", source)


@pytest.mark.parametrize("bug", [KeyError, TypeError, AttributeError])
def test_a_bug_in_a_rule_surfaces(monkeypatch, bug):
    def broken(_):
        raise bug

    row = draws("transient_failure", order_dialogue(), 1)[0]
    monkeypatch.setattr(no_tells, "result_style", broken)
    with pytest.raises(bug):
        check_row(row, order_dialogue())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"failed": "2"}, "'failed' in the detail of fatal_error has the wrong type"),
        ({"failed": [99]}, "points at message 99"),
        ({"failed": [-1]}, "points at message -1"),
        ({"tool": "absent"}, "'absent', which is not listed"),
        ({"twins": ["a"]}, "'twins' in the detail of fatal_error has the wrong type"),
        ({"fault": "corrected"}, "it lacks 'slip'"),
    ],
)
def test_a_label_of_the_wrong_shape_is_named(changes, words):
    row = draws("fatal_error", order_dialogue(), 1)[0]
    (label,) = row.perturbations
    row = replace(row, perturbations=(replace(label, detail=label.detail | changes),))
    found = check_row(row, order_dialogue())
    assert any(v.rule == "honest_labels" and words in v.message for v in found), found
