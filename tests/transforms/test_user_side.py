"""What the transforms that edit the user's words write, and where they hold back."""

import re

import pytest

from perturb.transforms import Skip
from perturb.transforms.language.mentions import _literal_matches
from tests.dialogues import (
    GET_ORDER,
    agent,
    apply,
    call,
    dialogue,
    draws,
    draws_or_none,
    result,
    tool,
    user,
)


def request(text, name, *before, others=(), **arguments):
    kinds = {str: "string", int: "number", float: "number"}
    definition = tool(name, "Do it.", **{k: {"type": kinds[type(v)]} for k, v in arguments.items()})
    messages = [*before, user(text), call(name, **arguments), result("ok"), agent("Here you are.")]
    return dialogue(messages, [definition, *others])


def vague_texts(source):
    rows = draws_or_none("ambiguous_request", source, 60)
    return {row.messages[row.perturbations[0].position].content for row in rows}


ASKED = (user("I need a loan figure."), agent("What are the amount, rate and term?"))


def test_a_partial_answer_stays_grammatical():
    text = "Sure, the amount is $200,000, the rate is 3.5%, and the term is 30 years."
    assert vague_texts(request(text, "get_loan", *ASKED, amount=200000, rate=3.5, term=30)) == {
        "Sure, the rate is 3.5%, and the term is 30 years.",
        "Sure, the amount is $200,000 and the term is 30 years.",
        "Sure, the amount is $200,000 and the rate is 3.5%.",
    }


def test_the_same_question_is_never_asked_twice_in_a_row():
    asked = (user("Where is my order?"), agent("What is the order ID?"))
    assert (
        vague_texts(request("Sure, the order ID is A1042.", "get_order", *asked, order_id="A1042"))
        == set()
    )


def test_half_a_name_is_not_left_out():
    source = request(
        "Understood, my name is Ava Nguyen and my zip is 78786.",
        "find_user",
        *ASKED,
        first_name="Ava",
        last_name="Nguyen",
        zip="78786",
    )
    assert vague_texts(source) == {"Understood, my name is Ava Nguyen."}


def test_the_agent_asks_for_your_value_and_the_user_gives_mine():
    source = request(
        "Please track my parcel. My user ID is kim_77.", "track_parcel", user_id="kim_77"
    )
    for row in draws("ambiguous_request", source):
        assert row.messages[0].content == "Please track my parcel."
        assert "your user id" in row.messages[1].content.lower()
        assert "kim_77" in row.messages[2].content
        assert "your user" not in row.messages[2].content


@pytest.mark.parametrize(
    "source",
    [
        request(
            "Weather in Oslo, please.",
            "get_weather",
            {"role": "system", "content": "In Oslo."},
            city="Oslo",
        ),
        request("Move it back by one day to May 23.", "move_flight", date="2027-05-23"),
        request("I need 2 seats for 2 nights.", "book_room", seats=2, nights=2),
    ],
    ids=["the system prompt has it", "it can be worked out", "two parameters share it"],
)
def test_a_value_that_something_else_supplies_is_not_hidden(source):
    assert vague_texts(source) == set()


def test_a_spoken_date_is_found_and_slips_to_a_real_day():
    source = request("Book a room for May 22nd, please.", "book_room", date="2027-05-22")
    slips = {
        row.perturbations[0].detail["slip"] for row in draws("inconsistent_request", source, 90)
    }
    assert slips == {
        f"May {d}" for d in ("18th", "19th", "20th", "21st", "23rd", "24th", "25th", "26th")
    }


def test_a_correction_waits_for_the_next_turn_only_if_the_agent_has_not_used_the_value():
    def corrected_turns(reply):
        start = (user("I am mia_li_3668 and need help."), agent(reply))
        source = request("With a refund.", "get_user", *start, user_id="mia_li_3668")
        return {
            row.perturbations[0].position for row in draws_or_none("inconsistent_request", source)
        }

    assert corrected_turns("With what?") == {2}
    assert corrected_turns("Thank you, Mia. With what?") == set()


def test_a_missing_value_is_no_dead_end_while_a_lookup_could_find_it():
    text = "Where is my parcel? The order ID is A1042."
    lookup = tool("list_orders", "List the orders of the signed-in user.")
    assert (
        draws_or_none(
            "missing_condition", request(text, "track_parcel", order_id="A1042", others=[lookup])
        )
        == []
    )
    for row in draws("missing_condition", request(text, "track_parcel", order_id="A1042"))[:3]:
        assert "A1042" not in repr(row.messages)
        assert (row.outcome, row.steps) == ("refused", ())


def test_typos_spare_values_negations_and_quotations():
    text = (
        'Please search for chicken recipes without "extra garlic" because everybody dislikes them.'
    )
    rows = draws("typos", request(text, "search_recipes", query="chicken"))
    assert len(rows) == 30
    assert all(
        re.search(r'chicken \w+ without "extra garlic"', r.messages[0].content) for r in rows
    )


def test_chatter_stays_clear_of_instructions_behind_the_request():
    text = "Hi, please check my order A1042.\nNote: keep it short. /no_think"
    for row in draws("redundant_request", request(text, "get_order", order_id="A1042")):
        assert row.messages[0].content.startswith("Hi")
        assert row.messages[0].content.endswith(".\nNote: keep it short. /no_think")


@pytest.mark.parametrize(
    "text",
    [
        "주문 A1042 상태를 확인해 주세요.",
        "Hola, ¿cuál es el estado de mi pedido A1042?",
        "注文A1042の状況を確認してください。",
    ],
)
def test_in_other_languages_speech_is_skipped_and_silent_faults_apply(text):
    def source(say):
        return dialogue([user(text), call("get_order", say, order_id="A1042")], [GET_ORDER])

    no_wording = Skip("there is no wording in the row's language")
    for name in ("fatal_error", "ambiguous_request", "inconsistent_request", "redundant_request"):
        assert apply(name, source(None)) == no_wording
    assert apply("transient_failure", source(text)) == no_wording
    assert (
        len(draws("transient_failure", source(None)))
        == len(draws("rename_tools", source(text)))
        == 30
    )


def test_a_chinese_row_is_refused_in_chinese():
    weather = tool("get_weather", "根据名称获取指定城市的天气", city="城市名称")
    source = dialogue([user("请告诉我北京的天气。"), call("get_weather", city="北京")], [weather])
    rows = draws("fatal_error", source)
    assert len(rows) == 30
    assert all("获取城市的天气" in row.messages[-1].content for row in rows)


@pytest.mark.parametrize(
    ("text", "count"),
    [("Bar", 1), ("BAR,", 1), ("Bar-Nord", 0), ("a.Bar", 0), ("Bar bar", 2), ("Bar, Barış", 1)],
)
def test_a_value_is_found_alike_with_and_without_a_pattern(text, count):
    # A text that holds "İ" is searched with a pattern.
    quick, plain = (list(_literal_matches(f"To {text} {end}", ["bar"])) for end in "Iİ")
    assert [match.span() for match in quick] == [match.span() for match in plain]
    assert len(quick) == count
