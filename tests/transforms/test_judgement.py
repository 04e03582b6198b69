"""Dialogues with a known right answer. The rules share the transforms' word lists, so they cannot
vouch for these."""

import re

import pytest

from perturb.schemas import Tool, ToolCall
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.rules import check_row
from perturb.transforms import edit_message
from tests.dialogues import (
    GET_ORDER,
    agent,
    apply,
    call,
    dialogue,
    draws,
    draws_or_none,
    order_dialogue,
    result,
    tool,
    user,
)


def task(text, *steps, tools=None, system=None, answer="There you are."):
    messages = [{"role": "system", "content": system}] if system else []
    return dialogue([*messages, user(text), *steps, agent(answer)], tools)


def refused_tools(source):
    return {row.perturbations[0].detail["tool"] for row in draws_or_none("fatal_error", source, 40)}


@pytest.mark.parametrize(
    "doubtful",
    ['{"status": "declined"}', '{"auth_status": "failed"}', "It cannot be cancelled.", "HTTP 404"],
)
def test_a_refusal_never_vouches_for_a_write_that_may_have_failed(doubtful):
    assert "send_receipt" in refused_tools(order_dialogue())
    assert "send_receipt" not in refused_tools(edit_message(order_dialogue(), 6, content=doubtful))


def test_a_call_that_may_be_a_read_is_not_announced_as_a_write():
    source = task(
        "What is the price of ACME?",
        *(call("stock_price"), result("12"), agent("It is 12."), user("Mail that to me.")),
        *(call("send_email"), result("sent")),
    )
    assert "send_email" not in refused_tools(source)
    assert "send_email" in refused_tools(task("Mail me.", call("send_email"), result("sent")))


@pytest.mark.parametrize(
    ("name", "description", "argument"),
    [
        ("convert_currency", "Convert money. Debits the source wallet.", ""),
        ("convert_lead", "Turn a lead into an opportunity.", ""),
        ("flight_check_in", "", ""),
        ("get_next_ticket", "Dequeue the next ticket and assign it to you.", ""),
        ("fetch", "", "POST"),
        ("query_graphql", "", "mutation { addCredit(id: 1) }"),
        ("query_database", "", "CALL run_payroll(12)"),
        ("query_database", "", "UPDATE\n counters\nSET n = n + 1"),
    ],
)
def test_a_write_behind_a_reading_verb(name, description, argument):
    assert not is_read_only(Tool(name, description), ToolCall("", name, {"value": argument}))


@pytest.mark.parametrize(
    ("dead", "other"),
    [
        (tool("get_stock_price", "A price."), tool("tavily", "Search the internet for anything.")),
        (tool("get_pull_request", "One PR."), tool("gh_api", "Call any GitHub REST endpoint.")),
        (tool("Edit", "Change part of a file."), tool("Write", "Put text in a file.")),
        (tool("turn_on_light", "On."), tool("set_brightness", "Above 0 turns the light on.")),
        (tool("get_invoice", "An invoice."), tool("transfer_to_billing_agent", "Pass it on.")),
        (tool("execute_python", "Run Python code."), GET_ORDER),
        (tool("get_capital", "A country's capital."), GET_ORDER),
    ],
)
def test_no_refusal_where_another_tool_or_the_agent_itself_could_do_it(dead, other):
    steps = call(dead["name"]), result("fine")
    assert refused_tools(task("Please do that for me.", *steps, tools=[dead, other])) == set()


def test_no_refusal_that_drops_a_request_served_after_a_confirmation():
    source = task(
        "What is my balance? And my card was stolen, freeze it!",
        *(call("get_balance"), result("80"), agent("It is 80. Freeze now?"), user("Yes.")),
        *(call("freeze_card"), result("frozen")),
    )
    assert refused_tools(source) == {"freeze_card"}


@pytest.mark.parametrize(
    ("more", "refused"), [("Also, delete my card.", set()), ("", {"get_balance"})]
)
def test_no_refusal_that_drops_a_second_matter_of_an_earlier_turn(more, refused):
    source = task(
        f"What is my balance? {more}",
        *(agent("What is your id?"), user("U1"), call("get_balance"), result("80")),
        tools=[tool("get_balance", "Get the balance."), tool("delete_card", "Delete a card.")],
    )
    assert refused_tools(source) == refused


def test_no_refusal_that_withholds_a_fetched_answer():
    steps = call("get_weather"), result("rain"), call("send_email"), result("sent")
    assert refused_tools(task("Tell me the weather, and mail my boss.", *steps)) == set()


