"""What the transforms that change tools and results write, and where they hold back."""

import json
import re

import pytest

from perturb.schemas.rules import check_row
from perturb.transforms import Skip, edit_message
from tests.dialogues import (
    GET_ORDER,
    HANDOFF,
    agent,
    apply,
    call,
    dialogue,
    draw_at,
    draws,
    draws_or_none,
    order_dialogue,
    result,
    sample_sources,
    tool,
    user,
)


def one_call(definition, *others, asks="Please do this for me.", answer="Done.", **arguments):
    messages = [user(asks), call(definition["name"], **arguments), result({"n": 1}), agent(answer)]
    return dialogue(messages, [definition, *others])


def test_a_rename_changes_references_and_spares_ordinary_words():
    search = tool("search", "Search the library. Use search before giving up.", query="Words.")
    source = one_call(
        search, asks="My research: search for it.", answer="My search worked.", query="search log"
    )
    for row in draws("rename_tools", source):
        new = row.tools[0].name
        assert row.tools[0].description == f"Search the library. Use {new} before giving up."
        assert [m.content for m in row.messages] == [m.content for m in source.messages]
        assert row.steps[0].call.arguments == {"query": "search log"}


@pytest.mark.parametrize(
    ("name", "style"),
    [
        ("get_user_details", r"[a-z0-9]+(_[a-z0-9]+)+"),
        ("getUserDetails", r"[a-z]+([A-Z0-9][a-z0-9]*)+"),
        ("GetUserDetails", r"([A-Z0-9][a-z0-9]*)+"),
        ("get-user-details", r"[a-z0-9]+(-[a-z0-9]+)+"),
        ("GET_USER_DETAILS", r"[A-Z0-9]+(_[A-Z0-9]+)+"),
    ],
)
def test_a_new_name_keeps_the_casing(name, style):
    rows = draws("rename_tools", one_call(tool(name, "Get all that is known of a user.")))
    assert len(rows) == 30
    assert all(re.fullmatch(style, row.tools[0].name) for row in rows)


@pytest.mark.parametrize("description", ["", "Search for flights on a date."])
def test_a_name_that_is_the_only_clue_is_never_erased(description):
    source = one_call(
        tool("search_direct_flight", description), tool("search_onestop", description)
    )
    assert all(
        "direct" in apply("rename_tools", source, s, level=3, style="paper").steps[0].call.name
        for s in range(20)
    )


def test_a_tool_that_the_user_names_or_a_result_uses_as_a_field_keeps_its_name():
    named = one_call(GET_ORDER, asks="Run get_order for A1.", order_id="A1")
    field = edit_message(one_call(tool("fx_rate", "Rates.")), 2, content='{"fx_rate": 1.1}')
    assert draws_or_none("rename_tools", named) == draws_or_none("rename_tools", field) == []


def test_nested_parameters_are_renamed_and_free_form_keys_are_not():
    person = {"type": "object", "properties": {"first_name": {"type": "string"}}}
    book = tool(
        "book_seat", "Book.", people={"type": "array", "items": person}, extra={"type": "object"}
    )
    source = one_call(book, people=[{"first_name": "Ada"}], extra={"first_name": "x"})
    people, extra = apply("rename_parameters", source, level=2).steps[0].call.arguments.values()
    assert list(people[0].values()) == ["Ada"]
    assert "first_name" not in people[0]
    assert extra == {"first_name": "x"}


def test_a_rename_after_a_deprecation_renames_inside_the_notice():
    for deprecated in draws("deprecate_tool", one_call(tool("search", "Search the whole shop."))):
        row = apply("rename_tools", deprecated, level=3)
        detail = row.perturbations[0].detail
        assert [step.call.name for step in row.steps] == [detail["tool"], detail["replacement"]]
        assert detail["replacement"] in row.messages[2].content
        assert "`search`" not in row.messages[2].content or "search" in row.tools_by_name


