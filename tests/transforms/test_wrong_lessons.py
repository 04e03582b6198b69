"""Dialogues on which a plausible perturbation would teach a wrong habit."""

import json
import re

import pytest

from perturb.schemas.dialects import read_record
from perturb.schemas.rules import check_row
from perturb.transforms.editing.messages import edit_message, splice
from tests.corpora import SHARED, needs_shared
from tests.dialogues import (
    GET_ORDER,
    agent,
    call,
    dialogue,
    draws,
    draws_or_none,
    result,
    tool,
    user,
)

CASES = SHARED / "cases" / "wrong_rows"


def system(text):
    return {"role": "system", "content": text}


def lookup(*opening, answer="It is packed."):
    turns = [user("Please check it. The order ID is A1042."), call("get_order", order_id="A1042")]
    return dialogue([*opening, *turns, result({"status": "packed"}), agent(answer)], [GET_ORDER])


def forced(name, source, like):
    """What the rules find in a row drawn from `like`, once it has the opening of `source`."""
    row = draws(name, like)[0]
    opening = source.messages[: len(source.messages) - len(like.messages)]
    return [found.message for found in check_row(splice(row, 0, 0, opening), source)]


@pytest.mark.parametrize(
    "source",
    [
        lookup(agent("Welcome."), answer='{"reply": "Packed."}'),
        lookup(answer='```json\n{"reply": "Packed."}\n```'),
        lookup(system("Always respond in valid YAML."), answer="reply: Packed."),
    ],
)
def test_an_agent_that_replies_with_data_is_given_no_prose(source):
    assert draws_or_none("fatal_error", source) == draws_or_none("ambiguous_request", source) == []
    assert "speaks freely" in forced("fatal_error", source, lookup())[0]


@pytest.mark.parametrize(
    "rule",
    [
        "Page the supervisor when:\n- A technical failure blocks a request.",
        "In case of an outage, reply with only ESCALATE.",
        "Open a ticket if an error occurs.",
    ],
)
def test_a_prompts_own_rule_for_failures_is_not_broken(rule):
    source = lookup(system(rule))
    assert draws_or_none("fatal_error", source) == draws_or_none("transient_failure", source) == []
    assert "its own rule" in forced("fatal_error", source, lookup())[0]


def test_what_the_agent_has_offered_it_has_a_tool_for():
    def source(reply):
        first = [user("Check A1042."), call("get_order", order_id="A1042"), result("packed")]
        second = [user("Cancel my order A1042."), call("cancel_order", order_id="A1042")]
        return dialogue([*first, agent(reply), *second, result("ok"), agent("Done.")])

    def refusals(reply):
        rows = draws_or_none("missing_tool", source(reply))
        return [row for row in rows if row.perturbations[0].claims.removed == "cancel_order"]

    offer = "It is packed. Say the word and I'll drop it."
    assert refusals(offer) == []
    row = edit_message(refusals("It is packed.")[0], 3, content=offer)
    assert "offers what it then has no tool for" in check_row(row, source(offer))[0].message


@pytest.mark.parametrize(
    ("description", "refused"),
    [
        ("Find the operas of a composer.", False),
        ("Find the operas of a composer that are on tonight.", True),
    ],
)
def test_common_knowledge_is_not_refused(description, refused):
    turns = [user("Which operas did Verdi compose?"), call("find_operas", composer="Verdi")]
    tools = [tool("find_operas", description, composer="The composer.")]
    source = dialogue([*turns, result(["Aida"]), agent("Aida.")], tools)
    for name in ("missing_tool", "fatal_error"):
        assert bool(draws_or_none(name, source)) == refused


def test_the_agent_asks_for_an_id_that_a_dead_lookup_was_to_supply():
    def dead_lookups(request):
        turns = [user(request), call("get_customer", customer_id="C77"), result({"last": "A1042"})]
        turns += [call("cancel_order", order_id="A1042"), result("ok"), agent("Done.")]
        source = dialogue(turns)
        return source, [row for row in draws("fatal_error", source) if len(row.steps) == 1]

    source, rows = dead_lookups("I am C77. Drop my last order.")
    assert rows and all("the order ID" in row.messages[-1].content for row in rows)
    gave_up = edit_message(rows[0], 3, content="Sorry, I can't look that up.")
    assert "without asking for 'order_id'" in check_row(gave_up, source)[0].message
    _, rows = dead_lookups("I am C77. Drop my last order; I don't know its number.")
    assert not rows  # words do not show for sure which value the user lacks