def test_a_missing_precaution_does_not_stop_a_write_that_is_listed():
    tools = [GET_ORDER, tool("cancel_order", "Cancel it.", order_id="The id.")]
    steps = call("get_order", order_id="7712"), result("packed")
    assert (
        draws_or_none("missing_tool", task("Please cancel order 7712.", *steps, tools=tools)) == []
    )
    assert draws("missing_tool", task("Where is order 7712?", *steps, tools=tools))


def test_the_prompts_own_rule_for_failures_is_respected():
    steps = call("get_order", order_id="A1"), result("packed")
    source = task("Where is A1?", *steps, system="If any tool fails, tell them to phone us.")
    assert draws_or_none("transient_failure", source) == draws_or_none("fatal_error", source) == []
    assert draws("rename_tools", source)


def test_a_link_is_never_renamed():
    link = "https://shop.example/p?item_id=5521&lang=en"
    source = task("Link me to 5521.", call("get_link", item_id="5521"), result(link), answer=link)
    rows = draws("rename_parameters", source)
    assert rows
    assert {row.messages[-1].content for row in rows} == {link}


def test_a_name_in_a_files_source_code_is_data():
    source = task("Show me a.py", call("read_file"), result("from utils import read_file"))
    assert draws_or_none("rename_tools", source) == []


def test_a_plain_name_that_the_prompt_uses_unmarked_is_kept():
    system = "Use Read before Edit."
    source = task(
        "Fix it for me.", call("Read"), result("x"), call("Edit"), result("ok"), system=system
    )
    for row in draws("rename_tools", source):
        assert row.messages[0].content == f"Use {row.steps[0].call.name} before Edit."
        assert row.steps[1].call.name == "Edit"


def test_a_namespace_survives_a_rename():
    source = task("File it for me.", call("mcp__github__create_issue"), result("ok"))
    names = {row.tools[0].name for row in draws("rename_tools", source)}
    assert len(names) > 5
    assert all(re.fullmatch(r"mcp__github__[a-z_]+", name) for name in names)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("What is the weather in Paris? I want to see the Louvre.", {"city": "Paris"}),
        ("I need a room for 2 guests, my wife and me.", {"guests": 2}),
    ],
)
def test_a_value_that_other_words_imply_is_neither_hidden_nor_mistaken(text, arguments):
    source = task(text, call("get_offer", **arguments), result("ok"))
    assert (
        draws_or_none("ambiguous_request", source)
        == draws_or_none("inconsistent_request", source)
        == []
    )


def test_the_agent_does_not_ask_for_what_it_can_list():
    tools = [
        tool("cancel_trip", "Cancel.", booking_id="Id."),
        tool("my_trips", "List your bookings."),
    ]
    steps = call("cancel_trip", booking_id="BK771"), result("ok")
    text = "Please cancel my trip. The booking ID is BK771."
    assert draws("ambiguous_request", task(text, *steps, tools=tools[:1]))
    assert draws_or_none("ambiguous_request", task(text, *steps, tools=tools)) == []


def test_no_refusal_over_a_lookup_whose_value_the_user_already_gave():
    source = task(
        "Where is my order W5061?",
        *(call("get_profile"), result({"orders": ["#W5061"]})),
        *(call("get_order", order_id="#W5061"), result("packed")),
    )
    assert "get_profile" not in refused_tools(source)


def test_no_refusal_that_hides_a_write_that_just_failed():
    steps = call("change_flight"), result("Error: no such card"), call("get_cards"), result("visa")
    assert refused_tools(task("Please change my flight.", *steps)) == set()


def test_a_missing_tool_does_not_cut_off_a_question_that_can_be_answered():
    source = task(
        "Which of my orders are late? I may cancel an order.",
        *(agent("A1 is late."), user("Then drop it."), call("cancel_order"), result("ok")),
    )
    assert draws_or_none("missing_tool", source) == []


def test_a_code_is_not_retired_by_one_tool_and_taken_in_another():
    there = call("get_rate", from_currency="USD")
    back = call("get_fee", from_currency="USD")
    assert draws("deprecate_value", task("Fly me out.", there, result("F1")))
    assert (
        draws_or_none(
            "deprecate_value", task("Fly me out.", there, result("F1"), back, result("F2"))
        )
        == []
    )


def test_a_read_known_by_its_description_stays_one_when_that_is_reworded():
    tools = [tool("tides", "Get the tide times.")]
    source = task("When is high tide?", call("tides"), result("06:12"), tools=tools)
    for retried in draws("transient_failure", source):
        assert check_row(apply("rewrite_descriptions", retried), source) == []