def test_nothing_is_injected_after_a_refusal():
    refused = apply("fatal_error", order_dialogue())
    for name in ("transient_failure", "spare_tools", "fatal_error", "redundant_request"):
        assert apply(name, refused) == Skip("the row already ends in a refusal")
    assert apply("rename_tools", refused).outcome == "refused"


def test_one_row_holds_several_faults_in_one_envelope():
    row = order_dialogue()
    for name in ("deprecate_value", "transient_failure", "deprecate_tool"):
        row = apply(name, row)
    assert len({label.detail["envelope"] for label in row.perturbations}) == 1
    assert [row.messages[label.position].role for label in row.perturbations] == ["tool"] * 3


def test_only_the_failed_one_of_parallel_calls_is_retried():
    both = agent(None, tool_calls=call("get_order")["tool_calls"] + call("get_tide")["tool_calls"])
    source = dialogue([user("Both, please."), both, result("packed"), result("high"), agent("Ok.")])
    row = draw_at("deprecate_tool", source, "get_tide")
    assert [len(m.tool_calls) for m in row.messages if m.tool_calls] == [2, 1]
    assert [step.result for step in row.steps][::2] == ["packed", "high"]


def test_a_fault_on_a_trailing_call_ends_on_the_corrected_call():
    source = dialogue([user("Where is A1?"), call("get_order", order_id="A1")], [GET_ORDER])
    row = apply("deprecate_tool", source)
    assert [m.role for m in row.messages] == ["user", "assistant", "tool", "assistant"]
    assert row.steps[-1].call.name == row.perturbations[0].detail["replacement"]


def test_a_turn_that_is_not_learned_takes_no_fault():
    source = edit_message(one_call(GET_ORDER, order_id="A1"), 1, weight=0)
    assert draws_or_none("transient_failure", source) == []


def test_a_write_is_retried_at_once_only_if_it_surely_did_not_run():
    source = one_call(tool("charge_card", "Charge the card."))
    causes = {
        row.perturbations[0].detail["cause"] for row in draws("transient_failure", source, 90)
    }
    assert "rate_limit" in causes
    assert {
        row.perturbations[0].detail["reaction"] for row in draws("transient_failure", source)
    } == {"retry"}
    assert draws_or_none("null_fallback", source) == draws_or_none("truncated_output", source) == []


def test_a_denied_permission_is_never_gone_round():
    rows = draws("error_fallback", order_dialogue(), 60)
    causes = {row.perturbations[0].detail["cause"] for row in rows}
    assert causes <= {"retired", "disabled", "unknown_host", "certificate", "broken"}


def test_an_error_takes_the_shape_of_the_rows_own_but_not_its_story():
    own = {"status": "error: not enrolled", "code": 404, "message": "No.", "student": "S7"}
    source = edit_message(order_dialogue(), 10, content=json.dumps(own))
    error = json.loads(draw_at("deprecate_parameter", source, "get_order").messages[2].content)
    assert (error["status"], error["code"]) == ("error", 400)
    assert "student" not in error


@pytest.mark.parametrize(
    "tools",
    [
        [tool("find_user_id_by_email", "By email."), tool("find_user_id_by_name_zip", "By name.")],
        [tool("get_weather", "Now."), tool("fetch_current_weather", "Also now.")],
        [tool("get_news", "Headlines."), tool("web_search", "Search the web.")],
        [tool("think", "Think.")],
        [tool("calculate_tip", "Work out a tip.")],
        [{**HANDOFF, "parameters": {}}],
    ],
)
def test_no_refusal_while_a_route_remains_or_over_what_the_agent_can_do_itself(tools):
    assert (
        draws_or_none("fatal_error", one_call(*tools))
        == draws_or_none("missing_tool", one_call(*tools))
        == []
    )


def test_no_refusal_that_would_drop_the_other_half_of_a_request():
    source = dialogue(
        [
            user("What is the weather, and how is ACME doing?"),
            *(call("get_weather"), result("rain"), call("get_stock", name="ACME"), result("12")),
            agent("Rain, and 12."),
        ]
    )
    assert "abandon" in apply("fatal_error", source).reason