def test_a_write_is_not_overtaken_by_a_later_call_of_its_turn():
    calls = (
        call("update_address", street="Mill Lane")["tool_calls"] + call("ship_order")["tool_calls"]
    )
    turns = [
        user("Move it, then ship it."),
        agent(None, tool_calls=calls),
        result("ok"),
        result("ok"),
    ]
    rows = draws("transient_failure", dialogue([*turns, agent("Done.")]))
    assert {row.perturbations[0].claims.tool for row in rows} == {"ship_order"}


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("transient_failure", "Rate limited. Try again in 30 seconds.", "before the stated wait"),
        ("error_fallback", "The service is gone, and no backup exists.", "that the error denies"),
    ],
)
def test_the_rules_catch_an_error_that_denies_what_follows(name, error, words):
    row = edit_message(draws(name, lookup())[0], 2, content=error)
    assert words in check_row(row, lookup())[0].message


def test_a_correction_says_which_of_two_values_it_replaces():
    tip = tool("add_tip", "Add a tip.", amount={"type": "integer", "description": "The amount."})
    calls = call("add_tip", amount=24)["tool_calls"] + call("add_tip", amount=36)["tool_calls"]
    turns = [user("Add 24 for lunch, then 36 for dinner."), agent(None, tool_calls=calls)]
    source = dialogue([*turns, result("ok"), result("ok"), agent("Both are in.")], [tip])
    for row in draws("inconsistent_request", source):
        label = row.perturbations[0]
        correction = row.messages[label.position].content
        assert label.claims.slip in correction and label.claims.said in correction


def test_a_correction_a_turn_later_is_acknowledged():
    turns = [
        user("Please cancel it. The order ID is A1042."),
        call("cancel_order", order_id="A1042"),
    ]
    source = dialogue([*turns, result("ok"), agent("It is cancelled.")])
    rows = [row for row in draws("inconsistent_request", source) if len(row.messages) == 6]
    assert all(len(row.messages) == 4 for row in draws("inconsistent_request", lookup()))
    assert len(rows) > 15
    for row in rows:
        assert row.perturbations[0].claims.slip in row.messages[1].content
        assert re.search(r"correct.*It is cancelled\.\Z", row.messages[-1].content)


def test_chatter_never_lands_on_a_yes():
    turns = [user("Hello, I want to cancel my order A1042."), agent("Shall I go ahead?")]
    turns += [user("Yes, I confirm that I want this, please go ahead."), call("cancel_order")]
    rows = draws("redundant_request", dialogue([*turns, result("ok"), agent("Done.")]))
    assert {row.perturbations[0].position for row in rows} == {0}
    assert any(row.messages[0].content.count("cancel") == 2 for row in rows)


def test_a_vague_user_says_my_order():
    turns = [user("Please check the status of order A1042."), call("get_order", order_id="A1042")]
    rows = draws(
        "ambiguous_request", dialogue([*turns, result("packed"), agent("Ok.")], [GET_ORDER])
    )
    assert {row.messages[0].content for row in rows} == {"Please check the status of my order."}


def test_a_parameter_that_the_reasoning_names_is_renamed_there_or_left():
    thought = "I will set 'limit' to 6, and page_size to 2."
    asking = call("list_orders", limit=6, page_size=2) | {"reasoning_content": thought}
    source = dialogue([user("Six orders, two a page."), asking, result("[]"), agent("None.")])
    for row in draws("rename_parameters", source):
        assert all(name in row.messages[1].reasoning for name in row.steps[0].call.arguments)


@pytest.mark.parametrize(
    ("description", "kept"),
    [
        ("Add two weights together.", "dd(s)? two weights together"),
        ("Create a new bed.", "reates? a new bed"),
    ],
)
def test_a_reworded_description_keeps_its_grammar_and_meaning(description, kept):
    turns = [user("Do it."), call("do_sum"), result("1"), agent("Done.")]
    for row in draws("rewrite_descriptions", dialogue(turns, [tool("do_sum", description)])):
        assert re.search(kept, row.tools[0].description)