def test_a_refusal_says_what_failed_what_stands_and_offers_the_hand_off():
    text = draw_at("fatal_error", order_dialogue(HANDOFF), "send_receipt").messages[-1].content
    assert "send the receipt to kim@example.com" in text.lower()
    assert "cancel order A1042" in text
    assert re.search("transfer|human", text)


def test_a_missing_tool_is_owned_up_to_before_details_are_gathered():
    source = dialogue(
        [
            *(user("I want to cancel my order."), agent("Which one?"), user("A1042.")),
            *(call("cancel_order", order_id="A1042"), result("ok"), agent("Done.")),
        ]
    )
    row = apply("missing_tool", source)
    assert [message.role for message in row.messages] == ["user", "assistant"]
    assert row.tools == ()


def test_distractors_leave_the_agents_earlier_no_true():
    declined = one_call(
        GET_ORDER, answer="It is packed, but I can't lock your door.", order_id="A1"
    )
    assert draws_or_none("distractor_tools", declined) == []
    asked = one_call(GET_ORDER, asks="Is my order A1 at the door, or on a train?", order_id="A1")
    added = {name for row in draws("distractor_tools", asked) for name in row.tools_by_name}
    assert len(added) > 10
    assert not [name for name in added - {"get_order"} if re.search("order|door|train", name)]


def test_a_shortcut_needs_a_unique_value():
    def chain(orders):
        return dialogue(
            [
                *(user("Where is my order? I am c77."), call("get_customer", customer_id="c77")),
                *(result({"orders": orders}), call("get_order", order_id="A1")),
                *(result({"status": "packed"}), agent("It is packed.")),
            ]
        )

    assert draws_or_none("shortcut_tool", chain(["A1", "B2"])) == []
    (step,) = draws("shortcut_tool", chain(["A1"]))[0].steps
    assert step.call.arguments == {"customer_id": "c77"}
    assert json.loads(step.result) == {
        "customer": {"orders": ["A1"]},
        "order": {"status": "packed"},
    }


def strikes_parallel_calls(row):
    """A burst is never sent again, so its error is a lasting one from the start."""
    return len(row.perturbations) == 1 and len(row.failed_results) > 1


def test_an_error_that_outlasts_two_retries_ends_in_a_refusal():
    rows = 0
    for seed, source in enumerate(sample_sources()[::3]):
        clean = source.trajectory
        row = apply("fatal_error", clean, seed, level=seed % 3 + 1, after_retries=1)
        if isinstance(row, Skip) or strikes_parallel_calls(row):
            continue
        rows += 1
        passing, fatal = row.perturbations
        assert check_row(row, clean) == [] and row.outcome == "refused"
        assert (passing.name, passing.detail["cause"]) == (
            "transient_failure",
            fatal.detail["cause"],
        )
        turns = {step.turn for step in row.steps if step.answer in row.failed_results}
        assert len(turns) == 3 and not row.messages[-1].tool_calls
    assert rows > 50


def test_a_passing_error_that_outlasts_a_retry_leads_to_the_equivalent():
    rows = 0
    for seed, source in enumerate(sample_sources()[::5]):
        clean = source.trajectory
        row = apply("error_fallback", clean, seed, level=seed % 3 + 1, after_retries=1)
        if isinstance(row, Skip) or strikes_parallel_calls(row):
            continue
        rows += 1
        passing, dead = (label.claims for label in row.perturbations)
        assert check_row(row, clean) == [] and row.outcome == "recovered"
        assert (passing.error, passing.tool) == (dead.error, dead.tool)
        assert passing.cause not in ("rate_limit", "conflict")
        after = next(step for step in row.steps if step.turn > dead.failed[-1])
        assert after.call.name == dead.replacement
    assert rows > 40