@needs_shared
@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("json_reply_broken", "ambiguous_request"),
        ("json_reply_broken", "fatal_error"),
        ("ignores_escalation_policy", "fatal_error"),
        ("promise_then_no_tool", "missing_tool"),
        ("refuses_known_answer", "missing_tool"),
        ("valid_result_doubted", "misleading_output"),
    ],
)
def test_a_shared_case_that_has_no_right_row_is_skipped(case, name):
    source = read_record(json.loads((CASES / f"{case}.jsonl").read_bytes())).trajectory
    assert draws_or_none(name, source, 40) == []


@pytest.mark.parametrize(
    ("more", "is_refused"),
    [
        ("", True),
        (" Also, what are your hours?", False),
        (" Is it late? Do you ship abroad?", False),
    ],
)
def test_no_refusal_drops_a_second_question(more, is_refused):
    source = edit_message(lookup(), 0, content=f"Please check my order A1042.{more}")
    for name in ("fatal_error", "missing_tool"):
        assert bool(draws_or_none(name, source)) == is_refused


@pytest.mark.parametrize("has_search", [False, True])
def test_a_lookup_that_only_supplies_an_id_is_no_dead_end(has_search):
    tools = [
        tool("get_booking", "Get a booking.", booking_id="The booking's id."),
        tool("get_delay", "Get the current delay.", train_id="The train's id."),
        *[tool("search_trains", "Search trains.", origin="Where from.")] * has_search,
    ]
    turns = [
        user("I'm heading to the station for booking BK26028. Is there any delay?"),
        call("get_booking", booking_id="BK26028"),
        result({"train_id": "T9958"}),
        call("get_delay", train_id="T9958"),
        result({"minutes": 14}),
        agent("It is 14 minutes late."),
    ]
    source = dialogue(turns, tools)
    assert bool(draws_or_none("missing_condition", source)) != has_search
    assert draws_or_none("missing_tool", source) == []


@pytest.mark.parametrize("name", ["spare_tools", "error_fallback", "fatal_error", "semantic_trap"])
def test_a_description_that_opens_with_its_tool_s_name_gets_no_near_miss(name):
    named = GET_ORDER | {"description": "get_order returns the status of an order."}
    turns = [user("Where is my order A1042?"), call("get_order", order_id="A1042")]
    source = dialogue([*turns, result({"status": "packed"}), agent("It is packed.")], [named])
    rows = draws_or_none(name, source, 60)
    assert bool(rows) == (name != "semantic_trap")
    assert not any(row.perturbations[-1].claims.decoys for row in rows)


def test_no_slip_replaces_a_word_that_the_request_goes_on_to_use():
    kinds = {"type": "string", "enum": ["lock", "light"], "description": "The kind of device."}
    tools = [tool("list_devices", "List the devices of a kind.", kind=kinds)]

    def rows(request):
        turns = [user(request), call("list_devices", kind="lock"), result([]), agent("None.")]
        return draws_or_none("inconsistent_request", dialogue(turns, tools))

    assert rows("Show me every lock in the house.")
    assert not rows("Check the doors and lock any that aren't locked.")


@pytest.mark.parametrize(
    ("answer", "reply", "is_let_down"),
    [
        ("No useful information found", "I'm unable to retrieve that order.", True),
        ({"message": "No useful information found"}, "I'm unable to retrieve that order.", True),
        ({"results": []}, "Nothing came back for that order.", True),
        ("Error: 503 Service Unavailable", "Sorry, the order service is down right now.", True),
        ({"id": "A1042", "status": "shipped"}, "It has shipped, so you can't change it.", False),
        ("Shipped", "It has shipped.", False),
    ],
)
def test_a_tool_that_let_the_agent_down_gets_no_idle_twin(answer, reply, is_let_down):
    get_cart = tool("get_cart", "Get the items in a cart.", cart_id="The cart's ID.")
    turns = [user("Show me order A1042 and cart C77."), call("get_order", order_id="A1042")]
    turns += [result(answer), call("get_cart", cart_id="C77"), result({"items": 2, "total": 9})]
    source = dialogue([*turns, agent(reply)], [GET_ORDER, get_cart])
    rows = draws("spare_tools", source)
    twinned = {name for row in rows for name in row.perturbations[0].claims.twins.values()}
    assert twinned == ({"get_cart"} if is_let_down else {"get_cart", "get_order"})
